"""The default command: the summary, with a page or a site."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from profview import output
from profview.cli import options
from profview.errors import OutputError, UsageError
from profview.summary import summary
from profview.tables import Tables
from profview.units import printable

DEFAULT_PAGE = Path("profview.html")
DEFAULT_SITE = Path("profview-site")


def command(
    logs: options.Logs,
    as_json: options.Json = False,
    archive: Annotated[
        bool, typer.Option("--archive", help="Write a static site that opens offline.")
    ] = False,
    target: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help=f"The page ({DEFAULT_PAGE}) or the site ({DEFAULT_SITE})."
        ),
    ] = None,
    force: options.Force = False,
    nodes: options.Nodes = None,
    threads: options.Threads = None,
    strict: options.Strict = False,
    version: options.Version = False,
) -> None:
    """Say what happened in a Legion or Legate run: a summary here, and a page of plots."""
    if archive:
        output.check_folder(target or DEFAULT_SITE, "site", force=force)
    elif target and as_json:
        raise UsageError("--json prints to standard output; redirect it instead of using -o")
    elif target:
        output.check_file(target, "page", output.is_page)

    tables = options.load_tables(logs, nodes, threads)
    diagnostics = tables.rows("diagnostics")
    if as_json:
        options.print_json(summary(tables))
        for row in diagnostics:
            print(f"{row['severity']} [{row['code']}] {printable(row['message'])}", file=sys.stderr)
    else:
        from profview.report import terminal

        terminal.print_summary(tables)
        terminal.print_diagnostics(diagnostics)

    if archive:
        from profview.report.archive import write_site

        write_site(tables, target or DEFAULT_SITE, force=force)
        _announce((target or DEFAULT_SITE) / "index.html")
    elif not as_json:
        _write_page(tables, target)
    if strict and any(row["severity"] == "warning" for row in diagnostics):
        raise typer.Exit(1)


def _write_page(tables: Tables, target: Path | None) -> None:
    from profview.report.page import single_page

    try:
        output.write_page(target or DEFAULT_PAGE, single_page(tables))
    except OutputError as error:
        if target:
            raise
        print(f"\nwarning: no page was written: {printable(str(error))}", file=sys.stderr)
    else:
        _announce(target or DEFAULT_PAGE)


def _announce(path: Path) -> None:
    print(f"\nWrote {printable(str(path))}", file=sys.stderr)
