"""`profview diff`: what changed between two runs."""

from pathlib import Path
from typing import Annotated

import typer

from profview import units
from profview.cli import printing, quick, slowdown
from profview.cli.base import new_app
from profview.cli.options import Json, Top
from profview.cli.shared_flags import Comparison, SharedFlags
from profview.errors import UsageError
from profview.output import files
from profview.reporters.diff_verdict import DiffVerdict
from profview.reporters.summary import SCHEMA

DEFAULT_PAGE = Path("profview-diff.html")

app = new_app()


@app.command(cls=Comparison)
def command(
    context: typer.Context,
    before: Annotated[
        str, typer.Argument(metavar="BEFORE", help="A run: a directory, a file or a quoted glob.")
    ],
    after: Annotated[
        str, typer.Argument(metavar="AFTER", help="Another; the gates judge this one.")
    ],
    details: Annotated[
        bool, typer.Option("--details", help="Also print the table of all changes.")
    ] = False,
    top: Top = 15,
    as_json: Json = False,
    target: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PAGE",
            parser=lambda given: files.file_at(given, quick.DEFAULT_PAGE.name),
            help=f"The page; by default {DEFAULT_PAGE}.",
        ),
    ] = None,
    max_slowdown: Annotated[
        str | None,
        typer.Option(
            metavar="10%",
            help="Exit 1 if the program's set-up and steps took longer by more than this.",
        ),
    ] = None,
) -> None:
    """Compare two runs: what is fixed, new, faster or slower."""
    flags: SharedFlags = context.obj
    files.check_page(target)
    limit = None if max_slowdown is None else slowdown.parse(max_slowdown)
    names = {"before": before, "after": after}
    runs = {key: flags.run_input([name]).load() for key, name in names.items()}
    later = [folder for tables in runs.values() for folder in tables.later_starts]
    if limit is not None and later:
        raise UsageError(
            "--max-slowdown compares one start of Legion with another, and these jobs have "
            f"several; compare each by itself: {later[0]} is the second, and the profiles in the "
            "recording's own folder are the first"
        )
    verdict = DiffVerdict(*runs.values())
    if as_json:
        facts = {
            key: {"run": tables.row("run"), "findings": tables.all_findings()}
            for key, tables in runs.items()
        }
        tables = {"changes": verdict.changes, "wall_time": verdict.wall_time}
        printing.print_json({"schema": SCHEMA, "verdict": verdict.data(), **facts, **tables})
    else:
        from profview.reporters import terminal
        from profview.reporters.terminal import diff_screen

        out = terminal.console()
        diff_screen.print_verdict(out, verdict)
        if details:
            diff_screen.print_details(out, verdict, [before, after], top)
    for run in verdict.runs:
        printing.print_diagnostics_under_screen(run, details=as_json or details)
    page = _write_page(verdict, [before, after], target) if target or not as_json else None
    if not as_json:
        more = [f"open {page}"] * bool(page) + ["add --details for the tables"] * (not details)
        print()
        printing.print_closing(units.capitalized(", or ".join(more)) + "." * bool(more))
    elif page:
        printing.announce(page)
    flags.gates.enforce(
        runs["after"], None if limit is None else slowdown.check(limit, verdict.time)
    )


def _write_page(verdict: DiffVerdict, names: list[str], target: Path | None) -> Path | None:
    from profview.reporters.html import diff_page

    with printing.warn_if_unwritten(is_named=bool(target)):
        diff_page.write(verdict, names, target or DEFAULT_PAGE)
        return target or DEFAULT_PAGE
    return None
