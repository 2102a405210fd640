"""Copies the program's own files into the recording."""

import csv
import os
import re
from collections.abc import Iterable
from pathlib import Path

from profview.record.folder import Share
from profview.record.hook._profview_hook.own_code import is_installed
from profview.record.layout import SOURCE
from profview.record.losses import at_the_cost_of, say
from profview.source_text import MOST_FILE_BYTES, copy_of, source_file

# Python's traceback, and the provenance in a report of Legate's.
_NAMED = re.compile(r'File "([^"\n]+)", line \d|(?<![^\s"(\[])(/[^\s:"]+\.py):\d')
_TAIL_BYTES = 1 << 20


class Sources:
    """Copies each file once, as soon as it is named, since it may be edited while the job runs."""

    def __init__(self, share: Share) -> None:
        self._share = share
        self._tried: set[str] = set()
        self._offsets: dict[Path, int] = {}

    def keep_sampled(self) -> None:
        """Copy the files that new line samples name."""
        rank = "*" if self._share.rank is None else self._share.rank
        for path in self._share.path.glob(f"lines_{rank}_*.csv"):
            with path.open("rb") as file:
                start = file.seek(self._offsets.get(path, 0))
                whole, end, _ = file.read().rpartition(b"\n")
            self._offsets[path] = start + len(whole + end)
            cells = {row.split(b",", 4)[-1] for row in whole.splitlines()}
            rows = csv.reader(cell.decode(errors="replace") for cell in cells)
            self.keep_lines((row[0] for row in rows if row), since=path.stat().st_mtime)

    def keep_blamed(self) -> None:
        """Copy the files that a traceback names at the end of the job's output."""
        for stem in ("stdout", "stderr"):
            if (path := self._share.file(stem, ".txt")).exists():
                with path.open("rb") as file:
                    file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
                    text = os.fsdecode(file.read())
                for found in _NAMED.finditer(text):
                    self._keep(found[1] or found[2], self._share.began())

    def keep_lines(self, provenances: Iterable[str | None], since: float | None = None) -> None:
        """Copy the file of each `path:line`, unless it changed after `since` or the job's start."""
        since = since or self._share.began()
        for provenance in provenances:
            if found := re.fullmatch(r"([^\0]+):[0-9]+", provenance or ""):
                self._keep(found[1], since)

    def _keep(self, logged: str, since: float) -> None:
        if logged in self._tried:
            return
        self._tried.add(logged)
        file, copy = source_file(Path(logged)), copy_of(logged, self._share.path / SOURCE)
        if not file or not copy or is_installed(os.path.abspath(logged)) or is_installed(str(file)):
            return
        with at_the_cost_of(f"a copy of {logged}"):
            facts = file.stat()
            if copy.exists() or facts.st_size > MOST_FILE_BYTES:
                return
            if facts.st_mtime > since:
                say(f"warning: {logged} changed while the job ran, so it is not copied")
                return
            copy.parent.mkdir(parents=True, exist_ok=True)
            draft = copy.with_name(f".{os.urandom(8).hex()}")
            try:
                # A file that only its owner may read stays so.
                draft.touch(facts.st_mode & 0o666 | 0o600)
                draft.write_bytes(file.read_bytes())
                draft.replace(copy)
            finally:
                draft.unlink(missing_ok=True)
