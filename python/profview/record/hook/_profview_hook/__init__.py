"""What `profview record` does inside the job's Python, and what the recorder shares with that."""

# Names the recording. The `legate` launcher hands variables that end in PATH to other hosts.
FOLDER_VARIABLE = "PROFVIEW_RECORDING_PATH"
# The recording's folder for what is no evidence: who records, and where the job's own logs are.
STATE = "state"
