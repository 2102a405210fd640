"""`profview diff`: what changed between two runs."""

from typing import Annotated

import typer

from profview.cli import printing, slowdown
from profview.cli.base import new_app
from profview.cli.options import Json, Page, Top
from profview.cli.shared_flags import Comparison, SharedFlags
from profview.errors import UsageError
from profview.output import files
from profview.reporters import changes as change_tables
from profview.reporters import comparison
from profview.reporters.summary import SCHEMA

_WORKING = "The working time is the wall time without start-up, warm-up and shutdown."
_INCOMPLETE = "A value that is smaller in an incomplete run proves nothing, and is left out."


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
    top: Top = 15,
    as_json: Json = False,
    target: Page = None,
    max_slowdown: Annotated[
        str | None,
        typer.Option(
            metavar="10%",
            help="Exit 1 if the working time (no start-up, warm-up or shutdown) grew by more.",
        ),
    ] = None,
) -> None:
    """What changed between two runs, the largest change first."""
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
    both = list(runs.values())
    changes, wall_time = comparison.changes(*both), comparison.wall_time(*both)
    is_complete = all(tables.is_whole_run for tables in runs.values())
    if as_json:
        facts = {
            key: {"run": tables.row("run"), "findings": tables.all_findings()}
            for key, tables in runs.items()
        }
        printing.print_json({"schema": SCHEMA, **facts, "changes": changes, "wall_time": wall_time})
    else:
        from profview.reporters import terminal
        from profview.reporters.findings import bad_ending

        out = terminal.console()
        for key, tables in runs.items():
            terminal.print_heading(out, tables, f"{key.title()}:".ljust(8) + f"{names[key]}: ")
        for key, tables in runs.items():
            for row in bad_ending(tables):
                terminal.print_findings(
                    out, [row | {"message": f"In the run {key}: {row['message']}"}]
                )
        if changes:
            shown = [change_tables.largest(changes, top, both), change_tables.wall_time(wall_time)]
            terminal.print_tables(out, shown)
        if not is_complete:
            terminal.print_paragraph(out, _INCOMPLETE)
        elif not changes:
            out.print("\nNothing changed.")
        told = bad_ending(runs["after"])
        others = [row for row in runs["after"].all_findings() if row not in told]
        if findings := others[: terminal.MAX_FINDINGS]:
            out.print("\nIn the run after:", style="bold cyan")
            terminal.print_findings(out, findings)
    for tables in both:
        printing.print_diagnostics(tables)
    if target:
        from profview.reporters import overview
        from profview.reporters.html import markup, page
        from profview.reporters.plots import curves
        from profview.reporters.plots.changes import figure

        parts = []
        for key, tables in runs.items():
            heading = f"{names[key]}: {overview.headline(tables)}"
            parts += [markup.notice("", f"{key.title()}:", heading), *markup.incomplete(tables)]
        if notices := markup.folding_findings(runs["after"], unfolded=0):
            parts += [markup.paragraph("In the run after:"), *notices]
        if not is_complete:
            parts.append(markup.paragraph(_INCOMPLETE))
        parts += markup.figure(figure(changes), "Largest changes")
        parts += markup.figure(curves.figure(runs["before"], runs["after"]), "Both runs over time")
        parts.append(markup.table(change_tables.largest(changes, 500, both)))
        if wall_time:
            parts += [markup.paragraph(_WORKING), markup.table(change_tables.wall_time(wall_time))]
        page.write(runs["after"], target, parts)
        printing.announce(target)
    flags.gates.enforce(runs["after"], [] if limit is None else slowdown.tripped(limit, *both))
