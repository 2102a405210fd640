"""The commands' flags and help, in typer."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from profview import units
from profview.commands import report
from profview.commands.common import Source, say
from profview.commands.gates import Gates
from profview.commands.options import Force, Host, Json, Page, Port, Top, Version, expanded
from profview.errors import UsageError
from profview.read.request import Request


def default(
    source: Source,
    gates: Gates,
    as_json: Json = False,
    archive: Annotated[
        bool, typer.Option("--archive", help="Write a site with a timeline, that opens offline.")
    ] = False,
    view: Annotated[
        bool, typer.Option("--view", help="Serve that site, and open a browser.")
    ] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Serve that site.")] = False,
    host: Host = None,
    port: Port = None,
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
    if view or serve:
        from profview.commands.serve import run

        if as_json or archive or target:
            raise UsageError("--view and --serve keep no output; for that, use --archive alone")
        return run(source, gates, host, port, view=view)
    return gates.enforce(
        report.run(source, as_json=as_json, archive=archive, target=target, force=force)
    )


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


def statistics(
    source: Source,
    gates: Gates,
    by: Annotated[
        str, typer.Option(metavar="WHAT", help="Tell rows apart by name, source, node or mapper.")
    ] = "name",
    top: Top = 6,
    as_json: Json = False,
    target: Page = None,
) -> None:
    """Where the time went: tasks, calls, channels, nodes and messages."""
    from profview.commands.statistics import run

    gates.enforce(run(source, by=by, top=top, as_json=as_json, target=target))


def critical_path(
    source: Source, gates: Gates, top: Top = 10, as_json: Json = False, target: Page = None
) -> None:
    """The chain of work that the end of the run had to wait for."""
    from profview.commands.critical_path import run

    gates.enforce(run(source, top=top, as_json=as_json, target=target))


def diff(
    before: Annotated[str, typer.Argument(help="A run: a directory, a file or a quoted glob.")],
    after: Annotated[str, typer.Argument(help="Another; the gates judge this one.")],
    request: Request,
    gates: Gates,
    top: Top = 15,
    as_json: Json = False,
    target: Page = None,
) -> None:
    """What changed between two runs, the largest change first."""
    from profview.commands.diff import run

    gates.enforce(
        run(
            Source([before], request),
            Source([after], request),
            top=top,
            as_json=as_json,
            target=target,
        )
    )


def export(
    source: Source,
    gates: Gates,
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="parquet, perfetto or duckdb.")
    ] = "parquet",
    target: Annotated[
        Path | None, typer.Option("--output", "-o", help="The folder or file.")
    ] = None,
    force: Force = False,
) -> None:
    """The run's data for other tools: Parquet, a Perfetto trace or DuckDB."""
    from profview.commands.export import run

    gates.enforce(run(source, to=to, target=target, force=force))


def dump(source: Source) -> None:
    """Every record of whole Legion logs, as lines of JSON."""
    from profview.commands.export import dump

    if source != Source(source.logs):
        say("note: a dump holds every record, so flags that choose some are ignored")
    dump(source.logs)


def attach(
    site: Annotated[str, typer.Argument(help="A site's folder or address.")],
    host: Host = None,
    port: Port = None,
) -> None:
    """Open a site that profview made."""
    from profview.commands.serve import attach

    attach(site, host, port)


LISTED: dict[str, Callable[..., None]] = {
    "memory": memory,
    "statistics": statistics,
    "critical-path": critical_path,
    "diff": diff,
    "export": export,
}
COMMANDS: dict[str, Callable[..., None]] = LISTED | {"dump": dump, "attach": attach}


def run(arguments: list[str]) -> None:
    """Read `arguments`, and run the command that they name."""
    name = arguments[0] if arguments and arguments[0] in COMMANDS else None
    listed = (
        f"[bold]profview {key}[/]: {inspect.getdoc(command)}" for key, command in LISTED.items()
    )
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich")
    app.command(
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog=None
        if name
        else "\n\n".join([*listed, "legion_prof's own command lines work too."]),
    )(expanded(COMMANDS[name] if name else default))
    app(arguments[bool(name) :], prog_name=f"profview {name or ''}".strip())
