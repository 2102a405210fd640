"""Copies the program's own files into the recording.

A file is copied only if the job has run it: the hook has found it on a call stack, or the profile
names it. What the job merely prints chooses nothing.
"""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from profview.record.folder import Recording
from profview.record.hook._profview_hook import losses, space
from profview.record.hook._profview_hook.files import create, make_folder
from profview.record.hook._profview_hook.user_code import SOURCE_NOTES, is_user_code
from profview.record.layout import SOURCE
from profview.source_text import MAX_FILE_BYTES, copy_of, source_file

_SKEW_SECONDS = 5


def has_changed(info: os.stat_result, since: float) -> bool:
    """A time in the future comes from another clock, and not from a change."""
    return since < info.st_mtime <= time.time() + _SKEW_SECONDS


class Sources:
    """Copies each file once, as soon as it is named, since it may be edited while the job runs."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._notes: set[Path] = set()
        self._tried: set[tuple[Path, str]] = set()
        self._bytes = 0

    def keep_noted(self) -> None:
        """Copy the files that the hook has noted."""
        for note in {*(self._recording.path / SOURCE_NOTES).glob("*")} - self._notes:
            if (text := os.fsdecode(note.read_bytes())).endswith("\0"):
                self._notes.add(note)
                began, start, path = text[:-1].split(" ", 2)
                self._keep(self._recording.path / start, path, float(began))

    def keep_lines(self, start: Path, provenances: Iterable[str | None]) -> None:
        """Copy the file of each `path:line` of the profile in the folder `start`."""
        for provenance in provenances:
            if found := re.fullmatch(r"([^\0]+):[0-9]+", provenance or ""):
                self._keep(start, found[1], self._recording.began())

    def _keep(self, start: Path, logged: str, since: float) -> None:
        if (start, logged) in self._tried:
            return
        self._tried.add((start, logged))
        file, copy = source_file(Path(logged)), copy_of(logged, start / SOURCE)
        if not file or not copy or copy.exists() or not is_user_code(os.path.abspath(logged)):
            return
        with losses.warn_on_error(f"a copy of {logged}"):
            info = file.stat()
            if info.st_size > MAX_FILE_BYTES:
                return
            if has_changed(info, since):
                raise OSError("it changed while the job ran")
            room = space.Space.of(self._recording.path, 1)
            if space_problem := room.space_problem(self._bytes + info.st_size, space.SOURCE):
                raise OSError(space_problem)
            self._bytes += info.st_size
            for folder in reversed(copy.relative_to(self._recording.path).parents):
                make_folder(self._recording.path / folder)
            draft = copy.with_name(f".{os.urandom(8).hex()}")
            create(draft, file.read_bytes())
            draft.replace(copy)
