"""Turns what a user names (files, globs, directories, node lists) into what the core reads."""

import glob
import operator
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from profview import stored
from profview.errors import NothingReadableError, UsageError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths = Path | Iterable[Path]

MOST_NODES = 1 << 16


class Input(NamedTuple):
    """A file to read."""

    path: str
    named: bool
    """False if it was only found in a directory."""
    home: str | None = None
    """The Parquet folder that it is a stored log of."""

    def stamp(self) -> tuple[int, int]:
        """Its size and when it last changed, or zeros."""
        try:
            parts = (
                [entry.stat() for entry in os.scandir(self.path)]
                if self.home
                else [os.stat(self.path)]
            )
        except OSError:
            return 0, 0
        return sum(part.st_size for part in parts), max(
            (part.st_mtime_ns for part in parts), default=0
        )

    def belongs(self, status: str) -> bool:
        """Whether the file is worth a word. A directory also holds things that are not logs."""
        name = os.path.basename(self.path)
        like_a_log = "prof" in name.replace("profview", "") or name.endswith(".gz")
        return self.named or like_a_log or status not in ("foreign", "empty", "zeroed")


def expand(paths: Iterable[Paths]) -> list[Input]:
    """The files that `paths` stand for. One that does not exist is kept, to be reported."""
    inputs: list[Input] = []
    names = [os.fsdecode(path) for group in paths for path in _as_group(group)]
    if not names:
        raise UsageError("no logs were given")
    for name in map(os.path.expanduser, names):
        matches = [] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))
        for path in matches or [name]:
            inputs += _listing(path) if os.path.isdir(path) else [Input(path, named=True)]
    if not inputs:
        raise NothingReadableError(f"there are no files in {', '.join(names)}")
    return inputs


def _as_group(paths: Paths) -> Iterable[Path]:
    return [paths] if isinstance(paths, str | bytes | os.PathLike) else paths


def _listing(directory: str) -> list[Input]:
    if contents := stored.contents(directory):
        return [Input(path, named, directory) for path, named in contents.logs.items()]
    try:
        names = sorted(name for name in os.listdir(directory) if not name.startswith("."))
    except OSError:
        return [Input(directory, named=True)]
    paths = (os.path.join(directory, name) for name in names)
    return [Input(path, named=False) for path in paths if os.path.isfile(path)]


def parse_nodes(nodes: str | int | Iterable[int]) -> list[int]:
    """The sorted nodes in "0,2-5", or in a collection of numbers."""
    if isinstance(nodes, str):
        chosen = {node for part in nodes.split(",") for node in _parse_range(part, nodes)}
    else:
        chosen = set(map(operator.index, nodes if isinstance(nodes, Iterable) else [nodes]))
    if not chosen or min(chosen) < 0 or max(chosen) >= MOST_NODES:
        raise UsageError(f"choose at least one node, from 0 to {MOST_NODES - 1}")
    return sorted(chosen)


def _parse_range(part: str, whole: str) -> range:
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise UsageError(f"{whole!r} is not a list of nodes; write it as 0,2-5")
    first, last = int(found[1]), int(found[2] or found[1])
    return range(first, max(first, min(last, MOST_NODES - 1)) + 1)
