"""Looks at the job's threads from outside, to tell a hang from slow work and to say where it is.

No thread is ever stopped. A debugger's stop makes some system calls fail with EINTR, cuts blocked
writes short, and freezes the job for as long as the debugger hangs. So all of this only reads: the
files in /proc, the job's memory, and the kernel's samples of the threads that are running.
"""
