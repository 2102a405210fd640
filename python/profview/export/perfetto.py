"""A run as a trace that Perfetto opens."""

from collections.abc import Iterable
from pathlib import Path

from profview.inputs import Progress
from profview.output import files
from profview.read.logs import open_run
from profview.read.paths import Paths
from profview.read.request import Choices
from profview.tables import Tables

is_trace = files.starts_with_marker('{"otherData":{"generator":"profview"')


def write(
    paths: Iterable[Paths],
    choices: Choices,
    target: Path,
    progress: Progress | None,
    *,
    force: bool,
) -> Tables:
    """Write a trace that Perfetto opens."""
    files.check_export(target, "trace", is_trace, force=force)
    tables = open_run(paths, choices, "figures", progress)
    with files.writing(target, "trace", is_trace) as draft:
        tables.profile.write_trace(draft)
    return tables
