"""Turns samples of the main thread's stack into rows that name the program's own line and stack.

A stack is written out in the first row that has it, and later rows have only its number.
"""

from __future__ import annotations

import itertools
import json
import os
import re
from collections import deque
from pathlib import Path

from . import losses
from .places import MAX_DEPTH, MAX_STACKS, Place, Places, fields_of
from .stacks import Frame
from .user_code import note_source

HEADER = b"first_ns,last_ns,samples,rank,line,stack_id,stack\n"
# Samples that wait for a slow disk: five minutes' worth.
_MAX_WAITING = 60_000


class LineSamples:
    """One thread adds samples. Another takes them, and looks at the files that they name."""

    def __init__(self, recording: Path, directory: str, began: float) -> None:
        self._recording, self._began = recording, began
        self._waiting = deque[tuple[int, tuple[Frame, ...]]](maxlen=_MAX_WAITING)
        self._places, self._is_first = Places(directory), True
        self._noted: set[str] = set()
        self._ids: dict[Place, int] = {}

    def add(self, time_ns: int, stack: tuple[Frame, ...]) -> None:
        """Keep a sample."""
        self._waiting.append((time_ns, stack))

    def take_rows(self, node: int, start: Path) -> bytes:
        """A row for each run of samples that found the same place."""
        samples = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if samples and self._is_first:
            self._is_first = False
            self._places.find_program([frame.file for frame in samples[0][1]])
        rows = []
        for place, run in itertools.groupby(samples, lambda sample: self._place(sample[1])):
            if place.stack:
                times = [time_ns for time_ns, _ in run]
                self._note_sources(place, start)
                line = _cell(f"{place.stack[-1].file}:{place.stack[-1].line}")
                cells = min(times), max(times), len(times), node, line, *self._stack_cells(place)
                rows.append(",".join(map(str, cells)) + "\n")
        return "".join(rows).encode(errors="replace")

    def _place(self, frames: tuple[Frame, ...]) -> Place:
        place = self._places.of(frames[:MAX_DEPTH])
        # An import can go deeper than that through libraries alone.
        return place if place.stack else self._places.of(frames)

    def _stack_cells(self, place: Place) -> tuple[object, str]:
        if place in self._ids:
            return self._ids[place], ""
        if len(self._ids) >= MAX_STACKS:
            cause = f"the program has more than {MAX_STACKS:,} different call stacks"
            losses.warn_missing("the callers of some lines", cause)
            place = Place(place.stack[-1:], place.call)
            if place in self._ids or len(self._ids) >= 2 * MAX_STACKS:
                return self._ids.get(place, ""), ""
        self._ids[place] = len(self._ids)
        return self._ids[place], _cell(json.dumps(fields_of(place), separators=(",", ":")))

    def _note_sources(self, place: Place, start: Path) -> None:
        for path in {frame.file for frame in place.stack} - self._noted:
            self._noted.add(path)
            if os.path.isabs(path) and os.path.isfile(path):
                note_source(self._recording, start, path, self._began)


def _cell(text: str) -> str:
    text = re.sub(r"[\x00-\x1f\x7f]", "?", text)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
