"""The commands' flags and help, in typer."""

from pathlib import Path
from typing import Annotated

import typer

from profview.cli.options import Force, Json, Version, expanded
from profview.commands import report
from profview.commands.common import Source
from profview.commands.gates import Gates


def default(
    source: Source,
    gates: Gates,
    as_json: Json = False,
    archive: Annotated[
        bool, typer.Option("--archive", help="Write a static site that opens offline.")
    ] = False,
    target: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help=f"The page ({report.DEFAULT_PAGE}) or the site ({report.DEFAULT_SITE}).",
        ),
    ] = None,
    force: Force = False,
    version: Version = False,
) -> None:
    """Say what happened in a Legion or Legate run: a summary here, and a page of plots."""
    gates.enforce(report.run(source, as_json=as_json, archive=archive, target=target, force=force))


def run(arguments: list[str]) -> None:
    """Read `arguments`, and run the command that they name."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    settings = {"help_option_names": ["-h", "--help"]}
    app.command(no_args_is_help=True, context_settings=settings)(expanded(default))
    app(arguments, prog_name="profview")
