"""`profview statistics`: where the time went."""

from typing import Annotated

import typer

from profview.cli import printing
from profview.cli.base import new_app
from profview.cli.options import Json, Logs, Page, Top
from profview.cli.run_input import SlowMessages
from profview.cli.shared_flags import Report, SharedFlags
from profview.output import files
from profview.reporters import timing
from profview.reporters.summary import summary

app = new_app()


@app.command(cls=Report)
def command(
    context: typer.Context,
    logs: Logs,
    by: Annotated[
        str, typer.Option(metavar="WHAT", help="Tell rows apart by name, source, node or mapper.")
    ] = "name",
    top: Top = 6,
    as_json: Json = False,
    target: Page = None,
) -> None:
    """Where the time went: tasks, calls, channels and nodes."""
    flags: SharedFlags = context.obj
    files.check_page(target)
    slow = flags.slow_messages or SlowMessages()
    tables = flags.run_input(logs).read("items")
    rows = tables.profile.statistics(by).rows()
    lines = timing.costliest_first(
        tables, rows if by == "source" else tables.profile.statistics("source").rows()
    )
    if by == "source":
        rows = lines
    everything, pairs = tables.profile.messages(slow.latency_ns)
    (messages,) = everything.rows()
    table_models = [
        *timing.statistics(tables, rows, top),
        timing.sources(tables, lines if by in ("name", "source") else [], top),
        timing.channels(tables, top),
        timing.traffic(tables, top),
        timing.nodes(tables, top),
        timing.messages(messages),
    ]
    if as_json:
        own = {
            "statistics": rows,
            "sources": lines,
            "messages": messages,
            "message_latency": pairs.rows(),
        }
        more = {
            name: tables.rows(name) for name in ("channels", "node_traffic", "node_loads", "clocks")
        }
        printing.print_json(summary(tables) | own | more)
    else:
        from profview.reporters import terminal

        out = terminal.console()
        terminal.print_opening(out, tables, top)
        terminal.print_tables(out, table_models)
        if not rows:
            out.print("\nThe logs hold no tasks or calls, so there are no statistics.")
    printing.print_diagnostics(tables)
    if warning := slow.warning(messages):
        printing.say(warning)
    if target:
        from profview.reporters.html import markup, page, sections

        figures = sections.figures(tables, sections.TIMING)
        parts = [*markup.folding_findings(tables), *figures, markup.side_by_side(table_models)]
        page.write(tables, target, parts)
        printing.announce(target)
    flags.gates.enforce(tables)
