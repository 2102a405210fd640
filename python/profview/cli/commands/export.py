"""`profview export`: a run's data for other tools."""

from pathlib import Path
from typing import Annotated

import typer

from profview.cli import printing
from profview.cli.base import new_app
from profview.cli.options import Force, Logs
from profview.cli.shared_flags import Report, SharedFlags
from profview.errors import UsageError
from profview.export import Export, duckdb, parquet, perfetto
from profview.output.files import file_at

# Each format's writer, and where it writes unless told.
FORMATS = {
    "parquet": (parquet.write, "profview-parquet"),
    "perfetto": (perfetto.write, "profview-trace.pftrace"),
    "duckdb": (duckdb.write, "profview.duckdb"),
}


app = new_app()


@app.command(cls=Report)
def command(
    context: typer.Context,
    logs: Logs,
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="parquet, perfetto or duckdb.")
    ] = "parquet",
    target: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="The folder or file. A trace whose name does not end in .pftrace is JSON.",
        ),
    ] = None,
    force: Force = False,
) -> None:
    """The run's data as Parquet, a Perfetto trace or DuckDB."""
    flags: SharedFlags = context.obj
    if to not in FORMATS:
        raise UsageError(f"cannot export to {to!r}; choose from {', '.join(FORMATS)}")
    write, default = FORMATS[to]
    given = default if target is None else target
    path = Path(given) if to == "parquet" or target is None else file_at(given, default)
    with printing.progress_bar() as progress:
        tables = write(Export(logs, flags.options, path, force, progress))
    flags.run_input(logs).check_messages(tables)
    printing.print_diagnostics(tables)
    printing.announce(path)
    flags.gates.enforce(tables)
