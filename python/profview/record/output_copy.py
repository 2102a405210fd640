"""The recording's copy of one of the job's output streams.

A long output keeps its head, where a job says how it was set up, and its tail, where it says why it
died. Bytes are first kept in memory, so that whoever adds them never waits for the disk.
"""

import os
import threading
from pathlib import Path

from profview.record.hook._profview_hook import losses, space
from profview.record.hook._profview_hook.files import open_private, write_all
from profview.record.hook._profview_hook.space import Space

# Of the head, and of the tail. The file may grow to 4 times this before its middle is dropped.
PART_BYTES = 4 << 20
GAP = b"\n[profview: the middle of this output is left out]\n"


class OutputCopy:
    """One thread calls `add`, and the same or another calls `save`."""

    def __init__(self, path: Path, room: Space) -> None:
        self._path, self._space = path, room
        self.part_bytes = max(min(PART_BYTES, room.room(space.OUTPUT) // 4), 2 * len(GAP))
        self._lock = threading.Lock()
        self._head, self._tail = bytearray(), bytearray()
        # The bytes of the stream so far, those up to which the file has it, and the file's own.
        self._added = self._saved = self._size = 0
        self._descriptor: int | None = None

    def add(self, data: bytes, *, skipped: int = 0) -> None:
        """Keep the next bytes of the stream, which follow `skipped` ones that were not read."""
        with self._lock:
            if skipped:
                self._tail.clear()
            self._added += skipped + len(data)
            self._head += data[: 0 if skipped else self.part_bytes - len(self._head)]
            self._tail += data
            if len(self._tail) > 4 * self.part_bytes:
                del self._tail[: -3 * self.part_bytes]

    def save(self) -> None:
        """Bring the file up to date, if the disk has room. It is tried again the next time."""
        with losses.warn_on_error(f"part of {self._path.name}"):
            if self._descriptor is None:
                self._descriptor = open_private(self._path, os.O_EXCL | os.O_APPEND)
            if self._added == self._saved:
                return
            if space_problem := self._space.space_problem(0, space.OUTPUT):
                raise OSError(space_problem)
            on_disk = os.fstat(self._descriptor).st_size
            with self._lock:
                added, new = self._added, self._added - self._saved
                fits = new <= len(self._tail) and self._size + new <= 4 * self.part_bytes
                if fits and on_disk == self._size:
                    kept, data = on_disk, self._tail[-new:]
                else:
                    kept, data = self._shortened(on_disk)
            os.ftruncate(self._descriptor, kept)
            write_all(self._descriptor, data)
            self._saved, self._size = added, kept + len(data)

    def remove(self) -> None:
        """Delete the file."""
        self._path.unlink(missing_ok=True)

    def _shortened(self, on_disk: int) -> tuple[int, bytearray]:
        """The bytes of the file that can stay, and what follows them. It is cut between lines."""
        if self._added == len(self._tail):
            return 0, self._tail[:]
        head = self._head[: self._head.rfind(b"\n") + 1 or None]
        tail = self._tail[-self.part_bytes :]
        kept = min(len(head), on_disk, self._size)
        return kept, head[kept:] + GAP + tail[tail.find(b"\n", 0, len(tail) // 2) + 1 :]
