"""The tables of what each source line cost, and of where the wall time went."""

from collections.abc import Sequence

from profview import units
from profview.reporters import terms
from profview.reporters.table_model import Column, TableModel, quantity, unless_zero
from profview.tables import Row, Tables

TOP_LINES = 5
COST = quantity("cost", "cost_ns", units.duration)
SHARE = quantity("share", "share", units.percent)
STEPS_SHARE = quantity("of steps", "steps_share", units.percent, drop_order=6)
_TEXT = Column("text", "text", code=True)
_WARM_UP = unless_zero("warm-up", "warm_up_ns")
_DATA = [
    unless_zero("copies", "copies", units.number, drop_order=1),
    unless_zero("copied", "copy_bytes", units.size),
    unless_zero("in copies", "copy_ns", drop_order=2),
    unless_zero("written", "written_bytes", units.size),
    unless_zero("held", "held_bytes", units.size),
]


def legend(tables: Tables) -> str:
    """What the columns of times mean."""
    own, runtime = terms.time_parts(tables)["own_code"], terms.word(tables, "runtime")
    but = ", which excludes cuPyNumeric's own" if terms.is_legate(tables) else ""
    return (
        "Cost is wall time, without warm-up. It includes the idle time after stalls (waits for a "
        f'result) and during {own}{but}. "In tasks", "{runtime}" and first calls are summed over '
        "processors, and so are copies that run at once."
    )


def _times(tables: Tables) -> list[Column]:
    return [
        COST,
        SHARE._replace(drop_order=5),
        STEPS_SHARE,
        unless_zero("ops", "operations", units.number, drop_order=2),
        unless_zero("in tasks", "task_ns"),
        unless_zero("median", "median_task_ns", drop_order=4),
        unless_zero(terms.word(tables, "runtime"), "runtime_ns", drop_order=1),
        unless_zero("stalls", "stalls", units.number, drop_order=3),
        unless_zero("idle", "stall_ns"),
        unless_zero(terms.time_parts(tables)["own_code"], "own_ns"),
    ]


def _line_table(
    tables: Tables,
    title: str,
    columns: Sequence[Column],
    rows: Sequence[Row],
    total: int | None = None,
) -> TableModel:
    """`rows` under their lines, with only the columns that hold something."""
    filled = [column for column in columns if any(row[column.key] for row in rows)]
    return TableModel([Column(title, "source", terms.names(tables)), *filled], rows, total)


def noun(tables: Tables) -> str:
    """What the rows of `lines` are."""
    return "lines" if any(tables["lines"].column("provenance")) else "tasks"


def _described(rows: Sequence[Row]) -> tuple[Column, list[Row]]:
    """A column that says what each line does: its text or, lacking that, what it called."""
    described = [row | {"text": row["text"] or _calls(row)} for row in rows]
    has_text = any(row["text"] for row in rows)
    return _TEXT if has_text else _TEXT._replace(header="calls"), described


def _calls(row: Row) -> str | None:
    names = [name.rpartition("::")[2] for name in row["functions"]]
    return f"({', '.join(names[:4])})" if names and row["provenance"] else None


def top(tables: Tables) -> TableModel:
    """The costliest lines for the summary: those of the steps, where the run has steps."""
    costs = tables["lines"].column("steps_cost_ns")
    if not any(costs):
        text, rows = _described([row for row in tables.lines(TOP_LINES) if row["cost_ns"]])
        return _line_table(
            tables, f"Costliest {noun(tables)}", [COST, SHARE, text], rows, len(costs)
        )
    rows = tables.lines(TOP_LINES, largest="steps_cost_ns")
    text, rows = _described([row for row in rows if row["steps_cost_ns"]])
    columns = [COST._replace(key="steps_cost_ns"), SHARE._replace(key="steps_share"), text]
    title = f"Costliest {noun(tables)} in steps"
    return _line_table(tables, title, columns, rows, len(costs) - costs.count(0))


def times(tables: Tables, limit: int) -> TableModel:
    """The costliest lines, with what their time went on."""
    text, rows = _described(tables.lines(limit))
    columns = [*_times(tables), text._replace(beneath=True)]
    return _line_table(tables, noun(tables).capitalize(), columns, rows, len(tables["lines"]))


def everything(tables: Tables, limit: int) -> TableModel:
    """The costliest lines with all of their columns, for a page."""
    text, rows = _described(tables.lines(limit))
    columns = [*_times(tables), *_DATA, _WARM_UP, text]
    return _line_table(tables, f"Cost of {noun(tables)}", columns, rows, len(tables["lines"]))


def data(tables: Tables, limit: int) -> TableModel:
    """The lines that copied and wrote the most."""

    def moved(row: Row) -> int:
        return int(row["copy_bytes"] + (row["written_bytes"] or 0))

    rows = sorted(filter(moved, tables.lines()), key=moved, reverse=True)
    return _line_table(tables, "Copies and writes", _DATA, rows[:limit], len(rows))


def warm_up(tables: Tables, limit: int) -> TableModel:
    """The lines with the most warm-up: the extra time of a task's first calls."""
    rows = [row for row in tables.lines() if row["warm_up_ns"]]
    text, shown = _described(sorted(rows, key=lambda row: -row["warm_up_ns"])[:limit])
    return _line_table(tables, "First calls", [_WARM_UP, text], shown, len(rows))


def wall_time(tables: Tables) -> TableModel:
    """The parts of the run, which add up to it."""
    columns = [
        Column("Wall time", "part", terms.time_parts(tables).__getitem__),
        quantity("time", "duration_ns", units.duration),
        SHARE,
    ]
    rows = [row for row in tables.rows("wall_time") if row["duration_ns"]]
    if any(row["steps_share"] for row in rows):
        columns.append(unless_zero("of steps", "steps_share", units.percent))
    return TableModel(columns, rows)


def missing_text(tables: Tables, limit: int | None) -> str | None:
    """A note on the files whose text the first `limit` lines lack."""
    files: dict[str, bool] = {}
    for row in tables.lines(limit):
        if row["source"] in tables.source_lines:
            name, _ = tables.source_lines[row["source"]]
            files[name] = files.get(name, False) or bool(row["text"])
    if not (names := [name for name, has_text in files.items() if not has_text]):
        return None
    return (
        f"No text for {', '.join(names)}: keep the program, as it was when it ran, beside the "
        "logs, or name its folder with --source-root."
    )
