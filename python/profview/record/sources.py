"""Copies the program's own files into the recording.

A file is copied only if the job has run it: the hook has found it on a call stack, or the profile
names it. What the job merely prints chooses nothing.
"""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from profview.record.folder import Share
from profview.record.hook._profview_hook import losses, space
from profview.record.hook._profview_hook.files import create, make_folder
from profview.record.hook._profview_hook.own_code import SOURCE_NOTES, is_own
from profview.record.layout import SOURCE
from profview.source_text import MOST_FILE_BYTES, copy_of, source_file

_SKEW_SECONDS = 5


class Sources:
    """Copies each file once, as soon as it is named, since it may be edited while the job runs."""

    def __init__(self, share: Share) -> None:
        self._share = share
        self._notes: set[Path] = set()
        self._tried: set[tuple[Path, str]] = set()
        self._bytes = 0

    def keep_noted(self) -> None:
        """Copy the files that the hook has noted."""
        for note in {*(self._share.path / SOURCE_NOTES).glob("*")} - self._notes:
            if (text := os.fsdecode(note.read_bytes())).endswith("\0"):
                self._notes.add(note)
                began, start, path = text[:-1].split(" ", 2)
                self._keep(self._share.path / start, path, float(began))

    def keep_lines(self, start: Path, provenances: Iterable[str | None]) -> None:
        """Copy the file of each `path:line` of the profile in the folder `start`."""
        for provenance in provenances:
            if found := re.fullmatch(r"([^\0]+):[0-9]+", provenance or ""):
                self._keep(start, found[1], self._share.began())

    def _keep(self, start: Path, logged: str, since: float) -> None:
        if (start, logged) in self._tried:
            return
        self._tried.add((start, logged))
        file, copy = source_file(Path(logged)), copy_of(logged, start / SOURCE)
        if not file or not copy or copy.exists() or not is_own(os.path.abspath(logged)):
            return
        with losses.at_the_cost_of(f"a copy of {logged}"):
            facts = file.stat()
            if facts.st_size > MOST_FILE_BYTES:
                return
            # A time in the future comes from another clock, and not from a change.
            if since < facts.st_mtime <= time.time() + _SKEW_SECONDS:
                raise OSError("it changed while the job ran")
            room = space.Space.of(self._share.path, 1)
            if obstacle := room.obstacle(self._bytes + facts.st_size, space.SOURCE):
                raise OSError(obstacle)
            self._bytes += facts.st_size
            for folder in reversed(copy.relative_to(self._share.path).parents):
                make_folder(self._share.path / folder)
            draft = copy.with_name(f".{os.urandom(8).hex()}")
            create(draft, file.read_bytes())
            draft.replace(copy)
