"""The cost of lines, added up by statement, function, call stack or cuPyNumeric function."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from profview import units
from profview.reporters import lines, terms
from profview.reporters.table_model import Column, TableModel, unless_zero
from profview.tables import Row, Tables

# The summary names a function that has this share of the cost, and at most two of them.
_CONCENTRATED, _MOST_NAMED = 0.4, 2
# A function with all of the cost, such as `main`, says nothing of where it is.
_EVERYTHING = 0.995
_MODULE, _NO_LINE = "<module>", "(no line)"
_MOST_LISTED = 3

_AMOUNTS = [
    lines.COST,
    lines.SHARE._replace(drop_order=1),
    lines.STEPS_SHARE._replace(drop_order=2),
    unless_zero("ops", "operations", units.number, drop_order=5),
    unless_zero("copied", "copy_bytes", units.size, drop_order=6),
    unless_zero("written", "written_bytes", units.size, drop_order=4),
    unless_zero("held", "held_bytes", units.size, drop_order=3),
]
_TOTALS = [column._replace(key=f"total_{column.key}") for column in _AMOUNTS]
_TOTALS[:1] = [_TOTALS[0]._replace(header="with callees"), unless_zero("own lines", "cost_ns")]


def _function_name(row: Row) -> str:
    if row["function"] and row["function"] != _MODULE:
        return f"{row['function']} ({row['file']})"
    if row["file"]:
        return f"{row['file']}, top level" if row["function"] else str(row["file"])
    return _NO_LINE


def _function(row: Row) -> tuple[str, str]:
    return _function_name(row), units.some_of(row["callers"], _MOST_LISTED)


def _statement(row: Row) -> tuple[str, str]:
    is_long = row["last_line"] and not row["source"].endswith(f":{row['last_line']}")
    return f"{row['source']}-{row['last_line']}" if is_long else row["source"], row["text"]


def _stack(row: Row) -> tuple[str, str]:
    *callers, name = row["stack"] or [row["source"]]
    return f"{name} [{row['scope']}]" if row["scope"] else name, ", from ".join(reversed(callers))


def _operation(row: Row) -> tuple[str, str]:
    sources = [source for source in row["sources"] if source != row["name"]]
    return row["name"], units.some_of(sources, _MOST_LISTED)


class Grouping(NamedTuple):
    """One way to add up the lines."""

    table: str
    title: str
    note: str
    """What the text beneath a row is."""
    describe: Callable[[Row], tuple[str, str]]
    """A row's name, and that text."""


GROUPINGS = {
    "statement": Grouping("statements", "Statements", "text", _statement),
    "function": Grouping("functions", "Functions", "called from", _function),
    "stack": Grouping("stacks", "Call stacks", "called from", _stack),
    "operation": Grouping("api_functions", "Operations", "lines", _operation),
}


def rows(tables: Tables, by: str, limit: int | None = None) -> list[Row]:
    """The first rows of a grouping's table, as `--json` has them."""
    found = tables.rows(GROUPINGS[by].table, limit=limit)
    if by != "statement":
        return found
    return [row | {"text": tables.statement_text(row)} for row in found]


def table_model(tables: Tables, by: str, limit: int) -> TableModel:
    """The costliest rows of a grouping, with only the columns that hold something."""
    name, title, note, describe = GROUPINGS[by]
    found = rows(tables, by, limit)
    if by == "operation":
        # The program's own time has a row already. What is left of its task only lacks a line.
        def place(name: str) -> str:
            return _NO_LINE if terms.is_program(tables, name) else name

        found = [
            it | {"name": place(it["name"]), "sources": map(place, it["sources"])} for it in found
        ]
    shown = [row | dict(zip(("label", "text"), describe(row), strict=True)) for row in found]
    has_totals = any(row.get("total_cost_ns") for row in found)
    text = Column(note, "text", code=by == "statement")
    columns = [*(_TOTALS if has_totals else _AMOUNTS), text._replace(beneath=True)]
    filled = [column for column in columns if any(row[column.key] for row in shown)]
    return TableModel(
        [Column(title, "label", terms.names(tables)), *filled], shown, len(tables[name])
    )


def table_models(tables: Tables, limit: int) -> dict[str, TableModel]:
    """The groupings that say more than the lines do, by their titles on a page."""
    has_more = {
        "function": any(
            name not in (None, _MODULE) for name in tables["functions"].column("function")
        ),
        "stack": any(len(stack) > 1 for stack in tables["stacks"].column("stack")),
        "operation": "function" in tables["api_functions"].column("kind"),
    }
    return {
        f"Cost of {GROUPINGS[by].title.lower()}": table_model(tables, by, limit)
        for by in has_more
        if has_more[by]
    }


def missing_evidence(tables: Tables, by: str) -> str | None:
    """A note on what a grouping lacks in this run, and how to get it."""
    if lines.noun(tables) == "tasks":
        return "The logs name no source lines, so the rows are tasks."
    if by == "operation":
        if "function" in tables["api_functions"].column("kind"):
            return None
        return (
            "The logs name no cuPyNumeric functions, so the rows are tasks. Legate logs them from "
            "26.01 on, and `profview record` does for earlier releases too."
        )
    is_recorded = any(cost is not None for cost in tables["functions"].column("total_cost_ns"))
    notes = []
    if by != "statement" and not is_recorded:
        notes += ["These logs have no call stacks; run the job under `profview record` for those."]
    if by == "statement" or (by == "function" and not is_recorded):
        notes += filter(None, [lines.missing_text(tables, None)])
    return " ".join(notes) or None


def concentration(tables: Tables) -> str | None:
    """A sentence on the `costly_functions`."""
    clauses = costly_functions(tables)
    return clauses and f"The function {clauses}. See `profview lines --by function`."


def costly_functions(tables: Tables) -> str | None:
    """A clause on each function that holds much of the cost, which no single line would show."""
    if lines.noun(tables) == "tasks":
        return None
    every = tables.rows("functions")
    in_steps = any(row["steps_share"] is not None for row in every)
    key = "steps_share" if in_steps else "share"

    def share(row: Row) -> float:
        return float(row[f"total_{key}"] or row[key] or 0)

    def line_count(row: Row) -> int:
        return int(row["total_lines"] or len(row["sources"]))

    named = [row for row in every if row["function"] not in (None, _MODULE) and line_count(row) > 1]
    found = [row for row in named if _CONCENTRATED <= share(row) < _EVERYTHING]
    # Of a function and its caller, the inner one says more.
    found.sort(key=lambda row: (line_count(row), -len(row["sources"])))
    # A caller with no more lines than the function before it only wraps that.
    wrappers = [
        outer
        for inner, outer in pairwise(found)
        if line_count(outer) == line_count(inner) and share(outer) == share(inner)
    ]
    found = [row for row in found if row not in wrappers][:_MOST_NAMED]
    clauses = [
        f"{_function_name(row)} takes {units.percent(share(row))}"
        f"{'' if at else ' of the steps' if in_steps else ' of the cost'} on "
        f"{units.count(line_count(row), 'line')}"
        + (", with the functions that it calls" if line_count(row) > len(row["sources"]) else "")
        for at, row in enumerate(found)
    ]
    return "; ".join(clauses) or None
