"""Gives each start of Legion in a job a folder of its own.

A job script may run several programs, one after another or side by side, and each names its logs
after its nodes. The nodes of one start must find the same folder without talking to each other. So
each takes the first folder that belongs to its launch, such as one `mpirun`, and that does not yet
have a node of its number.
"""

from __future__ import annotations

import re
from itertools import count
from pathlib import Path

from .files import STATE, content, create, make_folder


def claim_start(recording: Path, launch: str, node: int) -> Path:
    """The folder for the logs of `node`: the recording itself, or `start-2` in it, and so on."""
    claims = make_folder(recording / STATE / "starts")

    def is_ours(number: int) -> bool:
        create(claims / str(number), launch.encode())
        is_same_launch = content(claims / str(number)) == launch.encode()
        return is_same_launch and create(claims / f"{number}.{node}")

    number = next(filter(is_ours, count(1)))
    return recording if number == 1 else make_folder(recording / f"start-{number}")


def start_number(folder: Path) -> int | None:
    """The number in the name of a later start's folder."""
    found = re.fullmatch(r"start-([1-9][0-9]{0,8})", folder.name)
    return int(found[1]) if found else None


def later_starts(recording: Path) -> list[Path]:
    """The folders of the starts after the first, in order."""
    folders = [path for path in recording.glob("start-*") if start_number(path) and path.is_dir()]
    return sorted(folders, key=lambda path: start_number(path) or 0)
