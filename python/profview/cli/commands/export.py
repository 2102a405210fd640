"""`profview export`: a run's data for other tools."""

from pathlib import Path
from typing import Annotated

import typer

from profview.cli import printing
from profview.cli.gates import Gates
from profview.cli.options import Force
from profview.cli.run_input import RunInput
from profview.errors import UsageError
from profview.export import duckdb, parquet, perfetto
from profview.output.files import file_at

# Each format's writer, and where it writes unless told.
FORMATS = {
    "parquet": (parquet.write, "profview-parquet"),
    "perfetto": (perfetto.write, "profview-trace.json"),
    "duckdb": (duckdb.write, "profview.duckdb"),
}


def command(
    run_input: RunInput,
    gates: Gates,
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="parquet, perfetto or duckdb.")
    ] = "parquet",
    target: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="The folder or file. A trace is JSON unless its name ends in .pftrace.",
        ),
    ] = None,
    force: Force = False,
) -> None:
    """The run's data for other tools: Parquet, a Perfetto trace or DuckDB."""
    if to not in FORMATS:
        raise UsageError(f"cannot export to {to!r}; choose from {', '.join(FORMATS)}")
    write, default = FORMATS[to]
    given = default if target is None else target
    path = Path(given) if to == "parquet" or target is None else file_at(given, default)
    with printing.progress_bar() as progress:
        tables = write([run_input.logs], run_input.given_options, path, progress, force=force)
    run_input.check_messages(tables)
    printing.print_diagnostics(tables)
    printing.announce(path)
    gates.enforce(tables)
