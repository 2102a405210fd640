"""Reads input files into a run's tables. `open_run` is the entry point."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from profview import _core
from profview.errors import NothingReadableError, OutputError, TooLargeError, UsageError
from profview.inputs import Input, Progress
from profview.read.options import GivenOptions, ReadOptions
from profview.read.paths import expand, later_start_folders
from profview.read.plan import DetailLevel, Plan, is_small, plans
from profview.record.job_status import JobStatus, job_status
from profview.record.layout import SOURCE, recording_of
from profview.source_text import SourceText
from profview.storage import layout
from profview.tables import Tables

if TYPE_CHECKING:
    from profview.dask.workers import Workers


def open_run(
    paths: Sequence[str],
    given_options: GivenOptions,
    level: DetailLevel,
    progress: Progress | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> Tables:
    """Read the run that `paths` name, here or through a cluster.

    `meanwhile` is called while the core links the logs. During the reading it would hold up a
    thread, whose file no other can help with.
    """
    inputs = expand(paths)
    options = resolve_options(given_options, inputs)
    workers = None if options.client is None else _workers(inputs, options)
    if level == "events if small":
        level = "events" if not workers and is_small(inputs) else "metrics"
    tables = read(inputs, options, level, progress, workers, meanwhile)
    later_options = for_later_starts(given_options)
    for folder in later_start_folders(paths):
        with suppress(NothingReadableError):
            tables.later_starts[folder] = open_run([folder], later_options, "metrics")
    return tables


def for_later_starts(given_options: GivenOptions) -> GivenOptions:
    """The options that also apply to a job's later starts of Legion: no nodes and no times."""
    general = ("threads", "capacity", "timezone", "source_root", "call_threshold_ns")
    return {name: value for name, value in given_options.items() if name in general}


def _workers(inputs: Sequence[Input], options: ReadOptions) -> "Workers | None":
    """The cluster's workers, unless they have no folder to write their working files in."""
    from profview.dask.workers import Workers

    folder = options.shared_folder
    if not folder and inputs and all(found.parquet_folder for found in inputs):
        folder = inputs[0].parquet_folder
        if not os.access(str(folder), os.W_OK):
            return None
    workers = Workers(options.client)
    workers.work_in(Path(folder or "profview-shared"))
    return workers


def resolve_options(given_options: GivenOptions, inputs: Sequence[Input]) -> ReadOptions:
    """Check the user's options, and fill the others from a Parquet folder in `inputs`."""
    options = ReadOptions.of(given_options)
    if options.columns and inputs and all(found.parquet_folder for found in inputs):
        raise UsageError("stored logs are already read; export the text again with --columns")
    for parquet_folder in dict.fromkeys(found.parquet_folder for found in inputs):
        if contents := parquet_folder and layout.contents(parquet_folder):
            options = options.with_stored_defaults(contents.options)
    if options.timezone is not None:
        _core.TimeZone(options.timezone)  # A wrong name fails before any file is read.
    # A job that ended during the reading would seem to have died, so it is asked now.
    return options._replace(stored_trim=options.stored_trim_flags(given_options), job=_job(inputs))


def read(
    inputs: Sequence[Input],
    options: ReadOptions,
    level: DetailLevel,
    progress: Progress | None,
    workers: "Workers | None" = None,
    meanwhile: Callable[[], object] | None = None,
) -> Tables:
    """Try the plans from the fastest on, until one fits in memory."""
    *faster, leanest = plans(inputs, options, level, workers)
    for plan in faster:
        with suppress(TooLargeError):
            return _read_with(plan, inputs, options, level, progress, meanwhile)
    return _read_with(leanest, inputs, options, level, progress, meanwhile)


def _read_with(
    plan: Plan,
    inputs: Sequence[Input],
    options: ReadOptions,
    level: DetailLevel,
    progress: Progress | None,
    meanwhile: Callable[[], object] | None,
) -> Tables:
    job = options.job
    file_stamps = [found.file_stamp() for found in inputs]
    size, workers = sum(file_stamp[0] for file_stamp in file_stamps), plan.submit
    paths = [found.path for found in inputs]
    try:
        logs = _core.read(paths, plan, progress and (lambda done: progress(done, size)))
    except OSError as error:
        raise OutputError(f"cannot make a scratch file in {plan.scratch}: {error}") from None
    # A recording says itself how its job ended, so its plain output needs no mention.
    are_relevant = [
        found.is_relevant(status) or (is_output and not (job and _is_recorded(found)))
        for found, status, is_output in zip(
            inputs, logs.statuses(), logs.unused_outputs(), strict=True
        )
    ]
    if not any(are_relevant) and job and job.exit_code:
        are_relevant[0] = True
    elif not any(are_relevant):
        names = ", ".join(sorted({os.path.dirname(found.path) for found in inputs}))
        early = " yet: the job is still running" if job and job.is_running else ""
        hint = early if job else "; subfolders are not read"
        raise NothingReadableError(f"no file in {names} is a log{hint}")
    logs.keep(are_relevant)
    kept = dict(compress(zip(inputs, file_stamps, strict=True), are_relevant))
    copies = [folder / SOURCE for folder in _directories(inputs) if recording_of(folder)]
    text = SourceText(options.source_root, _directories(kept), copies)
    profile = logs.link(options.link_options(_given_folders(inputs)), text.edits, meanwhile)
    if workers:
        workers.are_needed = False
    again = partial(_read_again, kept, options, os.getcwd(), workers)
    lacks_events = not plan.events and level != "events if they fit"
    return Tables(profile, text, again, lacks_events=lacks_events, job=job)


def _job(inputs: Sequence[Input]) -> JobStatus | None:
    """The status of the job, if the inputs are of its recording or of an export of that."""
    for folder in _directories(inputs):
        if recording := recording_of(folder):
            return job_status(recording, folder)
    stored = filter(None, dict.fromkeys(found.parquet_folder for found in inputs))
    jobs = (contents.job for folder in stored if (contents := layout.contents(folder)))
    return next(map(JobStatus.of, filter(None, jobs)), None)


def _given_folders(inputs: Sequence[Input]) -> list[str]:
    """Those that are not a recording's or an export's, whose subfolders are profview's own."""
    listed = (found for found in inputs if not (found.named or found.parquet_folder))
    folders = dict.fromkeys(os.path.dirname(found.path) for found in listed)
    return [folder for folder in folders if not recording_of(Path(os.path.realpath(folder)))]


def _is_recorded(found: Input) -> bool:
    return bool(found.parquet_folder) or any(map(recording_of, _directories([found])))


def _directories(inputs: Iterable[Input]) -> list[Path]:
    folders = dict.fromkeys(found.directory for found in inputs)
    return [Path(os.path.realpath(folder)) for folder in folders if folder is not None]


def _read_again(
    file_stamps: dict[Input, tuple[int, int]],
    options: ReadOptions,
    directory: str,
    workers: "Workers | None",
    window: tuple[int, int] | None,
) -> Tables:
    """Read the same files with their event graph, or only a `window` of time, if unchanged."""
    if directory != os.getcwd():
        file_stamps = {
            found._replace(path=os.path.join(directory, found.path)): file_stamp
            for found, file_stamp in file_stamps.items()
        }
    for found, file_stamp in file_stamps.items():
        is_pipe = os.path.exists(found.path) and not (
            found.parquet_folder or os.path.isfile(found.path)
        )
        if is_pipe or found.file_stamp() != file_stamp:
            loss = (
                "a part of it cannot be read now; pass start and stop to `load` instead"
                if window
                else 'its event graph cannot be read now; load it with tables=["critical_path"]'
            )
            raise UsageError(f"{found.path} is a pipe or has changed, so {loss}")
    if window:
        options = options._replace(start_ns=window[0], stop_ns=window[1])
    return read(list(file_stamps), options, "events", None, workers)
