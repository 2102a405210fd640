"""The commands' flags and help, in typer."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from profview import units
from profview.cli.options import Force, Json, Top, Version, expanded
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


def memory(
    source: Source,
    gates: Gates,
    by: Annotated[
        str,
        typer.Option(
            metavar="WHAT",
            help="Group by source, created, task, region, field, size, stream or thread.",
        ),
    ] = "source",
    memory: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the memory with this name or id.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="1.5s", help="The moment; by default each memory's peak.")
    ] = None,
    top: Top = 8,
    as_json: Json = False,
) -> None:
    """Who holds the memory, what leaks, and why it ran out."""
    from profview.commands.memory import run

    at_ns = None if at is None else units.parse_time(at)
    gates.enforce(run(source, by=by, memory=memory, at_ns=at_ns, top=top, as_json=as_json))


COMMANDS: dict[str, Callable[..., None]] = {"memory": memory}


def run(arguments: list[str]) -> None:
    """Read `arguments`, and run the command that they name."""
    name = arguments[0] if arguments and arguments[0] in COMMANDS else None
    listed = (
        f"[bold]profview {key}[/]: {inspect.getdoc(command)}" for key, command in COMMANDS.items()
    )
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich")
    app.command(
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog=None if name else "\n\n".join(listed),
    )(expanded(COMMANDS[name] if name else default))
    app(arguments[bool(name) :], prog_name=f"profview {name or ''}".strip())
