"""`profview lines`: what each source line cost."""

from typing import Annotated

import typer

from profview.cli import printing
from profview.cli.base import new_app
from profview.cli.options import Json, Logs, Page, Top
from profview.cli.shared_flags import Report, SharedFlags
from profview.errors import UsageError
from profview.output import files
from profview.reporters import functions, lines
from profview.reporters.findings import LISTED_COSTLY
from profview.reporters.summary import summary
from profview.tables import Tables

app = new_app()


@app.command(cls=Report)
def command(
    context: typer.Context,
    logs: Logs,
    by: Annotated[
        str,
        typer.Option(
            metavar="WHAT", help="Add up by line, statement, function, stack or operation."
        ),
    ] = "line",
    top: Top = LISTED_COSTLY,
    as_json: Json = False,
    target: Page = None,
) -> None:
    """Why it is slow: what each line cost, and what to change."""
    flags: SharedFlags = context.obj
    if by != "line" and by not in functions.GROUPINGS:
        choices = ", ".join(["line", *functions.GROUPINGS])
        raise UsageError(f'cannot group by "{by}"; choose from {choices}')
    files.check_page(target)
    tables = flags.run_input(logs).load()
    if as_json:
        grouped = (
            {} if by == "line" else {functions.GROUPINGS[by].table: functions.rows(tables, by)}
        )
        printing.print_json(summary(tables) | {"lines": tables.lines()} | grouped)
    else:
        _print(tables, by, top)
    printing.print_diagnostics(tables)
    if target:
        from profview.reporters.html import markup, page, sections

        costs = (
            lines.everything(tables, top)
            if by == "line"
            else functions.table_model(tables, by, top)
        )
        parts = [
            *markup.incomplete(tables),
            *markup.folding_findings(tables, most_costly=top),
            *sections.figures(tables, sections.LINES),
            markup.side_by_side([costs, lines.wall_time(tables)]),
            markup.paragraph(lines.legend(tables)),
        ]
        page.write(tables, target, parts)
        printing.announce(target)
    flags.gates.enforce(tables)


def _print(tables: Tables, by: str, top: int) -> None:
    from profview.reporters import terminal

    out = terminal.console()
    terminal.print_opening(out, tables, most_costly=top)
    if not len(tables["lines"]):
        terminal.print_paragraph(out, "The logs hold no operations, so no line has a cost.")
        return
    if by != "line":
        terminal.print_tables(out, [functions.table_model(tables, by, top)])
        if note := functions.missing_evidence(tables, by):
            terminal.print_paragraph(out, note)
        return
    if phrase := functions.concentration(tables):
        terminal.print_paragraph(out, phrase)
    table_models = [
        table_model(tables, top) for table_model in (lines.times, lines.data, lines.warm_up)
    ]
    terminal.print_tables(out, [*table_models, lines.wall_time(tables)])
    terminal.print_paragraph(out, lines.legend(tables))
    if note := lines.missing_text(tables, top):
        terminal.print_paragraph(out, note)
