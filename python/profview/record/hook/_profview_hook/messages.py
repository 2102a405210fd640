"""What a Legate process and its collector tell each other.

The collector gets a `Setup` on its standard input, and answers READY. The process then sends lines:
its node and the number of nodes, then SHUTTING_DOWN or SIGNALLED, then SAVE. That is answered too.
"""

from __future__ import annotations

from typing import NamedTuple

READY, SHUTTING_DOWN, SIGNALLED, SAVE = b".", b"shutting down", b"signalled", b"save"


class Setup(NamedTuple):
    """The process, and the descriptors that the collector inherits from it."""

    recording: str
    scratch: str
    """The folder in which Legion begins the profile."""
    directory: str
    pid: int
    began: float
    grace: float
    socket: int
    profile_pipe: int
    log_pipe: int
    memory: int | None
    """The process's /proc/self/mem."""
    thread_state: int
    code_type: int
    """The address of the type of code objects."""
    python: str
    own_profile: str | None
    """Where the user's settings send the profile, with % for the node."""
    own_log: str | None
    decides_log: bool
    error_pipe: int | None
    """What native code prints on standard error, if that is the `terminal`."""
    terminal: int | None
