"""This folder goes on the job's PYTHONPATH.

Its code runs in the job's own Python, from 3.9 on, and so imports only the standard library.
"""

# A helper that runs in the job's Python gets only these of the job's variables.
PYTHON_VARIABLES = ("PYTHONHOME", "LD_LIBRARY_PATH")
