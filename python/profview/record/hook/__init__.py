"""This folder goes on the job's PYTHONPATH.

Its code runs in the job's own Python, from 3.9 on, and so imports only the standard library.
"""
