"""Where a recorded job's threads were: a row for each stack, and the stacks themselves."""

from profview import units
from profview.reporters.findings import shortened_stack
from profview.reporters.table_model import Column, TableModel, quantity
from profview.tables import Row, Tables

MAX_ROWS, MAX_FRAMES = 6, 9
# A job that is not judged to hang has its threads shown once one has waited this long.
_WAITED_NS = 4 * 10**9
_NAMED = 2
_UNFINISHED = ("running", "stopped", "killed")


def _own(tables: Tables) -> list[Row]:
    """The rows to show, or none if the threads tell nothing about how the job ended."""
    ending = tables.row("run")["ending"]
    if ending not in ("hang", *_UNFINISHED):
        return []
    rows = [row for row in tables.rows("threads") if row["pid"] or row["activity"] == "ended"]
    own = [row for row in rows if row["is_own"]]
    if ending == "hang":
        return own or [row for row in rows if row["activity"] != "launcher"]
    has_waited = any((row["waited_ns"] or 0) >= _WAITED_NS for row in own)
    return own if has_waited or ending == "running" else []


def table_models(
    tables: Tables, rows: int = MAX_ROWS, stacks: int = 1, frames: int = MAX_FRAMES
) -> list[TableModel]:
    """The first `rows` threads, and some `frames` of the first `stacks` of them."""
    own = _own(tables)
    shown = own[:rows]
    texts = tables.source_text.of(row["provenance"] for row in shown) if shown else {}
    cells = [row | {"place": _place(row), "text": texts.get(row["provenance"])} for row in shown]
    columns = [
        Column("Threads", "name"),
        Column("at", "place"),
        Column("doing", "doing"),
        Column("in", "call", drop_order=1),
        quantity("for", "waited_ns", units.duration),
        quantity("CPU", "cpu_share", units.percent),
        Column("text", "text", code=True, beneath=True),
    ]
    filled = [column for column in columns if any(row[column.key] is not None for row in cells)]
    is_hang = tables.row("run")["ending"] == "hang"
    with_stack = [row for row in shown if len(row["stack"]) > 1 and is_hang]
    return (
        [TableModel(filled, cells, len(own)), *(_stack(row, frames) for row in with_stack[:stacks])]
        if own
        else []
    )


def sentences(tables: Tables) -> str | None:
    """What the first threads of an unfinished job do. A hang's finding says that itself."""
    own = _own(tables)
    if not own or tables.row("run")["ending"] == "hang":
        return None
    more = f"and {len(own) - _NAMED:,} more" if own[_NAMED:] else ""
    return "; ".join(filter(None, [*map(_clause, own[:_NAMED]), more]))


def _clause(row: Row) -> str:
    call = f" in `{row['call']}`" if row["call"] else ""
    place = f" at {place}" if (place := _place(row)) else ""
    waited = f" for {units.duration(row['waited_ns'])}" if row["waited_ns"] else ""
    return f"{row['name']} {row['doing']}{call}{place}{waited}"


def _place(row: Row) -> str | None:
    function = "the program's end" if row["function"] == "Py_FinalizeEx" else row["function"]
    return row["source"] or function or None


def brief(tables: Tables) -> list[TableModel]:
    """For the terminal, where a finding that has a line has already shown the stack to it."""
    lacks_line = any(not row["source"] for row in _own(tables)[:1])
    return table_models(tables, stacks=int(lacks_line))


def _stack(row: Row, most: int) -> TableModel:
    frames = shortened_stack(row["stack"], most)
    title = f"Stack of {row['name']}, outermost first"
    return TableModel([Column(title, "frame", code=True)], [{"frame": each} for each in frames])
