"""`profview what-if`: how long the steps would take after a change."""

from collections.abc import Sequence
from typing import Annotated

import typer

from profview.cli import printing
from profview.cli.base import new_app
from profview.cli.options import Json, Logs, Top
from profview.cli.shared_flags import SharedFlags, Ungated
from profview.errors import NotRecordedError
from profview.reporters import what_if
from profview.reporters.summary import SCHEMA
from profview.tables import Row, Tables

app = new_app()


@app.command(cls=Ungated)
def command(
    context: typer.Context,
    logs: Logs,
    faster: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=2",
            help="Make a task, a line, a function or own_code this many times as fast.",
        ),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="waits|mapper|runtime", help="Let this take no time."),
    ] = None,
    processors: Annotated[
        str | None, typer.Option(metavar="2x", help="Give each node this many times as many.")
    ] = None,
    top: Top = 5,
    as_json: Json = False,
) -> None:
    """What a change would save, or which changes would save most."""
    flags: SharedFlags = context.obj
    left_out = [word.strip() for text in without or [] for word in text.split(",")]
    change = what_if.Change.checked(what_if.parse_faster(faster or []), left_out, processors)
    tables = flags.run_input(logs).load("events")
    rows = what_if.predict(tables, change).rows()
    has_figure = any(row["predicted_ns"] is not None for row in rows)
    if as_json:
        printing.print_json(
            {
                "schema": SCHEMA,
                "run": tables.row("run"),
                **rows[0],
                "changes": rows,
                "diagnostics": tables.rows("diagnostics"),
            }
        )
    elif has_figure:
        _print(tables, rows, top if change.is_empty else None)
    printing.print_diagnostics(tables)
    if not has_figure:
        raise NotRecordedError(f"there is no prediction. {rows[0]['reason']}")


def _print(tables: Tables, rows: Sequence[Row], top: int | None) -> None:
    """Print the `top` changes, or with None the only one."""
    from profview.reporters import terminal

    out = terminal.console()
    terminal.print_heading(out, tables)
    if top is None:
        out.print()
        terminal.print_labelled(out, "What if:", "bold", f"{rows[0]['change']}.")
        paragraphs = [what_if.answer(rows[0]), what_if.basis(rows[0])]
    else:
        terminal.print_paragraph(out, what_if.opening(rows))
        terminal.print_tables(out, [what_if.table(rows, top)])
        paragraphs = what_if.notes(rows, top)
    for paragraph in paragraphs:
        terminal.print_paragraph(out, paragraph)
