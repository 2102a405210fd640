"""`profview lines`: what each source line cost."""

import typer

from profview.cli import printing
from profview.cli.base import new_app
from profview.cli.options import Json, Logs, Page, Top
from profview.cli.shared_flags import Report, SharedFlags
from profview.output import files
from profview.reporters import lines
from profview.reporters.findings import LISTED_COSTLY
from profview.reporters.summary import summary
from profview.tables import Tables

app = new_app()


@app.command(cls=Report)
def command(
    context: typer.Context,
    logs: Logs,
    top: Top = LISTED_COSTLY,
    as_json: Json = False,
    target: Page = None,
) -> None:
    """Why it is slow: what each line cost, and what to change."""
    flags: SharedFlags = context.obj
    files.check_page(target)
    tables = flags.run_input(logs).load()
    if as_json:
        printing.print_json(summary(tables) | {"lines": tables.lines()})
    else:
        _print(tables, top)
    printing.print_diagnostics(tables)
    if target:
        from profview.reporters.html import markup, page, sections

        parts = [
            *markup.incomplete(tables),
            *markup.folding_findings(tables, most_costly=top),
            *sections.figures(tables, sections.LINES),
            markup.side_by_side([lines.everything(tables, top), lines.wall_time(tables)]),
            markup.paragraph(lines.LEGEND),
        ]
        page.write(tables, target, parts)
        printing.announce(target)
    flags.gates.enforce(tables)


def _print(tables: Tables, top: int) -> None:
    from profview.reporters import terminal

    out = terminal.console()
    terminal.print_opening(out, tables, most_costly=top)
    if not len(tables["lines"]):
        terminal.print_paragraph(out, "The logs hold no operations, so no line has a cost.")
        return
    table_models = [
        table_model(tables, top) for table_model in (lines.times, lines.data, lines.warm_up)
    ]
    terminal.print_tables(out, [*table_models, lines.wall_time(tables)])
    terminal.print_paragraph(out, lines.LEGEND)
    if note := lines.missing_text(tables, top):
        terminal.print_paragraph(out, note)
