"""Turns samples of the main thread's stack into rows that name the program's own line."""

from __future__ import annotations

import os
import re
from collections import deque
from pathlib import Path

from .stacks import Frame
from .user_code import is_user_code, note_source

HEADER = b"first_ns,last_ns,samples,rank,line\n"
# Samples that wait for a slow disk: five minutes' worth.
_MAX_WAITING = 60_000


class LineSamples:
    """One thread adds samples. Another takes them, and looks at the files that they name."""

    def __init__(self, recording: Path, directory: str, began: float) -> None:
        self._recording, self._directory, self._began = recording, directory, began
        self._waiting = deque[tuple[int, tuple[Frame, ...]]](maxlen=_MAX_WAITING)
        # The path of each file of code, or "" if it is not the program's own.
        self._paths: dict[str, str] = {}

    def add(self, time_ns: int, stack: tuple[Frame, ...]) -> None:
        """Keep a sample."""
        self._waiting.append((time_ns, stack))

    def take_rows(self, node: int, start: Path) -> bytes:
        """A row for each run of samples that found the same innermost line."""
        runs: list[tuple[str, list[int]]] = []
        for _ in range(len(self._waiting)):
            time_ns, stack = self._waiting.popleft()
            own = [frame for frame in stack if self._path(frame.file, start)]
            line = f"{self._paths[own[0].file]}:{own[0].line}" if own else ""
            if not runs or runs[-1][0] != line:
                runs.append((line, []))
            runs[-1][1].append(time_ns)
        rows = (
            f"{min(times)},{max(times)},{len(times)},{node},{_cell(line)}\n"
            for line, times in runs
            if line
        )
        return "".join(rows).encode(errors="replace")

    def _path(self, file: str, start: Path) -> str:
        if file not in self._paths:
            path = os.path.normpath(os.path.join(self._directory, file))
            self._paths[file] = path if "\0" not in path and is_user_code(path) else ""
            if self._paths[file]:
                note_source(self._recording, start, path, self._began)
        return self._paths[file]


def _cell(text: str) -> str:
    text = re.sub(r"[\x00-\x1f\x7f]", "?", text)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
