"""The files that a collector writes for one node of one start of Legate."""

from __future__ import annotations

import hashlib
import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from . import lines, losses, space
from .files import STATE, create
from .messages import Setup
from .ranks import launch_of, rank_of
from .space import CappedFile, Space
from .starts import claim_start

_BACKLOG_BYTES = 64 << 20


class Backlog:
    """Bytes that one thread has read, and another has yet to write. Too many end the stream."""

    def __init__(self) -> None:
        self._chunks = deque[bytes]()
        self._added = self._taken = 0
        self.has_overflowed = False

    @property
    def is_half_full(self) -> bool:
        """Whether the reader should wait, if it may."""
        return self._added - self._taken > _BACKLOG_BYTES // 2

    def add(self, data: bytes) -> None:
        """Keep `data`, unless something before it is lost."""
        self.has_overflowed |= self._added - self._taken > _BACKLOG_BYTES
        if data and not self.has_overflowed:
            self._chunks.append(data)
            self._added += len(data)

    def take(self) -> bytes:
        """All that is kept."""
        data = b"".join(self._chunks.popleft() for _ in range(len(self._chunks)))
        self._taken += len(data)
        return data


def copied_note(recording: Path, path: str) -> Path:
    """The file which says that a log of the user's own, at `path`, is already being copied."""
    digest = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:16]
    return recording / STATE / f"{digest}.copied"


class StartFiles:
    """Writes the backlogs and the samples, and copies the logs that the user asked for."""

    def __init__(
        self, setup: Setup, profile: Backlog, log: Backlog, samples: lines.LineSamples
    ) -> None:
        self._setup, self._profile, self._log, self._samples = setup, profile, log, samples
        self._recording = Path(setup.recording)
        self._launch = launch_of(os.environ, setup.pid)
        # The node's number and the number of nodes, once the runtime has started.
        self.node: tuple[int, int] | None = None
        self.without_samples: str | None = None
        # What native code has printed on the user's terminal.
        self.errors = Backlog()
        self._place: tuple[Path, Space] | None = None
        self._files: dict[str, CappedFile] = {}
        self._own: dict[str, int] = {}

    def write(self, *, is_last: bool) -> None:
        """Bring the files up to date. They wait for the node's number, unless it will not come."""
        rank = rank_of(os.environ)
        if not self.node and not is_last:
            return
        node, nodes = self.node or (rank.number if rank else 0, 1)
        # Where each rank starts a runtime of its own, all are node 0, and their files need names.
        number = rank.number if rank and nodes == 1 else node
        # Taken first, so that a disk which cannot be written leaves nothing waiting.
        overflows = self._profile.has_overflowed, self._log.has_overflowed
        profile, log, errors = self._profile.take(), self._log.take(), self.errors.take()
        if not self._place:
            folder = claim_start(self._recording, self._launch, number)
            ranks = max(nodes, (rank and rank.size) or 1)
            is_later = folder != self._recording
            self._place = folder, Space.of(self._recording, ranks, after_earlier_starts=is_later)
        self._append(f"legate_{number}.prof", profile, self._setup.own_profile, node, overflows[0])
        self._append(f"legate_{number}.log", log, self._setup.own_log, node, overflows[1])
        if errors:
            name = f"stderr_{number}_{os.uname().nodename}_{self._setup.pid}.txt"
            self._file(name, space.OUTPUT, "the errors on the terminal").write(errors)
        if self._setup.decides_log and not self._setup.own_log:
            losses.warn_missing(
                "Legate's log", "the job has logging of its own, which goes to no file"
            )
        if self.without_samples:
            losses.warn_missing("line samples", self.without_samples)
        elif self.node:
            name = f"lines_{number}_{os.uname().nodename}_{self._setup.pid}.csv"
            file = self._file(name, space.SAMPLES, "the line samples")
            file.write(
                (b"" if file.size else lines.HEADER) + self._samples.take_rows(node, self._place[0])
            )

    def _append(self, name: str, data: bytes, own: str | None, node: int, is_cut: bool) -> None:
        is_log = name.endswith(".log")
        kind = (space.LOG, "Legate's log") if is_log else (space.PROFILE, "the profile")
        # All nodes append to a log that has no % in its name.
        if own and self.node and name not in self._own and ("%" in own or not node):
            path = own.replace("%", str(node), 1)
            with suppress(FileNotFoundError):
                if os.path.isfile(path) and not os.path.samefile(
                    Path(path).parent, self._recording
                ):
                    self._own[name] = os.open(path, os.O_RDONLY)
                    create(copied_note(self._recording, path))
        if name in self._own:
            self._file(name, *kind).copy_rest_of(self._own[name])
        elif data:
            self._file(name, *kind).write(data, is_text=is_log)
        if is_cut:
            self._file(name, *kind).cut("the disk is too slow")

    def _file(self, name: str, share: float, evidence: str) -> CappedFile:
        if name not in self._files:
            assert self._place
            self._files[name] = CappedFile(self._place[0] / name, self._place[1], share, evidence)
        return self._files[name]
