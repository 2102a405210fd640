"""Finds the text of the program's lines: in a recording, beside the logs or under the source root.

A log names each line as `path:line`, which is called its provenance. That path is never opened:
logs come from other people and sites go to other people, so a log could otherwise copy any file of
the reader's into a site. The end of the path only chooses among the source files in those folders.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

# Python, C, C++, CUDA, HIP, Regent, Julia and Fortran.
SUFFIXES = frozenset(
    {".py", ".pyx", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inl"}
    | {".cu", ".cuh", ".hip", ".rg", ".jl", ".f", ".f90"}
)
MAX_FILE_BYTES, MAX_PATH_PARTS = 16 << 20, 32


class _Match(NamedTuple):
    file: Path
    parts: int
    """How many parts at the end of the logged path it has."""


class SourceText(NamedTuple):
    """Where the program's files may be. Each folder is given with its links resolved."""

    root: Path | None = None
    log_folders: Sequence[Path] = ()
    copies: Sequence[Path] = ()
    """The folders in which recordings keep the files as they were run."""

    def of(self, provenances: Iterable[str | None]) -> dict[str | None, str]:
        """The text of each of a run's `path:line` that has one, without its indentation."""
        files = self.files_of(provenances)
        texts = {key: files[key][int(key.rpartition(":")[2]) - 1] for key in filter(None, files)}
        return {key: text.strip() for key, text in texts.items() if text.strip()}

    def edits(self, wanted: Sequence[tuple[str, str]]) -> list[str | None]:
        """For each name of an edit and `path:line`, the statement there as it should read.

        That is empty if the edit does not apply to it, and None if its source is not at hand.
        """
        files = self.files_of(provenance for _, provenance in wanted)
        if not files:
            return [None] * len(wanted)
        from profview.edits import Editor

        editor = Editor()
        return [
            editor.rewrite(edit, files[key], int(key.rpartition(":")[2])) if key in files else None
            for edit, key in wanted
        ]

    def files_of(self, provenances: Iterable[str | None]) -> dict[str | None, list[str]]:
        """The lines of the file of each of a run's `path:line` that has one."""
        wanted: dict[str, dict[str, int]] = {}
        for provenance in provenances:
            if found := re.fullmatch(r"([^\0]+):([1-9][0-9]{0,8})", provenance or ""):
                wanted.setdefault(os.path.normpath(found[1]), {})[found[0]] = int(found[2])
        texts: dict[str | None, list[str]] = {}
        for path, file in self._files(wanted).items():
            # A file that lacks a logged line has changed, and its other lines may have moved.
            if len(lines := _lines(file)) >= max(wanted[path].values()):
                texts |= dict.fromkeys(wanted[path], lines)
        return texts

    def _files(self, paths: Iterable[str]) -> dict[str, Path]:
        """The file of each logged path. A file that several paths fit equally well is not used."""
        claims: dict[Path, dict[str, tuple[bool, int]]] = {}
        for path in paths:
            if match := self._match(path):
                claims.setdefault(match.file, {})[path] = (path == str(match.file), match.parts)
        files = {}
        for file, fits in claims.items():
            best, *others = sorted(fits, key=fits.__getitem__, reverse=True)
            if not others or fits[best] > fits[others[0]]:
                files[best] = file
        return files

    def _match(self, path: str) -> _Match | None:
        """Look in a recording's copies, then under the source root, then beside the logs."""
        if not (parts := _parts(path)):
            return None
        for folder in self.copies:
            # A crash's line has only its file's name, which will do if no other file has it.
            named = [at for at in folder.rglob("*") if at.name == path] if path == parts[0] else []
            file = source_file(named[0] if len(named) == 1 else folder.joinpath(*parts))
            if file and file.is_relative_to(folder):
                return _Match(file, len(parts))
        if self.root:
            for count in range(len(parts), 0, -1):
                file = source_file(self.root.joinpath(*parts[-count:]))
                if file and file.is_relative_to(self.root):
                    return _Match(file, count)
        for folder in self.log_folders:
            file = source_file(folder / parts[-1])
            if file and file.parent == folder:
                return _Match(file, 1)
        return None


def copy_of(path: str, copies: Path) -> Path | None:
    """Where in `copies` a recording keeps the logged `path`, if that names a source file."""
    return copies.joinpath(*parts) if (parts := _parts(os.path.normpath(path))) else None


def _parts(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part not in ("", "..")][-MAX_PATH_PARTS:]
    return parts if parts and _is_source(Path(parts[-1])) else []


def _is_source(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def source_file(path: Path) -> Path | None:
    """Where `path` leads, if that is a regular file with the name of a source file."""
    if not os.path.isfile(path):
        return None
    file = path.resolve()
    return file if _is_source(file) else None


def _lines(file: Path) -> list[str]:
    """A file's lines, decoded and numbered as Python does it; none if that fails."""
    import tokenize

    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            return []
        with tokenize.open(file) as lines:
            return [line.rstrip() for line in lines]
    except (OSError, SyntaxError, UnicodeError, LookupError):
        return []
