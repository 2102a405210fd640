"""`load`: from paths to a `Run`."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from profview import _core, resources
from profview.errors import NothingReadableError
from profview.inputs import Input, Paths, expand, parse_nodes
from profview.run import Run
from profview.tables import Tables

Progress = Callable[[int, int], object]


class Request(NamedTuple):
    """How to read a run. `load` explains each field."""

    nodes: str | int | Iterable[int] | None = None
    start_ns: int | None = None
    stop_ns: int | None = None
    threads: int | None = None


def load(
    *paths: Paths,
    nodes: str | int | Iterable[int] | None = None,
    start_ns: int | None = None,
    stop_ns: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """Read the logs of one run.

    A damaged, missing or foreign file does not fail the load: see `run.diagnostics`.

    Args:
        paths: Files, globs or directories, or lists of them. Gzip is recognized by content.
        nodes: The nodes to read, as numbers or as "0,2-5". The default is all.
        start_ns: The start of the window, on the logs' clock. Tables keep the items that overlap
            the window, with their logged times; durations and figures count only the part inside.
        stop_ns: The end of the window.
        threads: The default is one for each core.
        progress: Called now and then with the bytes read so far and the bytes in all.

    Raises:
        NothingReadableError: No input holds a record.
        MixedRunsError: The inputs are from more than one run.
        TooLargeError: The records do not fit in memory.
        UsageError: The nodes or the window select nothing.
    """
    request = Request(nodes, start_ns, stop_ns, threads)
    return Run(open_run(paths, request, progress, detail=True, events=False))


def open_run(
    paths: Iterable[Paths],
    request: Request,
    progress: Progress | None,
    *,
    detail: bool,
    events: bool,
) -> Tables:
    """Read a run, with or without the records that describe single items and the event graph."""
    inputs = expand(paths)
    logs = _core.read(
        [found.path for found in inputs],
        detail=detail,
        events=events,
        nodes=None if request.nodes is None else parse_nodes(request.nodes),
        threads=resources.threads(request.threads),
        available_bytes=resources.available_bytes(),
        progress=progress and partial(_report, progress, sum(map(_size, inputs))),
    )
    marks = [found.belongs(status) for found, status in zip(inputs, logs.statuses(), strict=True)]
    if not any(marks):
        folders = sorted({os.path.dirname(found.path) for found in inputs})
        raise NothingReadableError(f"no file in {', '.join(folders)} is a log")
    logs.keep(marks)
    return Tables(logs.link(start_ns=_time(request.start_ns), stop_ns=_time(request.stop_ns)))


def _time(nanoseconds: float | None) -> int | None:
    return None if nanoseconds is None else round(max(-(2**61), min(nanoseconds, 2**61)))


def _report(progress: Progress, total: int, done: int) -> None:
    progress(done, total)


def _size(found: Input) -> int:
    try:
        return os.path.getsize(found.path)
    except OSError:
        return 0
