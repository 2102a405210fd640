"""What `profview record` does inside the job's Python, and what the recorder shares with that."""

# Names the recording. The `legate` launcher hands variables that end in PATH to other hosts.
FOLDER_VARIABLE = "PROFVIEW_RECORDING_PATH"
# The seconds of `--grace`, where it is not the default.
GRACE_VARIABLE, GRACE_SECONDS = "PROFVIEW_GRACE", 30.0
# The flags that the recorder has put in LEGION_DEFAULT_ARGS, for programs that are not Python.
FLAGS_VARIABLE = "PROFVIEW_LEGION_FLAGS"
# Set where the job's script adds to a PYTHONPATH that was unset, and so gets an empty entry.
EMPTY_ENTRY_VARIABLE = "PROFVIEW_EMPTY_ENTRY"
# What `ps` calls the recorder's processes in the background.
HELPER_NAME = "profview-helper"
# The same for the thread that times the samples of variables, which 0 in this variable turns off.
TIMER_NAME, SAMPLING_VARIABLE = "profview-timer", "PROFVIEW_VARIABLES"
# Has a file for each variable whose lines the recorder is to look up.
VARIABLE_NOTES = "state/variables"
