"""Converts a run's logs on Dask workers, into a folder that they share with this process."""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from profview.errors import OutputError, ProfviewError, UsageError
from profview.inputs import Input, Progress
from profview.output import files, folders
from profview.store import layout
from profview.store.convert import as_stored, convert, stored_name

CONNECT_SECONDS = 10
DEFAULT_FOLDER = "profview-shared"


def convert_on_cluster(
    inputs: Sequence[Input],
    client: Any,
    folder: Path | None,
    columns: Sequence[str] | None,
    progress: Progress | None,
) -> list[Input]:
    """Store `inputs` in the shared `folder`, and return them as stored. It skips those done."""
    names = {stored_name(found, columns): found for found in inputs}
    folder = folder or Path(DEFAULT_FOLDER)
    with _connected(client) as connected:
        if layout.contents(str(folder)) is None:
            if folder.exists() and (folder.is_file() or not folders.is_empty(folder)):
                raise OutputError(f"{folder} holds something else; choose another shared folder")
            with folders.writing(folder, layout.CONTENT, layout.FORMAT, force=False) as draft:
                layout.describe(draft, {}, {})
        home = folder.resolve() / layout.LOGS
        with folders.adding(folder, [f"{layout.LOGS}/{name}" for name in names]):
            # An export goes on describing the run that its tables are of.
            if not (folder / layout.TABLES).exists():
                layout.describe(folder, {name: found.named for name, found in names.items()}, {})
            jobs = {home / name: found for name, found in names.items()}
            _run(connected, jobs, columns, progress)
            for name in os.listdir(home):
                if files.draft_of(name) in names:
                    shutil.rmtree(home / name, ignore_errors=True)
    return as_stored(names, folder)


@contextmanager
def _connected(client: Any) -> Iterator[Any]:
    try:
        from distributed import Client
        from distributed.utils import silence_logging_cmgr
    except ImportError:
        raise UsageError("a cluster needs Dask: pip install distributed") from None
    if not isinstance(client, str):
        yield client
        return
    # Dask logs a lost connection with a traceback, and we have our own message.
    with silence_logging_cmgr(logging.CRITICAL + 1):
        try:
            own = Client(client, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach a Dask scheduler at {client}: {error}") from None
        try:
            yield own
        finally:
            with suppress(OSError):
                own.close()  # type: ignore[no-untyped-call]


def _convert(
    path: str, name: str, target: Path, is_visible: bool, columns: Sequence[str] | None
) -> None:
    """The workers' task."""
    from distributed import get_worker

    if not (target.parent.parent / layout.RUN).exists() or os.path.exists(path) != is_visible:
        raise OutputError(f"a worker cannot see {path} or {target.parent}; both must be shared")
    convert(path, name, target, get_worker().state.nthreads, columns=columns)


def _run(
    client: Any, jobs: dict[Path, Input], columns: Sequence[str] | None, progress: Progress | None
) -> None:
    from distributed import KilledWorker, as_completed

    sizes = {target: found.stamp()[0] for target, found in jobs.items()}
    futures = {}
    done, total = 0, sum(sizes.values())
    try:
        with _needing_scheduler(client):
            for target, size in sizes.items():
                name = jobs[target].path
                task = (_convert, os.path.abspath(name), name, target, os.path.exists(name))
                futures[client.submit(*task, columns, pure=False, priority=size)] = target
        for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            try:
                with _needing_scheduler(client):
                    future.result()
            except KilledWorker:
                raise ProfviewError(
                    f"every worker that tried {jobs[futures[future]].path} died; give them more "
                    "memory and run again, which skips the finished logs"
                ) from None
            done += sizes[futures[future]]
            if progress:
                progress(done, total)
    finally:
        if client.status == "running":
            with suppress(OSError):
                client.cancel(list(futures))


@contextmanager
def _needing_scheduler(client: Any) -> Iterator[None]:
    """Turn the loss of the scheduler into our own error. A worker's errors are ours already."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError | CancelledError):
            raise
        raise UsageError(
            "the Dask scheduler is gone, or cancelled the work; start it and run again, which "
            "skips the finished logs"
        ) from None
