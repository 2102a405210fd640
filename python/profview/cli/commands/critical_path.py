"""`profview critical-path`: the chain of work that the run's end had to wait for."""

from itertools import compress

import typer

from profview import units
from profview.cli import printing
from profview.cli.base import new_app
from profview.cli.options import Json, Logs, Page, Top
from profview.cli.shared_flags import Report, SharedFlags
from profview.output import files
from profview.reporters import timing
from profview.reporters.summary import SCHEMA

app = new_app()


@app.command(cls=Report)
def command(
    context: typer.Context, logs: Logs, top: Top = 10, as_json: Json = False, target: Page = None
) -> None:
    """The chain of work that the end of the run had to wait for."""
    flags: SharedFlags = context.obj
    files.check_page(target)
    tables = flags.run_input(logs).load("events")
    path = tables["critical_path"]
    durations = path.column("duration_ns")
    length, guesses = sum(durations), list(compress(durations, path.column("guess")))
    sentence = _sentence(length, len(path), guesses, tables.row("run")["duration_ns"])
    table_models = timing.critical_path(tables, top)
    if as_json:
        printing.print_json(
            {
                "schema": SCHEMA,
                "run": tables.row("run"),
                "length_ns": length,
                "guesses": len(guesses),
                "totals": tables.rows("critical_path_totals"),
                "stretches": path.rows(),
                "diagnostics": tables.rows("diagnostics"),
            }
        )
    else:
        from profview.reporters import terminal
        from profview.reporters.findings import bad_ending

        out = terminal.console()
        terminal.print_heading(out, tables)
        terminal.print_findings(out, bad_ending(tables))
        out.print()
        terminal.print_labelled(out, "Critical path:", "bold", sentence)
        terminal.print_tables(out, table_models)
    printing.print_diagnostics(tables)
    if target:
        from profview.reporters.html import markup, page, sections

        parts = [
            *markup.incomplete(tables),
            markup.notice("", "Critical path:", sentence),
            *sections.figures(tables, sections.CRITICAL_PATH),
            markup.side_by_side(table_models),
        ]
        page.write(tables, target, parts)
        printing.announce(target)
    flags.gates.enforce(tables)


def _sentence(length: int, segments: int, guesses: list[int], run_length: int) -> str:
    if not segments:
        return "the logs hold no work."
    text = f"{units.duration(length)} in {units.count(segments, 'stretch', 'stretches')}."
    if length < 0.98 * run_length:
        text += f" No task ran in the run's last {units.duration(run_length - length)}."
    if guesses:
        text += (
            f" In {units.count(len(guesses), 'place')}, {units.duration(sum(guesses))} in all, "
            "the log does not say what came before, and the path goes on by a guess."
        )
    return text
