"""A run as a Parquet folder."""

import os
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from profview import resources
from profview._core import TimeZone
from profview.errors import NothingReadableError
from profview.export import Export
from profview.inputs import Input, Progress
from profview.output import folders
from profview.read.logs import for_later_starts, read, resolve_options
from profview.read.options import ReadOptions
from profview.read.paths import expand, later_start_folders
from profview.storage import layout
from profview.storage.convert import as_stored, convert, stored_name
from profview.tables import Tables

if TYPE_CHECKING:
    from profview.dask.workers import Workers


def write(export: Export) -> Tables:
    """Write the run, and each later start of a recorded job into a folder inside that."""
    tables = _write_start(export)
    later = {os.path.basename(folder): folder for folder in later_start_folders(export.logs)}
    if later:
        options = for_later_starts(export.given_options)
        with folders.adding(export.target, list(later)):
            for name, folder in later.items():
                start = Export([folder], options, export.target / name, False, export.progress)
                with suppress(NothingReadableError):
                    tables.later_starts[str(start.target)] = _write_start(start)
    return tables


def _write_start(export: Export) -> Tables:
    """Write each log's own tables, one log at a time, and then the linked ones."""
    inputs = expand(export.logs)
    options = resolve_options(export.given_options, inputs)
    names = {stored_name(found, options.columns): found for found in inputs}
    if options.client is not None:
        return _through_cluster(export, names, options)
    with folders.writing(export.target, layout.CONTENT, layout.FORMAT, force=export.force) as draft:
        _convert_here(names, draft / layout.LOGS, options, export.progress)
        return _link(names, draft, options, as_stored(names, draft), None)


def _through_cluster(export: Export, names: dict[str, Input], options: ReadOptions) -> Tables:
    """Convert in `TARGET.converting` or the shared folder, from which a failed export goes on."""
    from profview.dask.convert import convert_on_cluster
    from profview.dask.workers import Workers

    target, progress = export.target, export.progress
    if options.shared_folder and Path(options.shared_folder).resolve() == target.resolve():
        options = options._replace(shared_folder=None)
    known = layout.contents(str(target))
    # The same export again loses nothing.
    force = export.force or bool(
        known
        and {os.path.basename(path) for path in known.logs} == names.keys()
        and known.options == {"timezone": known.options.get("timezone")} | options.to_store()
    )
    folders.check_folder(target, layout.CONTENT, force=force)
    shared = Path(options.shared_folder or f"{os.path.realpath(target)}.converting")
    if known and not shared.exists():
        with folders.writing(shared, layout.CONTENT, layout.FORMAT, force=False) as draft:
            layout.describe(draft, {}, {})
            _share(names, target, draft)
    workers = Workers(options.client)
    logs = convert_on_cluster(list(names.values()), workers, shared, options.columns, progress)
    workers.work_in(shared if options.shared_folder else shared.parent)
    with folders.writing(target, layout.CONTENT, layout.FORMAT, force=force) as draft:
        _share(names, shared, draft)
        tables = _link(names, draft, options, logs, workers)
    if not options.shared_folder:
        folders.remove(shared)
    return tables


def _share(names: Iterable[str], source: Path, target: Path) -> None:
    """Link or copy into `target` those of the stored logs `names` that `source` has."""
    for name in names:
        if (log := source / layout.LOGS / name).is_dir():
            shutil.copytree(log, target / layout.LOGS / name, copy_function=folders.link_or_copy)


def _convert_here(
    names: dict[str, Input], folder: Path, options: ReadOptions, progress: Progress | None
) -> None:
    threads = resources.threads(options.threads)
    sizes = {name: found.file_stamp()[0] for name, found in names.items()}
    order: Sequence[str] = sorted(names, key=sizes.__getitem__, reverse=True)
    pool, done, total = ThreadPoolExecutor(threads), 0, sum(sizes.values())
    ended = Event()

    def tick(*_: int) -> None:
        # Only the main thread hears Ctrl-C, and it waits for the others to clean up.
        if ended.is_set():
            raise CancelledError

    task = partial(convert, sharers=threads, tick=tick, columns=options.columns)
    try:
        jobs = [
            pool.submit(task, names[name].path, names[name].path, folder / name) for name in order
        ]
        for name, job in zip(order, jobs, strict=True):
            job.result()
            done += sizes[name]
            if progress:
                progress(done, total)
    finally:
        ended.set()
        pool.shutdown(cancel_futures=True)


def _link(
    names: dict[str, Input],
    folder: Path,
    options: ReadOptions,
    logs: list[Input],
    workers: "Workers | None",
) -> Tables:
    tables = read(logs, options, "items", None, workers)
    # The folder may be opened in another time zone.
    zero = next(filter(None, tables["nodes"].column("zero_time_ns")), None)
    stored_options = {"timezone": TimeZone(None).offset_name(zero)} | options.to_store()
    named = {name: found.named for name, found in names.items()}
    layout.describe(folder, named, stored_options, tables.job and tables.job._asdict())
    (folder / layout.TABLES).mkdir()
    tables.with_outline().write_tables(folder / layout.TABLES)
    return tables
