"""From input files to a run's tables."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from profview import _core
from profview.errors import NothingReadableError, OutputError, TooLargeError, UsageError
from profview.inputs import Input, Progress
from profview.read.options import Choices, Request
from profview.read.paths import Paths, expand, later_start_folders
from profview.read.plan import Depth, Plan, plans
from profview.record.job_status import job_status
from profview.record.layout import SOURCE, recording_of
from profview.source_text import SourceText
from profview.storage import layout
from profview.tables import Tables

if TYPE_CHECKING:
    from profview.dask.workers import Workers


def open_run(
    paths: Iterable[Paths], choices: Choices, depth: Depth, progress: Progress | None = None
) -> Tables:
    """Read the run that `paths` name, here or through a cluster."""
    paths = list(paths)
    inputs = expand(paths)
    request = settle(choices, inputs)
    workers = None
    if request.client is not None:
        inputs, workers = _on_cluster(inputs, request, progress)
    trim = request.trim_beyond(choices)
    tables = read(inputs, request, trim, depth, None if workers else progress, workers)
    for folder in later_start_folders(paths):
        with suppress(NothingReadableError):
            tables.later_starts[folder] = open_run([folder], for_every_start(choices), "figures")
    return tables


def for_every_start(choices: Choices) -> Choices:
    """Those of `choices` that hold for a job's later starts. Nodes and times are the first's."""
    general = ("threads", "capacity", "timezone", "source_root", "call_threshold_ns")
    return {name: value for name, value in choices.items() if name in general}


def _on_cluster(
    inputs: list[Input], request: Request, progress: Progress | None
) -> "tuple[list[Input], Workers | None]":
    """`inputs` as the workers read them, and those. They need a folder to write in."""
    from profview.dask.cluster import DEFAULT_FOLDER, convert_on_cluster
    from profview.dask.workers import Workers

    homes = [found.home for found in inputs if found.home]
    is_stored = bool(homes) and len(homes) == len(inputs)
    folder = Path(request.shared_folder or (homes[0] if is_stored else DEFAULT_FOLDER))
    if is_stored and not os.access(folder, os.W_OK):
        return inputs, None
    workers = Workers(request.client)
    if not is_stored:
        inputs = convert_on_cluster(inputs, workers, folder, request.columns, progress)
    workers.work_in(folder)
    return inputs, workers


def settle(choices: Choices, inputs: Sequence[Input]) -> Request:
    """The request of `choices`, and where they make none, of a Parquet folder in `inputs`."""
    request = Request.of(choices)
    if request.columns and inputs and all(found.home for found in inputs):
        raise UsageError("stored logs are already read; export the text again with --columns")
    for home in dict.fromkeys(found.home for found in inputs):
        if contents := home and layout.contents(home):
            request = request.over(contents.options)
    if request.timezone is not None:
        _core.TimeZone(request.timezone)  # A wrong name fails before any file is read.
    return request


def read(
    inputs: Sequence[Input],
    request: Request,
    stored_trim: list[str],
    depth: Depth,
    progress: Progress | None,
    workers: "Workers | None" = None,
) -> Tables:
    """Read `inputs` as `request` says. `stored_trim` are its flags that a Parquet folder gave."""
    *faster, leanest = plans(inputs, request, depth, workers)
    for how in faster:
        with suppress(TooLargeError):
            return _read_by(how, inputs, request, stored_trim, depth, progress)
    return _read_by(leanest, inputs, request, stored_trim, depth, progress)


def _read_by(
    how: Plan,
    inputs: Sequence[Input],
    request: Request,
    stored_trim: list[str],
    depth: Depth,
    progress: Progress | None,
) -> Tables:
    recordings = [*filter(None, map(recording_of, _directories(inputs)))]
    # Asked first, since a job that ends during the reading would otherwise seem to have died.
    job = job_status(recordings[0]) if recordings else None
    stamps = [found.stamp() for found in inputs]
    size, workers = sum(stamp[0] for stamp in stamps), how.submit
    # A worker has its own directory.
    paths = [os.path.abspath(found.path) if workers else found.path for found in inputs]
    try:
        logs = _core.read(paths, how, progress and (lambda done: progress(done, size)))
    except OSError as error:
        raise OutputError(f"cannot make a scratch file in {how.scratch}: {error}") from None
    marks = [found.belongs(status) for found, status in zip(inputs, logs.statuses(), strict=True)]
    if not any(marks):
        names = ", ".join(sorted({os.path.dirname(found.path) for found in inputs}))
        early = " yet: the job is still running" if job and job.is_running else ""
        raise NothingReadableError(f"no file in {names} is a log{early}")
    logs.keep(marks)
    profile = logs.link(request.link_options(stored_trim))
    if workers:
        workers.are_needed = False
    kept = {found: stamp for found, stamp, mark in zip(inputs, stamps, marks, strict=True) if mark}
    copies = [folder / SOURCE for folder in _directories(inputs) if recording_of(folder)]
    text = SourceText(request.source_root, _directories(kept), copies)
    again = partial(_read_again, kept, request, stored_trim, os.getcwd(), workers)
    lacks_events = not how.events and depth != "events if they fit"
    return Tables(profile, text, again, lacks_events=lacks_events, job=job)


def _directories(inputs: Iterable[Input]) -> list[Path]:
    folders = dict.fromkeys(found.directory for found in inputs)
    return [Path(os.path.realpath(folder)) for folder in folders if folder is not None]


def _read_again(
    stamps: dict[Input, tuple[int, int]],
    request: Request,
    stored_trim: list[str],
    directory: str,
    workers: "Workers | None",
    window: tuple[int, int] | None,
) -> Tables:
    if directory != os.getcwd():
        stamps = {
            found._replace(path=os.path.join(directory, found.path)): stamp
            for found, stamp in stamps.items()
        }
    for found, stamp in stamps.items():
        is_pipe = os.path.exists(found.path) and not (found.home or os.path.isfile(found.path))
        if is_pipe or found.stamp() != stamp:
            loss = (
                "a part of it cannot be read now; pass start and stop to `load` instead"
                if window
                else 'its event graph cannot be read now; load it with tables=["critical_path"]'
            )
            raise UsageError(f"{found.path} is a pipe or has changed, so {loss}")
    if window:
        request = request._replace(start_ns=window[0], stop_ns=window[1])
    return read(list(stamps), request, stored_trim, "events", None, workers)
