"""The data for the viewer's source pane: the statements that have costs, with those costs."""

from typing import Any

from profview.reporters.html.run_data import data_script
from profview.reporters.html.statements import excerpt
from profview.tables import Row, Tables, grouped
from profview.text import printable

_METRICS = (
    *("cost_ns", "share", "tasks", "task_ns", "runtime_ns", "own_ns", "warm_up_ns"),
    *("stalls", "stall_ns", "copies", "copy_bytes", "written_bytes", "held_bytes"),
)
_OF_CALLEES = ("cost_ns", "share", "copy_bytes", "written_bytes", "held_bytes")


def _placed(tables: Tables, row: Row) -> Row:
    file, number = tables.source_lines.get(row["source"], (None, None))
    return row | {"file": file, "number": number}


def _cost(row: Row) -> Row | None:
    if "cost_ns" not in row:
        return None
    functions = ", ".join(name.rpartition("::")[2] for name in row["functions"][:4])
    calls = {key: row[key] for key in ("callees", "callers") if key in row}
    return {key: row[key] for key in _METRICS} | {"functions": functions} | calls


def _with_callers(tables: Tables) -> list[Row]:
    """The rows of `lines` and of the lines that call them.

    A line has the cost that each caller brings, and a caller has that of the lines below it.
    """
    rows = {row["source"]: row for row in tables.rows("lines")}
    for stack in tables.rows("stacks"):
        # A line that calls itself counts once.
        callers = dict(zip(stack["sources"][:-1], stack["provenances"], strict=False))
        for source in [source for source in callers if source != stack["source"]]:
            blank = {"source": source, "provenance": callers[source], "functions": []}
            row = rows.setdefault(source, dict.fromkeys(_METRICS, 0) | blank)
            below = row.setdefault("callees", dict.fromkeys(_OF_CALLEES, 0))
            row["callees"] = {key: below[key] + (stack[key] or 0) for key in below}
        if callers:
            costs, caller = rows[stack["source"]].setdefault("callers", {}), stack["sources"][-2]
            costs[caller] = costs.get(caller, 0) + stack["cost_ns"]
    return list(rows.values())


def _file(name: str | None, rows: list[Row], texts: dict[str | None, list[str]]) -> dict[str, Any]:
    """Each line's number, text and cost. The rows with no file go by their names."""
    if name is None:
        lines = [(None, row["source"], _cost(row)) for row in rows]
        return {"name": "Tasks and operations", "lines": lines}
    # The rows with a cost come first, and a finding may name their lines again.
    costs = {row["number"]: _cost(row) for row in reversed(rows)}
    text = excerpt(name, texts.get(rows[0]["provenance"], []), costs)
    numbers = sorted(costs.keys() | text.keys())
    return {
        "name": name,
        "lines": [(at, printable(text.get(at, "").expandtabs(4)), costs.get(at)) for at in numbers],
    }


def script(tables: Tables) -> str:
    """The data script `program`."""
    return data_script("program", files(tables))


def files(tables: Tables) -> list[dict[str, Any]]:
    """Each file's `name` and `lines`, with the costliest line's file first."""
    rows = [_placed(tables, row) for row in _with_callers(tables)]
    # A crash can blame a line that has no cost, even in a file that has none.
    findings = tables["findings"]
    callers = [frame.partition(" in ")[0] for stack in findings.column("stack") for frame in stack]
    named = [*findings.column("source"), *tables["failure_holders"].column("holder"), *callers]
    blamed = [_placed(tables, {"source": it, "provenance": it}) for it in dict.fromkeys(named)]
    known = {None, *(row["file"] for row in rows)}
    elsewhere = [row for row in blamed if row["file"] not in known]
    texts = tables.source_text.files_of(row["provenance"] for row in rows + elsewhere)
    rows += [row for row in blamed if row["file"]]
    found = [_file(name, own, texts) for (name,), own in grouped(rows, "file").items()]
    return sorted(found, key=lambda file: file["lines"][0][0] is None)
