"""Keeps the exception that ended a Python program, whose output may have gone to a terminal."""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .files import create
from .user_code import is_user_code, note_source

_MAX_CHARACTERS = 1 << 16


def keep(folder: str, began: float) -> None:
    """Store the uncaught exception, and note the program's files that it passed through."""
    error = sys.last_value
    text = "".join(traceback.format_exception(sys.last_type, error, sys.last_traceback))
    path = Path(folder, f"traceback_{os.uname().nodename}_{os.getpid()}.txt")
    create(path, text[-_MAX_CHARACTERS:].encode(errors="replace"))
    seen, files = set(), set()
    while error and id(error) not in seen:
        seen.add(id(error))
        files |= {frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)}
        error = error.__cause__ or error.__context__
    for file in filter(is_user_code, map(os.path.abspath, files)):
        note_source(Path(folder), Path(folder), file, began)


def drop_redundant(folder: Path, outputs: Iterable[Path], *, has_succeeded: bool) -> bool:
    """Delete this host's tracebacks that are in the output too, or all if the job succeeded.

    True if there were any.
    """
    if paths := [*folder.glob(f"traceback_{os.uname().nodename}_*.txt")]:
        printed = b"".join(output.read_bytes() for output in outputs if output.exists())
        printed = re.sub(rb"\x1b\[[\d;]*m", b"", printed)  # Python may colour a traceback.
        for path in paths:
            with suppress(FileNotFoundError):  # Another rank's recorder was first.
                if has_succeeded or path.read_bytes().strip().rpartition(b"\n")[2] in printed:
                    path.unlink()
    return bool(paths)
