"""What `profview record` does inside the job's Python, and what the recorder shares with that."""

# Names the recording. The `legate` launcher hands variables that end in PATH to other hosts.
FOLDER_VARIABLE = "PROFVIEW_RECORDING_PATH"
# How the notes in the recording begin that say where else a process writes its logs.
ELSEWHERE_NOTES = "state/elsewhere_"
