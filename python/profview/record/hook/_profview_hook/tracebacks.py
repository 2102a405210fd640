"""Keeps the exception that ended a Python program, whose output may have gone to a terminal."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .files import create
from .own_code import is_own, note_source

_MOST_CHARACTERS = 1 << 16


def keep(folder: str, began: float) -> None:
    """Store the uncaught exception, and note the program's files that it passed through."""
    error = sys.last_value
    text = "".join(traceback.format_exception(sys.last_type, error, sys.last_traceback))
    path = Path(folder, f"traceback_{os.uname().nodename}_{os.getpid()}.txt")
    create(path, text[-_MOST_CHARACTERS:].encode(errors="replace"))
    seen, files = set(), set()
    while error and id(error) not in seen:
        seen.add(id(error))
        files |= {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
        error = error.__cause__ or error.__context__
    for file in filter(is_own, map(os.path.abspath, files)):
        note_source(Path(folder), file, began)


def drop_repeated(folder: Path, outputs: Iterable[Path]) -> None:
    """Delete this host's tracebacks that the copies of the job's output have too."""
    if paths := [*folder.glob(f"traceback_{os.uname().nodename}_*.txt")]:
        printed = b"".join(output.read_bytes() for output in outputs if output.exists())
        for path in paths:
            with suppress(FileNotFoundError):  # Another rank's recorder was first.
                # The exception's type is left out, since Python may colour it.
                if path.read_bytes().strip().rpartition(b"\n")[2].rpartition(b": ")[2] in printed:
                    path.unlink()
