"""Turns what a user names (files, globs, directories) into the files to read."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from profview.errors import NothingReadableError, UsageError
from profview.inputs import Input
from profview.output.manifest import MANIFEST
from profview.record.hook._profview_hook.starts import later_starts
from profview.record.layout import PAGE, is_recording, recording_of
from profview.storage import layout


def expand(names: Sequence[str]) -> list[Input]:
    """The files that `names` stand for. One that does not exist is kept, to be reported."""
    inputs: list[Input] = []
    if not names:
        raise UsageError("no logs were given")
    for path in _matches(names):
        inputs += _files_in(path) if os.path.isdir(path) else [Input(path, named=True)]
    if not inputs:
        raise NothingReadableError(
            f"there are no files in {', '.join(names)}; subfolders are not read"
        )
    return inputs


def later_start_folders(names: Sequence[str]) -> list[str]:
    """The folders of a job's later starts of Legion, in its recording or in an export of that."""
    folders = [path for path in _matches(names) if os.path.isdir(path)]
    ours = [Path(path) for path in folders if is_recording(path) or layout.contents(path)]
    return [str(start) for folder in ours for start in later_starts(folder)]


def _matches(names: Iterable[str]) -> Iterator[str]:
    for name in map(os.path.expanduser, names):
        matches = [] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))
        yield from matches or [name]


def _is_listed(name: str) -> bool:
    """Hidden files are left out, but for output such as Nextflow's `.command.err`."""
    return not name.startswith(".") or name.endswith((".out", ".err"))


def _files_in(directory: str) -> list[Input]:
    if contents := layout.contents(directory):
        return [Input(path, named, directory) for path, named in contents.logs.items()]
    try:
        names = sorted(name for name in os.listdir(directory) if _is_listed(name))
    except OSError:
        return [Input(directory, named=True)]
    if is_recording(directory):
        names = [name for name in names if name not in (MANIFEST, PAGE)]
    elif (recording := recording_of(Path(directory))) is not None:
        # A process does not know which start it is. The core keeps those of this one.
        names += sorted(f"../{path.name}" for path in recording.glob("variable*.jsonl"))
    paths = (os.path.join(directory, name) for name in names)
    return [Input(path, named=False) for path in paths if os.path.isfile(path)]
