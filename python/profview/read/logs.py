"""From input files to a run's tables."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from profview import _core, resources
from profview.errors import NothingReadableError, OutputError, UsageError
from profview.inputs import Input, Progress
from profview.read.paths import Paths, expand
from profview.read.request import Choices, Request
from profview.record.fate import fate
from profview.record.layout import SOURCE, is_recording
from profview.source_text import SourceText
from profview.store import layout
from profview.tables import Tables

# Which records to keep: what every figure needs; also what describes single items; also the
# event graph, if there is room for it or in any case.
Depth = Literal["figures", "items", "events if they fit", "events"]
# A run in memory takes about this many times the bytes of its Parquet files.
_GROWTH = 8


def open_run(
    paths: Iterable[Paths], choices: Choices, depth: Depth, progress: Progress | None = None
) -> Tables:
    """Read the run that `paths` name, here or through a cluster."""
    inputs = expand(paths)
    request = settle(choices, inputs)
    if request.client is not None and not all(found.home for found in inputs):
        from profview.store.cluster import convert_on_cluster

        folder = request.shared_folder and Path(request.shared_folder)
        inputs = convert_on_cluster(inputs, request.client, folder, request.columns, progress)
    return read(inputs, request, request.trim_beyond(choices), depth, progress)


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
) -> Tables:
    """Read `inputs` as `request` says. `stored_trim` are its flags that a Parquet folder gave."""
    folders = dict.fromkeys(os.path.dirname(found.path) for found in inputs if not found.home)
    recordings = [Path(os.path.realpath(folder)) for folder in folders if is_recording(folder)]
    # Asked first, since a job that ends during the reading would otherwise seem to have died.
    job = fate(recordings[0]) if recordings else None
    stamps, available = [found.stamp() for found in inputs], resources.available_bytes()
    size = sum(stamp[0] for stamp in stamps)
    home = next((found.home for found in inputs if found.home and _GROWTH * size > available), None)
    events = depth == "events" or (depth == "events if they fit" and not home)
    try:
        logs = _core.read(
            [found.path for found in inputs],
            detail=depth != "figures",
            events=events,
            nodes=request.nodes,
            columns=request.columns,
            threads=resources.threads(request.threads),
            available_bytes=available,
            scratch=home and _scratch(home),
            progress=progress and (lambda done: progress(done, size)),
        )
    except OSError as error:
        raise OutputError(f"cannot make a scratch file for {home}: {error}") from None
    marks = [found.belongs(status) for found, status in zip(inputs, logs.statuses(), strict=True)]
    if not any(marks):
        names = ", ".join(sorted({os.path.dirname(found.path) for found in inputs}))
        early = " yet: the job is still running" if job and job.is_running else ""
        raise NothingReadableError(f"no file in {names} is a log{early}")
    logs.keep(marks)
    profile = logs.link(request.link_options(stored_trim))
    kept = {found: stamp for found, stamp, mark in zip(inputs, stamps, marks, strict=True) if mark}
    beside = dict.fromkeys(Path(found.path).parent for found in kept if not found.home)
    real = [Path(os.path.realpath(folder)) for folder in beside]
    text = SourceText(request.source_root, real, [folder / SOURCE for folder in recordings])
    again = partial(_read_again, kept, request, stored_trim, os.getcwd())
    lacks_events = not events and depth != "events if they fit"
    return Tables(profile, text, again, lacks_events=lacks_events, fate=job)


def _scratch(home: str) -> str:
    """Where to keep records that do not fit: beside their source, since /tmp is often memory."""
    import tempfile

    return home if os.access(home, os.W_OK) else tempfile.gettempdir()


def _read_again(
    stamps: dict[Input, tuple[int, int]],
    request: Request,
    stored_trim: list[str],
    directory: str,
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
    return read(list(stamps), request, stored_trim, "events", None)
