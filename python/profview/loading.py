"""`load`: from paths to a `Run`."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from profview import _core, resources, timezones, units
from profview.errors import NothingReadableError, UsageError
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
    capacity: int | str | None = None
    interval: float | None = None
    timezone: str | None = None


class _LinkOptions(NamedTuple):
    start: int | None
    stop: int | None
    capacity: int | None
    interval: int | None
    utc_offset: int


def load(
    *paths: Paths,
    nodes: str | int | Iterable[int] | None = None,
    start_ns: int | None = None,
    stop_ns: int | None = None,
    threads: int | None = None,
    capacity: int | str | None = None,
    interval: float | None = None,
    timezone: str | None = None,
    progress: Progress | None = None,
) -> Run:
    """Read the logs of one run: Legion's, its error output, RMM's, `nvidia-smi`'s or `ps`'s.

    A damaged, missing or foreign file does not fail the load: see `run.diagnostics`.

    Args:
        paths: Files, globs or directories, or lists of them. Gzip is recognized by content.
        nodes: The nodes to read, as numbers or as "0,2-5". The default is all.
        start_ns: The start of the window, on the logs' clock. Tables keep the items that overlap
            the window, with their logged times; durations and figures count only the part inside.
        stop_ns: The end of the window.
        threads: The default is one for each core.
        capacity: The limit of RMM's memory, as bytes or as "1GiB". With no RMM log, it is that of
            each sampled process.
        interval: The seconds between samples that have no times.
        timezone: The zone of the local times in text logs. The default is this machine's.
        progress: Called now and then with the bytes read so far and the bytes in all.

    Raises:
        NothingReadableError: No input holds a record.
        MixedRunsError: The inputs are from more than one run.
        TooLargeError: The records do not fit in memory.
        UsageError: The nodes or the window select nothing.
    """
    request = Request(nodes, start_ns, stop_ns, threads, capacity, interval, timezone)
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
    options, zone = _link_options(request), timezones.parse(request.timezone)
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
    offset = timezones.offset_ns(zone, logs.zero_time())
    return Tables(logs.link(options._replace(utc_offset=offset)))


def _link_options(request: Request) -> _LinkOptions:
    capacity, interval = request.capacity, request.interval
    capacity = units.parse_size(capacity) if isinstance(capacity, str) else capacity
    if capacity is not None and not 0 < capacity < 2**60:
        raise UsageError("the capacity must be above 0 and below 1 EiB")
    if interval is not None and not 1e-6 <= interval <= 1e7:
        raise UsageError("the interval must be a number of seconds above 0")
    nanoseconds = None if interval is None else round(interval * 1e9)
    whole = None if capacity is None else int(capacity)
    return _LinkOptions(_time(request.start_ns), _time(request.stop_ns), whole, nanoseconds, 0)


def _time(nanoseconds: float | None) -> int | None:
    return None if nanoseconds is None else round(max(-(2**61), min(nanoseconds, 2**61)))


def _report(progress: Progress, total: int, done: int) -> None:
    progress(done, total)


def _size(found: Input) -> int:
    try:
        return os.path.getsize(found.path)
    except OSError:
        return 0
