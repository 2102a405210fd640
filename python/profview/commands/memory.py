"""`profview memory`: who holds the memory, whether it is needed, what leaks, and why it ran out."""

from profview.commands import common
from profview.figures.holders import usual_memories
from profview.report.summary import summary
from profview.tables import Row, Tables


def run(
    source: common.Source,
    *,
    by: str,
    memory: str | None,
    at_ns: int | None,
    top: int,
    as_json: bool,
) -> Tables:
    """Print the answers, about one `memory` or all."""
    tables = source.load()
    held = tables.profile.holders(by, memory, at_ns).rows()

    def chosen(rows: list[Row]) -> list[Row]:
        names = ("memory", "name")
        return [
            row
            for row in rows
            if memory is None or memory.lower() in (row[key].lower() for key in names)
        ]

    needs = chosen(tables.rows("memory_needs", largest="peak_bytes"))
    growth = chosen(tables.rows("growth"))
    if as_json:
        answers = {"holders": held, "memory_needs": needs, "growth": growth}
        refusals = {name: tables.rows(name) for name in ("failures", "failure_holders")}
        common.print_json(summary(tables) | answers | refusals)
    else:
        if memory is None:
            shown = [row["id"] for row in usual_memories(tables)]
            held = [row for key in shown for row in held if row["memory"] == key]
        _print(tables, held, needs, growth, top)
    common.print_diagnostics(tables)
    return tables


def _print(tables: Tables, held: list[Row], needs: list[Row], growth: list[Row], top: int) -> None:
    from profview.report import digest, memory, terminal

    out = terminal.console()
    terminal.print_opening(out, tables, top)
    if not any(map(digest.is_grave, tables.rows("findings"))):
        complete = tables.row("run")["complete"]
        out.print(
            "\nNo leak and no refused allocation "
            + ("was found." if complete else "shows in what is left of the logs.")
        )
    for failure in memory.failures(tables):
        terminal.print_listings(out, [memory.failure_holders(tables, failure, top)])
        if picture := memory.address_picture(tables, failure):
            out.print("\n" + "\n".join(picture), soft_wrap=True)
    terminal.print_listings(
        out, [*memory.holders(held, top), memory.needs(needs, top), memory.trends(growth, top)]
    )
