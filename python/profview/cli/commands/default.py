"""The default command: the summary, with a page or a site. `quick` does its usual work."""

from pathlib import Path
from typing import Annotated

import typer

from profview.cli import quick
from profview.cli.gates import Gates
from profview.cli.options import Force, Host, Json, Port, Version
from profview.cli.run_input import RunInput
from profview.errors import UsageError
from profview.output.files import file_at


def command(
    run_input: RunInput,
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
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help=f"The page ({quick.DEFAULT_PAGE}) or the site ({quick.DEFAULT_SITE}).",
        ),
    ] = None,
    force: Force = False,
    version: Version = False,
) -> None:
    """Say what happened in a Legion or Legate run: a summary here, and a page of plots."""
    if not (view or serve):
        path = None
        if target is not None:
            path = Path(target) if archive else file_at(target, quick.DEFAULT_PAGE.name)
        gates.enforce(
            quick.report(run_input, as_json=as_json, archive=archive, target=path, force=force)
        )
    elif as_json or archive or target:
        raise UsageError("--view and --serve keep no output; for that, use --archive alone")
    else:
        from profview.cli import serving

        serving.serve_run(run_input, gates, host, port, view=view)
