"""`load`: from paths to a `Run`."""

import numbers
import os
from collections.abc import Iterable
from typing import Any

from profview import arguments, units
from profview.api.run import Run
from profview.errors import UsageError
from profview.inputs import Progress
from profview.read.logs import open_run
from profview.read.plan import DetailLevel
from profview.tables import EVENT_TABLES

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths = Path | Iterable[Path]


def load(
    *paths: Paths,
    nodes: str | int | Iterable[int] | None = None,
    start: str | None = None,
    stop: str | None = None,
    start_ns: int | None = None,
    stop_ns: int | None = None,
    steps: str | int | range | None = None,
    threads: int | None = None,
    capacity: int | str | None = None,
    interval: float | str | None = None,
    columns: str | Iterable[str] | None = None,
    timezone: str | None = None,
    align_clocks: bool | None = None,
    call_threshold: str | None = None,
    call_threshold_ns: int | None = None,
    source_root: str | os.PathLike[str] | None = None,
    tables: str | Iterable[str] = (),
    client: Any = None,
    shared_folder: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Run:
    """Read the logs of one run: Legion's, its error output, RMM's, or samples of its memory.

    A damaged, missing or foreign file does not fail the load: see `run.diagnostics`.

    Args:
        paths: Files, globs or directories, or lists of them. Gzip is recognized by content. A
            Parquet folder keeps the options that it was exported with, unless you give others.
        nodes: The nodes to read, as numbers or as "0,2-5". The default is all.
        start: The start of the window on the run's clock, as `--start-trim` takes it: "1.5s".
            Tables keep the items that overlap the window, with their logged times; durations and
            totals count only the part inside.
        stop: The end of the window.
        start_ns: The same as `start` in nanoseconds, as the tables give it.
        stop_ns: The same as `stop`.
        steps: Narrows the window to some steps of the program's loop, which count from 0:
            "10-20" with both ends, "10-", a number or a `range`.
        threads: The default is one for each core.
        capacity: The limit of RMM's memory, as bytes or as "1GiB". With no RMM log, it is that of
            each sampled process.
        interval: The seconds between samples that have no times, or a time such as "500ms".
        columns: The names of the columns of samples that have no header, as their tool calls
            them: a list, or "pid,comm,rss".
        timezone: The zone of the local times in text logs. The default is this machine's.
        align_clocks: Move every time to the nodes' common clock, as `run.clocks` gives it.
        call_threshold: Leave out mapper and runtime calls that are shorter, as in "10us".
        call_threshold_ns: The same in nanoseconds.
        source_root: The folder that the program's files are under, for the `text` of `run.lines`.
            Files beside the logs are found without it.
        tables: Tables to build at once. The event graph is otherwise read when it is first
            needed, which a pipe does not allow: for one, name "critical_path".
        client: A Dask client, or a scheduler's address. Its workers read, link and measure
            each node.
        shared_folder: Where they keep their files. The default is `profview-shared`.
        progress: Called now and then with the bytes read so far and the bytes in all.

    Raises:
        NothingReadableError: No input holds a record.
        MixedRunsError: The inputs are from more than one run.
        TooLargeError: The records do not fit in memory.
        UsageError: An argument makes no sense, or the nodes or the window select nothing.
    """
    places = (str, os.PathLike)
    arguments.check_type(
        "capacity", capacity, (str, numbers.Real), 'bytes, or a size such as "1GiB"'
    )
    arguments.check_type("timezone", timezone, str, 'a name such as "Europe/Paris"')
    arguments.check_type("source_root", source_root, places, "a folder")
    arguments.check_type("shared_folder", shared_folder, places, "a folder")
    if not (progress is None or callable(progress)):
        raise UsageError("progress must be a function of the bytes read and the bytes in all")
    if not (client is None or isinstance(client, str) or hasattr(client, "submit")):
        raise UsageError("client must be a Dask client, or a scheduler's address")
    given_options = {
        "nodes": _nodes(nodes),
        "start_ns": arguments.time("start", start, start_ns, "us"),
        "stop_ns": arguments.time("stop", stop, stop_ns, "us"),
        "steps": _steps(steps),
        "threads": None if threads is None else arguments.integer("threads", threads),
        "capacity": capacity,
        "interval": _seconds(interval),
        "columns": columns
        if columns is None or isinstance(columns, str)
        else arguments.strings("columns", columns),
        "timezone": timezone,
        "align_clocks": arguments.flag("align_clocks", align_clocks),
        "call_threshold_ns": arguments.time(
            "call_threshold", call_threshold, call_threshold_ns, "us"
        ),
        "source_root": source_root,
        "client": client,
        "shared_folder": shared_folder,
    }
    names = arguments.strings("tables", tables)
    level: DetailLevel = "events" if EVENT_TABLES.intersection(names) else "items"
    logs = [name for group in paths for name in _names(group)]
    run = Run(open_run(logs, given_options, level, progress))
    for name in names:
        run.columns(name)
    return run


def _names(given: Any) -> list[str]:
    types = (str, bytes, os.PathLike)
    paths = list(given) if isinstance(given, Iterable) and not isinstance(given, types) else [given]
    for path in paths:
        if not isinstance(path, types):
            raise UsageError(f"logs are named by paths, not by {type(path).__name__}")
    return list(map(os.fsdecode, paths))


def _nodes(given: Any) -> str | list[int] | None:
    if given is None or isinstance(given, str):
        return given
    several = given if isinstance(given, Iterable) else [given]
    return [arguments.integer("a node", node) for node in several]


def _steps(given: Any) -> str | None:
    if given is None or isinstance(given, str):
        return given
    if not isinstance(given, range):
        return str(arguments.integer("steps", given))
    if given.step != 1 or not given:
        raise UsageError("a range of steps must not be empty or skip any")
    return f"{given[0]}-{given[-1]}"


def _seconds(given: Any) -> float | None:
    """An interval: a number of seconds, that number as text, or a time with its unit."""
    if isinstance(given, str):
        return units.parse_time(given, "s") / 1e9
    arguments.check_type("interval", given, numbers.Real, 'seconds, or a time such as "500ms"')
    return None if given is None else float(given)
