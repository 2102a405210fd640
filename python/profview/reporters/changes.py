"""The tables that show the changes between two runs."""

from collections.abc import Sequence

from profview import units
from profview.reporters import terms
from profview.reporters.plots.changes import amount, label
from profview.reporters.table_model import Column, TableModel, quantity
from profview.tables import Row, Tables

INCOMPLETE = "A value that is smaller in an incomplete run proves nothing, and is left out."
# A percentage would mislead if the old value is under 10% of the new one, or under this time.
SHORTEST_BASE_NS = 10**6
# The width that is left for a name beside the numbers, in 80 columns.
_NAME_WIDTH = 29


def largest(rows: Sequence[Row], limit: int, runs: Sequence[Tables]) -> TableModel:
    """The largest changes between `runs`, which are the one before and the one after."""
    shown = [row | _amounts(row) | {"name": _name(row, runs)} for row in rows[:limit]]
    columns = [Column("Changes", "what", label), Column("of", "name"), *_columns()]
    return TableModel(columns, shown, len(rows))


def wall_time(parts: Sequence[Row], tables: Tables) -> TableModel:
    """The change of the working time, of its parts, and of the rest of the wall time."""

    def total(name: str, rows: Sequence[Row]) -> Row:
        sums = {key: sum(row[f"{key}_ns"] for row in rows) for key in ("before", "after", "change")}
        return {"part": name} | _amounts(sums | {"unit": "ns", "edit": None})

    def name(row: Row) -> str:
        return terms.time_parts(tables)[row["part"]]

    working = [row for row in parts if row["working"]]
    shown = [
        total("working time", working),
        *(total(f"· {name(row)}", [row]) for row in working),
        *(total(name(row), [row]) for row in parts if not row["working"]),
    ]
    columns = [Column("Wall time", "part"), *_columns()]
    return TableModel(columns, shown if parts else [])


def relative(share: float) -> str:
    """A change as a signed percentage: "+8.3%", "-99%"."""
    near_all = 0.99 < abs(share) < 1
    return "+-"[share < 0] + units.percent(0.99 if near_all else abs(share))


def _columns() -> list[Column]:
    return [
        *(quantity(key, key, str, drop_order=1) for key in ("before", "after")),
        quantity("change", "change", str),
        quantity("", "remark", str),
    ]


def _name(row: Row, runs: Sequence[Tables]) -> str:
    """A change's name. A long file name is given only once: `black_scholes.py:12 → :14`."""
    name, before, after = str(row["name"]), row["before_name"], row["after_name"]
    if len(name) > _NAME_WIDTH and before and after and before != after:
        file, number = runs[1].source_lines[after]
        if runs[0].source_lines[before][0] == file:
            return f"{before} → :{number}"
    return name


def _amounts(row: Row) -> Row:
    return {
        "before": amount(row, "before"),
        "after": amount(row, "after"),
        "change": "+" * (row["change"] > 0) + amount(row, "change"),
        "remark": _remark(row),
    }


def _remark(row: Row) -> str:
    """What an edit did to the line, or else the change as a percentage where that has a meaning."""
    if row["edit"] in ("rewritten", "added", "removed"):
        return str(row["edit"])
    if not row["change"]:
        return ""
    if not row["before"]:
        return "new"
    if row["before"] < max(row["after"] / 10, SHORTEST_BASE_NS * (row["unit"] == "ns")):
        return ""
    return relative(row["change"] / row["before"])
