"""The default command: the summary, with a page or a site. `quick.report` does most of it."""

from pathlib import Path
from typing import Annotated

import typer

from profview.cli import quick
from profview.cli.base import new_app
from profview.cli.options import Force, Host, Json, Logs, Port, Version
from profview.cli.shared_flags import Report, SharedFlags
from profview.errors import UsageError
from profview.output.files import file_at

app = new_app()


@app.command(cls=Report)
def command(
    context: typer.Context,
    logs: Logs,
    details: Annotated[
        bool, typer.Option("--details", help="Also print every finding in full, and the tables.")
    ] = False,
    as_json: Json = False,
    archive: Annotated[
        bool,
        typer.Option(
            "--archive", help="Write a site with the whole timeline; one file with -o NAME.html."
        ),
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
    """Say what happened in a Legion or Legate run: a summary here, and a page with the report.

    legion_prof's own command lines work too.
    """
    flags: SharedFlags = context.obj
    if not (view or serve):
        path = None
        if target is not None:
            path = Path(target) if archive else file_at(target, quick.DEFAULT_PAGE.name)
        run_input = flags.run_input(logs)
        tables = quick.report(
            run_input, as_json=as_json, archive=archive, details=details, target=path, force=force
        )
        flags.gates.enforce(tables)
    elif as_json or archive or target:
        raise UsageError("--view and --serve keep no output; for that, use --archive alone")
    else:
        from profview.cli import serving

        serving.serve_run(
            flags.run_input(logs), flags.gates, host, port, view=view, details=details
        )
