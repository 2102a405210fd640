"""A run's linked tables as a DuckDB database."""

import os
from pathlib import Path
from typing import Any

from profview._core import VERSION
from profview.errors import OutputError, UsageError
from profview.export import Export
from profview.output import drafts, files
from profview.read.logs import open_run
from profview.tables import EVENT_TABLES, TABLE_KINDS, Tables

FORMAT = 1


def write(export: Export) -> Tables:
    """Write the linked tables as a database."""
    module, target = _duckdb(), export.target
    os.path.realpath(target).encode()  # DuckDB fails obscurely on a path that is not UTF-8.
    files.check_export(target, "database", _is_database, force=export.force)
    tables = open_run(export.logs, export.given_options, "items", export.progress)
    with (
        files.writing(target, "database", _is_database) as draft,
        drafts.beside(target) as (_, scratch),
    ):
        scratch.mkdir(mode=0o700)
        tables.with_outline().write_tables(scratch)
        try:
            with module.connect(Path(scratch, "run.duckdb"), config=_OFFLINE) as database:
                database.execute(
                    "CREATE TABLE profview AS SELECT ? AS version, ? AS format",
                    [VERSION, FORMAT],
                )
                for path in sorted(scratch.glob("*.parquet")):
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
        raise UsageError("this export needs DuckDB: pip install duckdb") from None
    return duckdb


def _is_database(path: Path) -> bool:
    """Whether it is a database of ours, to which nobody has added a table."""
    module = _duckdb()
    if not files.has_marker(path, "DUCK"):
        return False
    try:
        with module.connect(path.resolve(), read_only=True, config=_OFFLINE) as database:
            rows = database.sql("SELECT table_name FROM information_schema.tables").fetchall()
    except module.Error:
        return False
    return {name for (name,) in rows} - (TABLE_KINDS.keys() - EVENT_TABLES) == {"profview"}
