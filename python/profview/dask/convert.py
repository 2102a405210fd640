"""Converts a run's logs to Parquet on Dask workers, for an export.

Each log is one task, which writes a draft and renames it when it is whole. So a worker may die at
any moment, and an export that is run again skips the logs that are done.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from profview.dask.workers import Workers
from profview.errors import OutputError
from profview.inputs import Input, Progress
from profview.output import drafts, folders
from profview.storage import layout
from profview.storage.convert import as_stored, convert, stored_name


def convert_on_cluster(
    inputs: Sequence[Input],
    workers: Workers,
    folder: Path,
    columns: Sequence[str] | None,
    progress: Progress | None,
) -> list[Input]:
    """Store `inputs` in the shared `folder`, and return them as stored. It skips those done."""
    names = {stored_name(found, columns): found for found in inputs}
    if layout.contents(str(folder)) is None:
        if folder.exists() and (folder.is_file() or not folders.is_empty(folder)):
            raise OutputError(f"{folder} holds something else; move it, or pass --shared-folder")
        with folders.writing(folder, layout.CONTENT, layout.FORMAT, force=False) as draft:
            layout.describe(draft, {}, {})
    parquet_folder = folder.resolve() / layout.LOGS
    with folders.adding(folder, [f"{layout.LOGS}/{name}" for name in names]):
        # An export goes on describing the run that its tables are of.
        if not (folder / layout.TABLES).exists():
            layout.describe(folder, {name: found.named for name, found in names.items()}, {})
        jobs = {parquet_folder / name: found for name, found in names.items()}
        # The workers' drafts lie in a folder of this process, which outlives any that is killed.
        with drafts.beside(parquet_folder) as (_, scratch):
            scratch.mkdir()
            _run(workers, jobs, scratch, columns, progress)
    return as_stored(names, folder)


def _convert(
    path: str,
    name: str,
    target: Path,
    is_visible: bool,
    scratch: Path,
    columns: Sequence[str] | None,
) -> None:
    """The workers' task."""
    from distributed import get_worker

    if not (target.parent.parent / layout.RUN).exists() or os.path.exists(path) != is_visible:
        raise OutputError(f"a worker cannot see {path} or {target.parent}; both must be shared")
    convert(path, name, target, get_worker().state.nthreads, columns=columns, scratch=scratch)


def _run(
    workers: Workers,
    jobs: dict[Path, Input],
    scratch: Path,
    columns: Sequence[str] | None,
    progress: Progress | None,
) -> None:
    from distributed import as_completed

    sizes = {target: found.file_stamp()[0] for target, found in jobs.items()}
    client, futures = workers.client, {}
    done, total = 0, sum(sizes.values())
    try:
        with workers.as_output_error("the logs"):
            for target, size in sizes.items():
                name = jobs[target].path
                task = (_convert, os.path.abspath(name), name, target, os.path.exists(name))
                futures[client.submit(*task, scratch, columns, pure=False, priority=size)] = target
        for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            with workers.as_output_error(jobs[futures[future]].path):
                future.result()
            done += sizes[futures[future]]
            if progress:
                progress(done, total)
    finally:
        workers.cancel(list(futures))
