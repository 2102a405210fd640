"""Writes `heap.jsonl`, which docs/reference/formats.md describes."""

import heapq
import json
import os
import time
from pathlib import Path

from profview.record.folder import Recording
from profview.record.heap import EVIDENCE, places
from profview.record.heap.process import Held, Places
from profview.record.hook._profview_hook import space
from profview.record.hook._profview_hook.losses import warn_missing, warn_on_error
from profview.record.hook._profview_hook.user_code import note_source
from profview.record.threads import source_lines

# A look writes this many of a process's changes. The smaller ones wait for a later look.
_MAX_CHANGES = 64
# A place's source files are copied once it holds this much.
_SHOWN_BYTES = 1 << 20
# `addr2line` rests for this many times as long as it has run.
_REST = 10


class HeapFile:
    """The file in one `folder` of the recording. Of each look it keeps only what has changed."""

    def __init__(self, recording: Recording, folder: Path, known: Places) -> None:
        self._recording, self._folder, self._known = recording, folder, known
        path = folder / recording.file("heap", ".jsonl").name
        self._file = space.CappedFile(path, recording.space(), space.SAMPLES, f"the {EVIDENCE}")
        self._written: dict[int, dict[int, Held]] = {}
        # The source files of each place that has been described, until they are noted for copying.
        self._sources: dict[int, set[str]] = {}
        self._undescribed: set[int] = set()
        self._lines_due = 0.0
        self._write({"profview_heap": 1, "host": os.uname().nodename})

    def add_look(
        self, pid: int, time_ns: int, held: dict[int, Held], reused: tuple[int, int] | None
    ) -> None:
        """Write what the process's places hold, and what it has used again."""
        written = self._written.setdefault(pid, {})
        now = {place: Held() for place, was in written.items() if was.bytes} | held
        changed = heapq.nlargest(
            _MAX_CHANGES,
            (place for place in now if now[place] != written.get(place)),
            key=lambda place: abs(now[place].bytes - written.get(place, Held()).bytes),
        )
        written |= {place: now[place] for place in changed}
        self._undescribed |= {place for place in changed if place not in self._sources}
        look = {"time_ns": time_ns, "pid": pid, "held": [(it, *now[it]) for it in changed]}
        self._write(look | ({"reused": reused} if reused else {}))
        if time.monotonic() >= self._lines_due:
            self.describe_places()
        with warn_on_error("the program's files"):
            for place in (place for place in held if held[place].bytes >= _SHOWN_BYTES):
                while self._sources.get(place):
                    file = self._sources[place].pop()
                    note_source(self._recording.path, self._folder, file, self._recording.began())

    def forget(self, pid: int) -> None:
        """The process has ended."""
        self._written.pop(pid, None)

    def describe_places(self) -> None:
        """Write the lines of the places that looks have named."""
        began, wanted = time.monotonic(), {it: self._known.all[it] for it in self._undescribed}
        if any(place.native for place in wanted.values()) and not source_lines.has_tool():
            warn_missing("the lines of native code", "`addr2line` of binutils is not installed")
        places.look_up_lines([*wanted.values()])
        for number, place in sorted(wanted.items()):
            fields = places.described(place)
            self._sources[number] = {file for file, _, _ in fields["stack"]}
            self._write({"place": number} | fields)
        self._undescribed.clear()
        self._lines_due = time.monotonic() + _REST * (time.monotonic() - began)

    def _write(self, row: dict[str, object]) -> None:
        text = json.dumps(row, ensure_ascii=False, separators=(",", ":"))
        self._file.write(f"{text}\n".encode(errors="replace"))
