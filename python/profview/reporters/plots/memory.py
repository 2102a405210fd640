"""Live bytes against capacity. As in the timeline, static memory is green and dynamic orange."""

from collections.abc import Sequence
from typing import Any

from profview import units
from profview.errors import UsageError
from profview.reporters import terms
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure, Panels, Trace
from profview.tables import Row, Tables, grouped

MAX_MEMORIES = 6
NOTHING_HELD = "The logs show nothing in any memory."
# A capacity further than this above the data would flatten it, so the panel says it is magnified.
MAX_CAPACITY_RATIO = 10

_COLOURS = {"static": layout.GREEN, "dynamic": layout.ORANGE, "held": layout.BLUE}
_MEANINGS = {
    "static": "a pool of fixed size, reserved at start-up",
    "dynamic": "taken on demand, outside the pools; its capacity is the most that it held",
    "unknown": "no loaded log gives its capacity",
}


def byte_axis(top: float) -> tuple[int, dict[str, Any]]:
    """The unit for bytes up to `top`, and an axis in that unit."""
    unit, name = layout.byte_unit(top)
    axis = {"ticksuffix": f" {name}", "hoverformat": ",.4~r", "range": [0, 1.08 * top / unit or 1]}
    return unit, axis


def axis_top(peak: float, capacity: float | None) -> float:
    """The top of a panel's y axis: the capacity, unless that would flatten the data."""
    return capacity if capacity and peak < capacity <= MAX_CAPACITY_RATIO * peak else peak


def magnified_share(top: float, capacity: int | None) -> float | None:
    """The share of `capacity` that a panel which reaches `top` shows, if it is magnified."""
    return top / capacity if capacity and 0 < top < capacity else None


def capacity_line(
    panels: Panels, rows: Sequence[Row], capacity: int, unit: int, top: float, model: str = "static"
) -> Trace:
    """A capacity, as a line across the whole of `rows`, in a panel that reaches `top`."""
    whole = [{"start_ns": rows[0]["start_ns"], "stop_ns": rows[-1]["stop_ns"]}]
    limit, dash = ("high-water mark", "dot") if model == "dynamic" else ("capacity", "dash")
    name = f"{limit} {units.size(capacity)}" + " (off scale)" * (capacity > top)
    line = panels.steps(name, whole, [capacity / unit], _COLOURS[model], dash=dash)
    return line | {"hoverinfo": "skip"}


def title(tables: Tables, row: Row, more: str = "") -> str:
    """A memory's or group's name and peak, with what its capacity model means beneath."""
    name = terms.name(tables, row["name"]) if "name" in row else group_name(tables, row)
    if terms.is_legate(tables) and terms.is_legions(tables, row):
        name = units.capitalized(name)
    phrase = f"<b>{layout.text(name)}</b>   peak {layout.text(peak_text(row) + more)}"
    if not terms.is_legions(tables, row):
        return phrase
    model = row["capacity_model"]
    meaning = _MEANINGS[model] if terms.is_legate(tables) else f"{model}: {_MEANINGS[model]}"
    if model == "dynamic" and row.get("declared_capacity_bytes"):
        meaning += f", and its limit is {units.size(row['declared_capacity_bytes'])}"
    return f'{phrase}<br><span style="font-size:12px">{units.capitalized(meaning)}</span>'


def add_panel(panels: Panels, tables: Tables, heading: str, row: Row, bins: list[Row]) -> None:
    """Add the panel of one memory or group, which has one capacity model."""
    model = "held" if row["kind"] == "arrays" else row["capacity_model"]
    has_capacity = model == "static" or (model == "dynamic" and terms.is_legions(tables, row))
    capacity = row["capacity_bytes"] if has_capacity else None
    top = axis_top(max(bin_["max_bytes"] for bin_ in bins), capacity)
    unit, axis = byte_axis(top)
    colour, share = _COLOURS.get(model, layout.GREY), magnified_share(top, capacity)
    levels = (bin_["max_bytes"] / unit for bin_ in bins)
    name = "in use" if terms.is_legate(tables) and model != "held" else model
    trace = panels.steps(name, bins, levels, colour)
    # A magnified curve has no fill, since a full panel reads as a full memory.
    if share is None and model == "dynamic":
        pattern = {"shape": "/", "fgcolor": colour, "bgcolor": layout.TRANSPARENT, "solidity": 0.15}
        trace |= {"fill": "tozeroy", "fillpattern": pattern}
    elif share is None:
        trace |= {"fill": "tozeroy", "fillcolor": layout.faded(colour, 0.4)}
    lines = [capacity_line(panels, bins, capacity, unit, top, model)] if capacity else []
    panels.add(heading, axis, [trace, *lines], share)


def is_negligible(row: Row, largest: int) -> bool:
    """Whether a group held too little to draw.

    For static memory that is under 1 MiB and under 0.1% of each capacity. For other memory it is
    under 16 MiB and under 1% of the `largest` peak.
    """
    if row["capacity_model"] == "static":
        return bool(row["peak_bytes"] < 1 << 20 and row["fullest_utilization"] < 0.001)
    return not _matters(row, largest)


def group_name(tables: Tables, row: Row) -> str:
    """A row of `memory_overview`, as a title."""
    return units.capitalized(terms.memory_group(tables, row))


def peak_text(row: Row) -> str:
    """A memory's or group's peak: "2.25 MiB of 16 MiB (14%)"."""
    partial = row["peak_is_lower_bound"]
    peak = ("≥ " if partial else "") + units.size(row["peak_bytes"])
    if row["capacity_model"] != "static":
        return peak
    share = units.percent(row["peak_utilization"], at_least=partial)
    return f"{peak} of {units.size(row['capacity_bytes'])} ({share})"


def _matters(row: Row, largest: int) -> bool:
    """False for a memory that held only small things such as futures, while another held data."""
    is_tight = (
        row["capacity_model"] == "static" and row["peak_utilization"] >= 1 / MAX_CAPACITY_RATIO
    )
    return bool(is_tight or row["peak_bytes"] >= min(16 << 20, largest / 100))


def fullest(tables: Tables, limit: int) -> list[Row]:
    """The memories that findings name, then the fullest of each kind and capacity model."""
    used = [row for row in tables.rows("memories", largest="peak_bytes") if row["peak_bytes"]]
    by_id = {row["id"]: row for row in used}
    named = [by_id[found] for found in tables["findings"].column("memory") if found in by_id]
    groups = grouped(used, "kind", "capacity_model").values()
    others = [max(rows, key=lambda row: row["peak_utilization"] or 0) for rows in groups]
    others = [row for row in others if _matters(row, used[0]["peak_bytes"])]
    sampled = [row for row in used if row["samples"]]
    return list({row["id"]: row for row in named + others + sampled}.values())[:limit]


def choose(tables: Tables, wanted: Sequence[str]) -> list[Row]:
    """The memories with these ids or names."""
    rows, wanted = tables.rows("memories"), [terms.legions_memory(tables, it) for it in wanted]
    known = {row[key].lower(): row for row in rows for key in ("id", "name")}
    if unknown := [name for name in wanted if name.lower() not in known]:
        example = f", such as {terms.name(tables, rows[-1]['name'])!r}" if rows else ""
        raise UsageError(f"there is no memory {unknown[0]!r}; give an id or a name{example}")
    exact = {row["name"]: row for row in rows}
    return [exact.get(name) or known[name.lower()] for name in wanted]


def figure(tables: Tables, wanted: Sequence[str] | None = None, bins: int = layout.BINS) -> Figure:
    """One panel for each of the `wanted` memories, or of the fullest of each kind."""
    memories = fullest(tables, MAX_MEMORIES) if wanted is None else choose(tables, wanted)
    binned = tables.profile.memory_utilization("memory", bins, [row["id"] for row in memories])
    series = grouped(binned.rows(), "memory")
    panels = Panels(tables)
    for row in memories:
        if rows := series.get((row["id"],)):
            add_panel(panels, tables, title(tables, row), row, rows)
    return panels.figure(NOTHING_HELD)
