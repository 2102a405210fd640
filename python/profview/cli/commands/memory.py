"""`profview memory`: who holds the memory, whether it is needed, what leaks, and why it ran out."""

from typing import Annotated

import typer

from profview import units
from profview.cli import printing
from profview.cli.base import new_app
from profview.cli.options import Json, Logs, Top
from profview.cli.shared_flags import Report, SharedFlags
from profview.reporters import terms
from profview.reporters.findings import FINDING_KINDS
from profview.reporters.plots.holders import default_memories
from profview.reporters.summary import summary
from profview.tables import Row, Tables, grouped

app = new_app()


@app.command(cls=Report)
def command(
    context: typer.Context,
    logs: Logs,
    by: Annotated[
        str,
        typer.Option(
            metavar="WHAT",
            help="Group by source, created, task, region, field, size, stream or thread.",
        ),
    ] = "source",
    memory: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the memory with this name or id.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="1.5s", help="The moment; by default each memory's peak.")
    ] = None,
    top: Top = 8,
    as_json: Json = False,
) -> None:
    """Who holds the memory, what leaks, and why it ran out."""
    flags: SharedFlags = context.obj
    at_ns = None if at is None else units.parse_time(at)
    tables = flags.run_input(logs).load()
    memory = memory and terms.legions_memory(tables, memory)
    held = tables.profile.holders(by, memory, at_ns).rows()

    def chosen(rows: list[Row]) -> list[Row]:
        names = ("memory", "name")
        return [
            row
            for row in rows
            if memory is None or memory.lower() in (row[key].lower() for key in names)
        ]

    needs = chosen(tables.rows("memory_needs", largest="peak_bytes"))
    growth, heap = chosen(tables.rows("growth")), chosen(tables.rows("heap"))
    if as_json:
        answers = {"holders": held, "memory_needs": needs, "growth": growth, "heap": heap}
        failures = {name: tables.rows(name) for name in ("failures", "failure_holders")}
        answers["variables"] = tables.rows("variables")
        printing.print_json(summary(tables) | answers | failures)
    else:
        if memory is None:
            shown = [row["id"] for row in default_memories(tables)]
            held = [row for key in shown for row in held if row["memory"] == key]
        if at is None:
            held = _at_end_of_leaks(tables, by, held, growth)
        _print(tables, held, needs, growth, heap, top)
    printing.print_diagnostics(tables)
    flags.gates.enforce(tables)


def _at_end_of_leaks(tables: Tables, by: str, held: list[Row], growth: list[Row]) -> list[Row]:
    """The holders of each memory when its leak ends, if it is then as full as in `held`.

    Legion allocates ahead of the tasks, so at the peak a leak's last arrays are not yet written.
    """
    leaks = grouped([row for row in growth if row["verdict"] == "leak"], "memory", "evidence")
    shown = []
    for (memory, _), at_peak in grouped(held, "memory", "name").items():
        at_end = at_peak
        if ends := [row["stop_ns"] for row in leaks.get((memory, "arrays"), [])]:
            end = min(max(ends), tables.row("run")["stop_ns"])
            at_end = tables.profile.holders(by, memory, end).rows()
        totals = {units.size(sum(row["bytes"] for row in rows)) for rows in (at_peak, at_end)}
        shown += at_end if len(totals) == 1 else at_peak
    return shown


def _is_clear(tables: Tables) -> bool:
    kinds = (FINDING_KINDS[row["code"]] for row in tables.all_findings())
    return not any(kind.grave and kind.topic == "memory" for kind in kinds)


def _print(
    tables: Tables, held: list[Row], needs: list[Row], growth: list[Row], heap: list[Row], top: int
) -> None:
    from profview.reporters import memory, terminal

    out = terminal.console()
    terminal.print_opening(out, tables, top, most_costly=0)
    if _is_clear(tables):
        terminal.print_paragraph(out, memory.all_clear(tables))
    for failure in memory.failures(tables):
        terminal.print_tables(out, [memory.failure_holders(tables, failure, top)])
        if picture := memory.address_picture(tables, failure, out.width):
            out.print("\n" + "\n".join(picture), soft_wrap=True)
    judged = {row["memory"] for row in growth}
    fullest = [row for row in tables.rows("memories", largest="peak_bytes") if row["id"] in judged]
    table_models = [
        *memory.variables(tables, top),
        *memory.holders(tables, held, top),
        memory.held_arrays(tables, fullest, top),
        memory.headroom(tables, needs, top),
        memory.needs(tables, needs, top),
        memory.heap(heap, top),
        memory.trends(tables, growth, top),
    ]
    terminal.print_tables(out, table_models)
