"""A run as files for other tools."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from profview import output, resources, stored, timezones
from profview._core import VERSION
from profview.convert import as_stored, convert, stored_name
from profview.errors import OutputError, UsageError
from profview.inputs import Input, Paths, expand
from profview.reading import Progress, open_run, read, settle
from profview.request import Request
from profview.tables import Tables

DUCKDB_FORMAT = 1
is_trace = output.starts_with_marker('{"otherData":{"generator":"profview"')


def parquet(
    paths: Iterable[Paths],
    request: Request,
    target: Path,
    progress: Progress | None,
    *,
    force: bool,
) -> Tables:
    """Write each log's own tables, one log at a time, and then the linked ones."""
    inputs = expand(paths)
    request, names = settle(request, inputs), {stored_name(found): found for found in inputs}
    if request.client is not None:
        return _through_cluster(names, request, target, progress, force=force)
    with output.folder(target, stored.CONTENT, stored.FORMAT, force=force) as draft:
        _convert_here(names, draft / stored.LOGS, request, progress)
        return _link(names, draft, request)


def _through_cluster(
    names: dict[str, Input],
    request: Request,
    target: Path,
    progress: Progress | None,
    *,
    force: bool,
) -> Tables:
    """Convert into a folder that outlives a failure, and only then replace `target`."""
    from profview.cluster import convert_on_cluster

    known = stored.contents(str(target))
    # The same export again loses nothing.
    force = force or bool(
        known
        and {os.path.basename(path) for path in known.logs} == names.keys()
        and known.options == {"timezone": known.options.get("timezone")} | request.lasting()
    )
    output.check_folder(target, stored.CONTENT, force=force)
    shared = Path(request.shared_folder or f"{os.path.realpath(target)}.converting")
    if known and not shared.exists():
        with output.folder(shared, stored.CONTENT, stored.FORMAT, force=False) as draft:
            stored.describe(draft, {}, {})
            _share(names, target, draft)
    convert_on_cluster(list(names.values()), request.client, shared, progress)
    with output.folder(target, stored.CONTENT, stored.FORMAT, force=force) as draft:
        _share(names, shared, draft)
        tables = _link(names, draft, request)
    if not request.shared_folder:
        output.remove(shared)
    return tables


def _share(names: Iterable[str], source: Path, target: Path) -> None:
    """Give the folder `target` those of the stored logs that `source` has."""
    for name in names:
        if (log := source / stored.LOGS / name).is_dir():
            shutil.copytree(log, target / stored.LOGS / name, copy_function=output.link_or_copy)


def _convert_here(
    names: dict[str, Input], folder: Path, request: Request, progress: Progress | None
) -> None:
    threads = resources.threads(request.threads)
    sizes = {name: found.stamp()[0] for name, found in names.items()}
    order: Sequence[str] = sorted(names, key=sizes.__getitem__, reverse=True)
    pool, done, total = ThreadPoolExecutor(threads), 0, sum(sizes.values())
    try:
        jobs = [
            pool.submit(convert, names[name].path, names[name].path, folder / name, threads)
            for name in order
        ]
        for name, job in zip(order, jobs, strict=True):
            job.result()
            done += sizes[name]
            if progress:
                progress(done, total)
    finally:
        pool.shutdown(cancel_futures=True)


def _link(names: dict[str, Input], folder: Path, request: Request) -> Tables:
    logs = as_stored(names, folder)
    tables = read(logs, request, "items", None)
    # The folder may be opened in another time zone.
    zero = next(filter(None, tables["nodes"].column("zero_time_ns")), None)
    options = {"timezone": timezones.local_name(zero)} | request.lasting()
    stored.describe(folder, {name: found.named for name, found in names.items()}, options)
    (folder / stored.TABLES).mkdir()
    tables.profile.write_tables(folder / stored.TABLES)
    return tables


def perfetto(
    paths: Iterable[Paths],
    request: Request,
    target: Path,
    progress: Progress | None,
    *,
    force: bool,
) -> Tables:
    """Write a trace that Perfetto opens."""
    _check(target, "trace", is_trace, force=force)
    tables = open_run(paths, request, "figures", progress)
    with output.file(target, "trace", is_trace) as draft:
        tables.profile.write_trace(draft)
    return tables


def duckdb(
    paths: Iterable[Paths],
    request: Request,
    target: Path,
    progress: Progress | None,
    *,
    force: bool,
) -> Tables:
    """Write the linked tables as a database."""
    module = _duckdb()
    os.path.realpath(target).encode()  # DuckDB fails obscurely on a path that is not UTF-8.
    _check(target, "database", _is_database, force=force)
    tables = open_run(paths, request, "items", progress)
    with (
        output.file(target, "database", _is_database) as draft,
        tempfile.TemporaryDirectory(dir=draft.parent, prefix=".profview-") as scratch,
    ):
        tables.profile.write_tables(Path(scratch))
        try:
            with module.connect(Path(scratch, "run.duckdb"), config=_OFFLINE) as database:
                database.execute(
                    "CREATE TABLE profview AS SELECT ? AS version, ? AS format",
                    [VERSION, DUCKDB_FORMAT],
                )
                for path in sorted(Path(scratch).glob("*.parquet")):
                    database.execute(
                        f'CREATE TABLE "{path.stem}" AS '
                        "FROM read_parquet(?, hive_partitioning = false)",
                        [_literal(path)],
                    )
        except module.Error as error:
            raise OutputError(f"cannot write {target}: {error}") from None
        Path(scratch, "run.duckdb").rename(draft)
    return tables


_OFFLINE = {"autoinstall_known_extensions": False}


def _literal(path: Path) -> str:
    """`path` for DuckDB, which reads any as a pattern."""
    return "".join(f"[{letter}]" if letter in "[*?" else letter for letter in str(path))


def _duckdb() -> Any:
    try:
        import duckdb
    except ImportError:
        raise UsageError("this export needs DuckDB: pip install 'profview[duckdb]'") from None
    return duckdb


def _is_database(path: Path) -> bool:
    """Whether it is a database of ours, to which nobody has added a table."""
    from profview._core import tables

    module = _duckdb()
    if not output.starts_with_marker("DUCK")(path):
        return False
    try:
        with module.connect(path.resolve(), read_only=True, config=_OFFLINE) as database:
            names = {
                name
                for (name,) in database.sql(
                    "SELECT table_name FROM information_schema.tables"
                ).fetchall()
            }
    except module.Error:
        return False
    return names - dict(tables()).keys() == {"profview"}


def _check(target: Path, what: str, is_ours: Callable[[Path], bool], *, force: bool) -> None:
    output.check_file(target, what, is_ours)
    if target.exists() and not force:
        raise OutputError(f"{target} already holds a {what}; pass -f to replace it")
