"""Makes the files of a recording, which only their owner can read.

Recorders may be on different hosts, where locks cannot be relied on. So they agree by creating
files exclusively: whoever creates a file first owns what it stands for.
"""

from __future__ import annotations

import os
import select
import time
from contextlib import suppress
from pathlib import Path

STATE, MANIFEST = "state", "profview.json"
# How long the maker of a file may take to fill it.
_FILLING_SECONDS = 5


def open_private(path: Path, flags: int) -> int:
    """A descriptor to write `path` with."""
    return os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600)


def write_all(descriptor: int, data: bytes | bytearray) -> None:
    """Write all of `data`, also where somebody else has made `descriptor` non-blocking."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            waiting = select.poll()
            waiting.register(descriptor, select.POLLOUT)
            waiting.poll()


def create(path: Path, content: bytes = b"") -> bool:
    """Make a new file, unless somebody else has."""
    try:
        descriptor = open_private(path, os.O_EXCL)
    except FileExistsError:
        return False
    try:
        write_all(descriptor, content)
    except OSError:
        path.unlink()
        raise
    finally:
        os.close(descriptor)
    return True


def content(path: Path) -> bytes:
    """What is in a file that another process may have only just made."""
    deadline = time.monotonic() + _FILLING_SECONDS
    while not (found := path.read_bytes()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found


def make_folder(path: Path) -> Path:
    """`path`, made if it is not there. Its parent must be."""
    with suppress(FileExistsError):
        path.mkdir(0o700)
    return path
