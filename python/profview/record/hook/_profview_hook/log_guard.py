"""Keeps a full disk from ending the job: Realm aborts when it cannot write a line of its log."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress

# Copies its input for as long as it can, and reads it to the end in any case. It is a process of
# its own, since it must work while the interpreter is locked, and outlive a crash.
_COPY = """
trap '' INT TERM HUP QUIT USR1 USR2 XFSZ
exec 3<&0
{ cat 2>/dev/null || {
    echo "profview: warning: the recording lacks the rest of Legate's log: it cannot be written" >&2
    cat >/dev/null
}; } <&3 &
"""


def guard(folder: str) -> None:
    """Put a pipe between the started runtime and its log in `folder`."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        path = ""
        with suppress(OSError):
            path = os.readlink(f"/dev/fd/{descriptor}")
        if re.fullmatch(re.escape(folder) + r"/legate_\d+\.log", path):
            _divert(descriptor)


def _divert(log: int) -> None:
    outlet, inlet = os.pipe()
    try:
        subprocess.run(
            ["/bin/sh", "-c", _COPY],
            stdin=outlet,
            stdout=log,
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            start_new_session=True,
            check=True,
        )
        os.dup2(inlet, log, inheritable=False)
    finally:
        os.close(outlet)
        os.close(inlet)
