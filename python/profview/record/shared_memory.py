"""The named shared memory that the user has made on this host since the job began.

A block in `/dev/shm`, or a System V segment, stays until it is removed, even if no process maps it.
So such a leak fills the host while no process grows. The kernel does not say which process made a
file, so the blocks of the same user's other jobs count too. Only Linux tells any of this.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Listing the blocks takes at most this share of one core.
_CPU_SHARE = 0.01


class Size(NamedTuple):
    """Of one block or of all, in bytes."""

    resident: int
    allocated: int


class SharedMemory:
    """Adds up the blocks that were made or changed from `since` on, in seconds since 1970."""

    def __init__(self, since: float) -> None:
        self._since, self._due = since, 0.0

    def read(self) -> Size | None:
        """Their size. There is none until a measurement is due."""
        if time.monotonic() < self._due:
            return None
        cpu, blocks = time.thread_time(), [*self._files(), *self._segments()]
        self._due = time.monotonic() + (time.thread_time() - cpu) / _CPU_SHARE
        return Size(sum(it.resident for it in blocks), sum(it.allocated for it in blocks))

    def _files(self) -> Iterator[Size]:
        for folder, _, names in os.walk("/dev/shm"):
            for name in names:
                with suppress(OSError):
                    file = os.lstat(os.path.join(folder, name))
                    if file.st_uid == os.getuid() and file.st_ctime >= self._since:
                        yield Size(file.st_blocks * 512, file.st_size)

    def _segments(self) -> Iterator[Size]:
        with suppress(OSError, KeyError, ValueError):
            header, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
            for row in rows:
                segment = dict(zip(header, map(int, row), strict=True))
                if segment["uid"] == os.getuid() and segment["ctime"] >= int(self._since):
                    yield Size(segment["rss"], segment["size"])
