"""`profview scaling`: one program on machines of different sizes."""

from typing import Annotated

import typer

from profview.cli import printing
from profview.cli.base import new_app
from profview.cli.options import Json, Page, Top
from profview.cli.shared_flags import SharedFlags, Ungated
from profview.output import files
from profview.reporters import scaling, scaling_report
from profview.reporters.summary import SCHEMA

app = new_app()


@app.command(cls=Ungated)
def command(
    context: typer.Context,
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...", help="Two or more runs, each a directory, a file or a quoted glob."
        ),
    ],
    mode: Annotated[
        str | None,
        typer.Option(
            metavar="strong|weak",
            help="Whether the problem stays the same or grows; by default the runs decide.",
        ),
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="processors|nodes", help="What a run's size is counted in.")
    ] = "processors",
    top: Top = 5,
    as_json: Json = False,
    target: Page = None,
) -> None:
    """Speed-up and efficiency across runs of different sizes."""
    flags: SharedFlags = context.obj
    files.check_page(target)
    scaling.check_choices(len(runs), mode, by)
    measured = [scaling.measure(name, flags.run_input([name]).load()) for name in runs]
    scaled = scaling.compare(measured, mode, by)
    heading, assumption = f"{scaled.mode.title()} scaling:", scaling_report.assumption(scaled)
    verdict = scaling_report.verdict(scaled)
    if as_json:
        keys = ("mode", "reason", "by", "runs", "parts")
        printing.print_json({"schema": SCHEMA, **{key: getattr(scaled, key) for key in keys}})
    else:
        from profview.reporters import terminal

        out = terminal.console()
        terminal.print_labelled(out, heading, "bold", assumption)
        terminal.print_tables(out, [scaling_report.runs_table(scaled)])
        terminal.print_paragraph(out, verdict)
        terminal.print_tables(out, [scaling_report.parts_table(scaled, top)])
    if target:
        from profview.reporters.html import markup, page
        from profview.reporters.plots.scaling import figure, parts_figure

        shown = [scaling_report.runs_table(scaled), scaling_report.parts_table(scaled, 100)]
        parts = [
            markup.notice("", heading, assumption),
            markup.paragraph(verdict),
            *markup.figure(figure(scaled), "Time and efficiency"),
            *markup.figure(parts_figure(scaled), "Where the time goes"),
            markup.side_by_side(shown),
        ]
        sizes = f"{scaled.runs[0][by]:,} to {scaled.runs[-1][by]:,}"
        headline = f"{len(runs)} runs on {sizes} {scaling_report.size_name(scaled)}"
        page.write_titled("scaling", headline, target, parts)
        printing.announce(target)
