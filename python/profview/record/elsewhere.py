"""Follows the logs that the user's settings send to another folder, and copies them as they grow.

A link would not do: the next job writes over the same files.
"""

import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from profview.record.folder import Share
from profview.record.hook._profview_hook import ELSEWHERE_NOTES
from profview.record.losses import at_the_cost_of

_HEAD_BYTES = 1 << 16


class Elsewhere:
    """Copies the files that fit `patterns`, with % for the node, or those that the hook notes."""

    def __init__(self, share: Share, patterns: Iterable[str]) -> None:
        self._share, self._patterns = share, {*patterns}
        self._notes: set[Path] = set()
        self._copies: dict[str, Path] = {}

    def follow(self) -> None:
        """Bring each copy up to date."""
        for note in {*self._share.path.glob(ELSEWHERE_NOTES + "*")} - self._notes:
            if (text := os.fsdecode(note.read_bytes())).endswith("\0"):
                self._patterns.update(text.split("\0")[:-1])
                self._notes.add(note)
        for path in self._files():
            with at_the_cost_of(f"a whole copy of {path}"):
                self._copy(path)

    def _files(self) -> Iterator[str]:
        """This recorder's files, without those that an earlier job left."""
        rank = self._share.rank
        for pattern in sorted(self._patterns):
            if rank and "%" not in pattern:
                continue
            exact = re.escape(pattern).replace("%", "[0-9]+" if rank is None else str(rank))
            for path in glob.glob(glob.escape(pattern).replace("%", "*")):
                is_ours = re.fullmatch(exact, path) and os.path.isfile(path)
                is_outside = Path(path).resolve().parent != self._share.path
                if is_ours and is_outside and os.path.getmtime(path) >= self._share.began():
                    yield os.path.realpath(path)

    def _copy(self, path: str) -> None:
        if path not in self._copies:
            copy = self._share.path / os.path.basename(path).lstrip(".")
            while copy.exists():
                copy = copy.with_name(f"job_{copy.name}")
            copy.touch(exist_ok=False)
            self._copies[path] = copy
        with open(path, "rb") as source, self._copies[path].open("r+b") as target:
            head = target.read(_HEAD_BYTES)
            size = target.seek(0, os.SEEK_END)
            if source.read(len(head)) != head or size > os.path.getsize(path):
                size = target.truncate(0)  # The job has begun the file again.
            source.seek(size)
            target.seek(size)
            shutil.copyfileobj(source, target)
