"""What a thread can be doing. `docs/reference/formats.md` lists these, and the core reads them."""

from enum import Enum


class Activity(Enum):
    """All but the first four are what a thread waits for."""

    WORKING = "working"
    PAUSING = "pausing"
    """In a sleep that soon ends."""
    ENDED = "ended"
    LAUNCHER = "launcher"
    MPI = "mpi"
    LEGION = "legion"
    GPU = "gpu"
    LOCK = "lock"
    CHILD = "child"
    PIPE = "pipe"
    NETWORK = "network"
    TERMINAL = "terminal"
    FILE = "file"
    FILE_LOCK = "file_lock"
    EVENT = "event"
    SLEEP = "sleep"
    POLLING = "polling"
    SUSPENDED = "suspended"
    BLOCKED = "blocked"
