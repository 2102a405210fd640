"""`load`: from paths to a `Run`."""

import os
from collections.abc import Iterable
from typing import Any

from profview.inputs import Progress
from profview.read.logs import open_run
from profview.read.paths import Paths
from profview.run import Run
from profview.tables import EVENT_TABLES


def load(
    *paths: Paths,
    nodes: str | int | Iterable[int] | None = None,
    start_ns: int | None = None,
    stop_ns: int | None = None,
    threads: int | None = None,
    capacity: int | str | None = None,
    interval: float | None = None,
    columns: str | Iterable[str] | None = None,
    timezone: str | None = None,
    align_clocks: bool | None = None,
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
            Parquet folder keeps the choices that it was exported with, unless you make others.
        nodes: The nodes to read, as numbers or as "0,2-5". The default is all.
        start_ns: The start of the window, on the logs' clock. Tables keep the items that overlap
            the window, with their logged times; durations and figures count only the part inside.
        stop_ns: The end of the window.
        threads: The default is one for each core.
        capacity: The limit of RMM's memory, as bytes or as "1GiB". With no RMM log, it is that of
            each sampled process.
        interval: The seconds between samples that have no times.
        columns: The names of the columns of samples that have no header, as their tool calls
            them: a list, or "pid,comm,rss".
        timezone: The zone of the local times in text logs. The default is this machine's.
        align_clocks: Move every time to the nodes' common clock, as `run.clocks` gives it.
        call_threshold_ns: Leave out shorter mapper and runtime calls.
        source_root: The folder that the program's files are under, for the `text` of `run.lines`.
            Files beside the logs are found without it.
        tables: Tables to build at once. The event graph is otherwise read when it is first
            needed, which a pipe does not allow: for one, name "critical_path".
        client: A Dask client, or a scheduler's address. Its workers convert the logs to Parquet.
        shared_folder: Where they put it. The default is `profview-shared`.
        progress: Called now and then with the bytes read so far and the bytes in all.

    Raises:
        NothingReadableError: No input holds a record.
        MixedRunsError: The inputs are from more than one run.
        TooLargeError: The records do not fit in memory.
        UsageError: The nodes or the window select nothing.
    """
    choices = {
        "nodes": nodes,
        "start_ns": start_ns,
        "stop_ns": stop_ns,
        "threads": threads,
        "capacity": capacity,
        "interval": interval,
        "columns": columns,
        "timezone": timezone,
        "align_clocks": align_clocks,
        "call_threshold_ns": call_threshold_ns,
        "source_root": source_root,
        "client": client,
        "shared_folder": shared_folder,
    }
    names = [tables] if isinstance(tables, str) else list(tables)
    run = Run(
        open_run(
            paths, choices, "events" if EVENT_TABLES.intersection(names) else "items", progress
        )
    )
    for name in names:
        run.columns(name)
    return run
