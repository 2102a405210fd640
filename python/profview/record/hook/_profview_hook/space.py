"""Keeps a recording from taking the job's disk space.

Nobody knows how much the job will write. So the recording has a cap, of which each kind of
evidence has a fixed share, and it stops growing when the disk is down to a reserve. If the disk
goes on filling, the recording cuts its large files short to give their space back.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .files import MANIFEST, STATE, create, open_private, write_all
from .losses import cause_of, warn_missing

# Without `--max-size`: the cap for each rank, and the share of the free space for all of them.
_RANK_BYTES, _FREE_SHARE = 2 << 30, 0.1
# A job can fill a small disk before any space is given back, so there the share is less.
_SMALL_DISK_BYTES, _SMALL_DISK_SHARE = 10 << 30, 0.02
# The share of the cap for each kind of file. Standard output and standard error each get OUTPUT.
PROFILE, LOG, SAMPLES, OUTPUT, SOURCE = 0.6, 0.2, 0.05, 0.04, 0.02
VARIABLES = 0.02
# What stays of a file whose space is given back. It holds the start-up tables of a profile.
_KEPT_BYTES = 64 << 10
_LARGE_FILE = re.compile(
    r"(legate|prof)_\d+\.\w+|lines_.+\.csv|(memory|cores)[_\d]*\.csv|std(out|err)[_\d]*\.txt"
    r"|heap[_\d]*\.jsonl"
    r"|variables_.+\.jsonl"
)
TOO_LARGE = "it reached its share of `--max-size`"
_DISK_FULL = "the disk is nearly full"
_FULL = f"{STATE}/full"


class Space(NamedTuple):
    """What one rank may use of the disk under the recording `folder`."""

    folder: Path
    rank_bytes: int
    reserve_bytes: int

    @classmethod
    def of(cls, folder: Path, ranks: int, *, after_earlier_starts: bool = False) -> Space:
        """From the free space and the `--max-size` that the recording began with."""
        made = json.loads((folder / MANIFEST).read_bytes())
        free = made["free_bytes"]
        share = _FREE_SHARE if free > _SMALL_DISK_BYTES else _SMALL_DISK_SHARE
        cap = made["max_bytes"] or min(_RANK_BYTES * ranks, int(free * share))
        if after_earlier_starts:
            cap = max(0, cap - sum(size for _, size in _large_files(folder)))
        return cls(folder, cap // ranks, min(free // 2, max(free // 20, 1 << 30)))

    def room(self, share: float) -> int:
        """The bytes for one kind of evidence."""
        return int(self.rank_bytes * share)

    def space_problem(self, size: int, share: float) -> str | None:
        """Why a file with this `share` of the cap may not grow to `size` bytes; None if it may."""
        if size > self.room(share):
            return TOO_LARGE
        if share in (PROFILE, LOG) and (self.folder / _FULL).exists():
            return "the job's starts together reached `--max-size`"
        return _DISK_FULL if shutil.disk_usage(self.folder).free < self.reserve_bytes else None

    def check_starts(self) -> None:
        """Stop all profiles and logs, if starts that run side by side have filled the cap."""
        if (self.folder / "start-2").is_dir() and not (self.folder / _FULL).exists():
            files = [*_large_files(self.folder)]
            ranks = len({path.name for path, _ in files if path.suffix in (".prof", ".gz")})
            cap = Space.of(self.folder, ranks or 1).room(PROFILE + LOG) * (ranks or 1)
            if sum(size for _, size in files) > cap:
                create(self.folder / _FULL)

    def shrink_if_disk_is_full(self) -> None:
        """Cut the large files short, if the disk is about to fill."""
        if shutil.disk_usage(self.folder).free >= self.reserve_bytes // 2:
            return
        for path, size in _large_files(self.folder):
            if size > _KEPT_BYTES:
                with path.open("r+b") as file:
                    is_text = path.suffix in (".log", ".csv", ".txt", ".jsonl")
                    file.truncate(
                        file.read(_KEPT_BYTES).rfind(b"\n") + 1 if is_text else _KEPT_BYTES
                    )
                warn_missing("the rest of its large files", _DISK_FULL)


def _large_files(folder: Path) -> Iterator[tuple[Path, int]]:
    for path in (*folder.iterdir(), *folder.glob("start-*/*")):
        with suppress(OSError):
            # The user may have sent logs of their own here, and those are not private files.
            if _LARGE_FILE.fullmatch(path.name) and path.lstat().st_mode == stat.S_IFREG | 0o600:
                yield path, path.stat().st_size


class CappedFile:
    """A file that grows while there is space. Once it has lost something, it takes no more."""

    def __init__(self, path: Path, space: Space, share: float, evidence: str) -> None:
        self._space, self._share, self._evidence = space, share, evidence
        self._descriptor: int | None = open_private(path, os.O_APPEND)
        self.size = os.fstat(self._descriptor).st_size

    @property
    def is_open(self) -> bool:
        """Whether it still takes data."""
        return self._descriptor is not None

    def write(self, data: bytes | bytearray, *, is_text: bool = True) -> None:
        """Append `data`, or as much as fits. Text is cut at the end of a line."""
        if self._descriptor is None or not data:
            return
        try:
            space_problem = self._space.space_problem(self.size + len(data), self._share)
            if os.fstat(self._descriptor).st_size < self.size:
                space_problem = _DISK_FULL
            if space_problem:
                room = (
                    self._space.room(self._share) - self.size if space_problem == TOO_LARGE else 0
                )
                data = data[: max(0, data.rfind(b"\n", 0, max(0, room)) + 1 if is_text else room)]
            write_all(self._descriptor, data)
            self.size += len(data)
        except OSError as error:
            space_problem = cause_of(error)
        if space_problem:
            self.cut(space_problem)

    def copy_rest_of(self, source: int) -> None:
        """Append what the file `source` has beyond this one's size."""
        while self.is_open and (data := os.pread(source, 1 << 22, self.size)):
            self.write(data, is_text=False)

    def cut(self, cause: str) -> None:
        """End the file early."""
        if self.is_open:
            self.close()
            warn_missing(f"the rest of {self._evidence}", cause)

    def close(self) -> None:
        """End the file."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.close(descriptor)
