"""The single flags that several commands take. `shared_flags` has the groups."""

from pathlib import Path
from typing import Annotated

import typer

from profview._core import VERSION
from profview.cli.quick import DEFAULT_PAGE
from profview.output.files import file_at


def _print_version(asked: bool) -> None:
    if asked:
        print(f"profview {VERSION}")
        raise typer.Exit


Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG...",
        help="One run's files, quoted globs or a directory: Legion's logs, the job's error output, "
        "RMM's log, samples from nvidia-smi, ps, top or free, a recording or a Parquet folder.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON instead.")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace an output that profview made.")]
Top = Annotated[
    int, typer.Option(min=1, max=10**9, metavar="N", help="The rows to show of each table.")
]
Page = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="PAGE",
        parser=lambda given: file_at(given, DEFAULT_PAGE.name),
        help="Also write a page of plots.",
    ),
]
Host = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Where to listen; by default loopback.")
]
Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="N", help="By default 8080, or any if that is taken."),
]
Version = Annotated[
    bool,
    typer.Option(
        "--version", "-V", callback=_print_version, is_eager=True, help="Print the version."
    ),
]
