"""The named shared memory that the job has made on this host. Only Linux tells it.

A block in `/dev/shm`, or a System V segment, stays until it is removed, even if no process maps it.
So such a leak fills the host while no process grows.

The kernel notes which process made a segment, but of a file only the user, who may run other jobs.
A file is often open for just a moment, so most are never seen in any process. But a program names
its files alike, as in `psm_5f1c`. So all new files with one prefix count once one of them is seen
open in the job. While that is in doubt, a thread looks at the job whenever a file is made.
That can miss small files, so those of Python's `SharedMemory` also count if the job has loaded it.
"""

import os
import re
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from profview.record import helpers

_FOLDER = "/dev/shm"
_PREFIX_LETTERS = 3
_PREFIX = re.compile(rf"{_FOLDER}/([^/\n]{{1,{_PREFIX_LETTERS}}})")
# Listing the blocks takes at most this share of one core, and so does looking for their maker.
_CPU_SHARE = 0.01
# The maker of less than this is not looked for.
_MIN_BYTES = 1 << 20


class Size(NamedTuple):
    """Of one block or of all, in bytes."""

    resident: int
    allocated: int


class SharedMemory:
    """Adds up the job's blocks that were made or changed from `since` on, in seconds since 1970."""

    def __init__(self, since: float) -> None:
        self._since, self._due = since, 0.0
        self._pids, self._all_pids = list[int](), set[int]()
        # The prefixes that are known to be the job's, and the other ones of large files.
        self._own, self._doubtful = set[str](), set[str]()
        self._watcher: threading.Thread | None = None

    def read(self, pids: Collection[int]) -> Size | None:
        """Their size, if a measurement is due. `pids` are the job's processes."""
        self._pids = [*pids]
        self._all_pids.update(pids)
        if time.monotonic() < self._due:
            return None
        cpu, files = time.thread_time(), self._files()
        large = {prefix for prefix, size in files.items() if size.resident >= _MIN_BYTES}
        if large - self._own:
            self._look()
        self._doubtful = large - self._own
        if self._doubtful and not (self._watcher and self._watcher.is_alive()):
            self._watcher = threading.Thread(target=self._watch, daemon=True)
            self._watcher.start()
        blocks = [*(files[prefix] for prefix in files if prefix in self._own), *self._segments()]
        self._due = time.monotonic() + (time.thread_time() - cpu) / _CPU_SHARE
        return _sum(blocks)

    def _files(self) -> dict[str, Size]:
        """The user's new files, by prefix."""
        found: dict[str, list[Size]] = {}
        for folder, _, names in os.walk(_FOLDER):
            for path in (os.path.join(folder, name) for name in names):
                with suppress(OSError):
                    file = os.lstat(path)
                    if file.st_uid == os.getuid() and file.st_ctime >= self._since:
                        size = Size(file.st_blocks * 512, file.st_size)
                        found.setdefault("".join(_PREFIX.findall(path)[:1]), []).append(size)
        return {prefix: _sum(sizes) for prefix, sizes in found.items()}

    def _segments(self) -> Iterator[Size]:
        with suppress(OSError, KeyError, ValueError):
            header, *rows = map(str.split, Path("/proc/sysvipc/shm").read_text().splitlines())
            for row in rows:
                segment = dict(zip(header, map(int, row), strict=True))
                if segment["cpid"] in self._all_pids and segment["ctime"] >= int(self._since):
                    yield Size(segment["rss"], segment["size"])

    def _look(self) -> None:
        """Note the prefixes of the files that the job has open or mapped."""
        for pid in self._pids:
            with suppress(OSError):
                for descriptor in os.listdir(f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        self._own.update(
                            _PREFIX.findall(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
                        )
                mapped = os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes())
                self._own.update(_PREFIX.findall(mapped))
                if "/_posixshmem." in mapped:
                    self._own.add("psm")

    def _watch(self) -> None:
        for watch in helpers.watch_for_new_files(_FOLDER):
            while self._doubtful - self._own:
                with suppress(BlockingIOError):
                    while os.read(watch, 1 << 16):
                        pass
                if helpers.readable([watch], 1):
                    cpu = time.thread_time()
                    self._look()
                    time.sleep((time.thread_time() - cpu) / _CPU_SHARE)
            os.close(watch)


def _sum(sizes: Iterable[Size]) -> Size:
    return Size(*map(sum, zip(Size(0, 0), *sizes, strict=True)))
