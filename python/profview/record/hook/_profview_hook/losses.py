"""Turns any failure of the recorder into a warning about what is missing, so the job goes on.

A warning is not printed while the job runs, since that would change the job's output. It is stored
in the recording, and every report shows it. Its file is named after its text, so 4,096 ranks that
lose the same thing leave one file.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .files import create

WARNING_FILES, _HEADER = "warning_*.txt", "profview_warning\n"

_folder: Path | None = None
_fallback: int | None = None
_warned: set[str] = set()


def store_in(folder: Path, fallback: int | None = None) -> None:
    """Keep this process's warnings in `folder`, or failing that, write them to `fallback`."""
    global _folder, _fallback
    _folder, _fallback = folder, fallback


def descriptors() -> list[int]:
    """The descriptors that a child must keep open in order to warn."""
    return [] if _fallback is None else [_fallback]


def warn(sentence: str) -> None:
    """Store a warning."""
    if sentence in _warned or not _folder:
        return
    _warned.add(sentence)
    try:
        store(_folder, sentence)
    except OSError:
        if _fallback is not None:
            with suppress(OSError):
                os.write(_fallback, f"{sentence}\n".encode(errors="replace"))


def store(folder: Path, sentence: str) -> None:
    """Put a warning in the recording `folder`."""
    line = " ".join(sentence.split()).encode(errors="replace")
    name = WARNING_FILES.replace("*", f"{zlib.crc32(line):08x}")
    create(folder / name, _HEADER.encode() + line + b"\n")


def stored(folder: Path) -> list[str]:
    """The warnings in the recording `folder`."""
    texts = (path.read_text("utf-8") for path in sorted(folder.glob(WARNING_FILES)))
    return [text.removeprefix(_HEADER).strip() for text in texts]


def warn_missing(evidence: str, cause: str) -> None:
    """Warn that `evidence` is lost."""
    warn(f"The recording lacks {evidence}: {cause}.")


def cause_of(error: BaseException) -> str:
    """An error's message."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


@contextmanager
def warn_on_error(evidence: str) -> Iterator[None]:
    """Turn any error into a warning that names what is lost."""
    try:
        yield
    except Exception as error:
        warn_missing(evidence, cause_of(error))
