"""Live bytes against capacity. Static memory is solid blue, and dynamic memory hatched orange."""

from collections.abc import Sequence
from typing import Any

from profview import units
from profview.errors import UsageError
from profview.figures import layout
from profview.figures.layout import Figure, Panels, Trace
from profview.tables import Row, Tables, grouped

MOST_MEMORIES = 6
# A capacity further than this above the data would flatten it, and is named instead of drawn.
MOST_HEADROOM = 10

_COLOURS = {"static": layout.BLUE, "dynamic": layout.ORANGE, "held": layout.GREEN}


def byte_axis(top: float) -> tuple[int, dict[str, Any]]:
    """The unit for bytes up to `top`, and an axis in that unit."""
    unit, name = layout.scale(top, 1024, layout.BYTE_UNITS)
    axis = {"ticksuffix": f" {name}", "hoverformat": ",.4~r", "range": [0, 1.08 * top / unit or 1]}
    return unit, axis


def headroom(peak: float, capacity: float | None) -> float:
    """How high a panel must reach: to the capacity, unless that would hide the data."""
    return capacity if capacity and peak < capacity <= MOST_HEADROOM * peak else peak


def capacity_line(
    panels: Panels, rows: Sequence[Row], capacity: int, unit: int, top: float
) -> Trace:
    """A static capacity, as a line across the whole of `rows`, in a panel that reaches `top`."""
    whole = [{"start_ns": rows[0]["start_ns"], "stop_ns": rows[-1]["stop_ns"]}]
    name = f"capacity {units.size(capacity)}" + " (off scale)" * (capacity > top)
    line = panels.steps(name, whole, [capacity / unit], layout.BLUE, dash="dash")
    return line | {"hoverinfo": "skip"}


def add_panel(panels: Panels, title: str, series: dict[str, list[Row]]) -> None:
    """Add a panel with one area for each capacity model in `series`."""
    peak = max(row["max_bytes"] for rows in series.values() for row in rows)
    capacity = series["static"][0]["capacity_bytes"] if "static" in series else None
    top = headroom(peak, capacity)
    unit, axis = byte_axis(top)
    traces = []
    for model in sorted(series, key=lambda model: model == "static"):
        rows, colour = series[model], _COLOURS.get(model, layout.GREY)
        trace = panels.steps(model, rows, (row["max_bytes"] / unit for row in rows), colour)
        if model == "dynamic":
            pattern = {"shape": "/", "fgcolor": colour, "bgcolor": layout.CLEAR, "solidity": 0.15}
            trace |= {"fill": "tozeroy", "fillpattern": pattern}
        elif model != "combined":
            trace |= {"fill": "tozeroy", "fillcolor": layout.faded(colour, 0.4)}
        traces.append(trace)
    if capacity:
        traces.append(capacity_line(panels, series["static"], capacity, unit, top))
    panels.add(title, axis, traces)


def peak_words(row: Row) -> str:
    """A memory's or group's peak: "2.25 MiB of 16 MiB (14%)"."""
    partial = row["peak_is_lower_bound"]
    peak = ("≥ " if partial else "") + units.size(row["peak_bytes"])
    if row["capacity_model"] != "static":
        return peak
    share = units.percent(row["peak_utilization"], at_least=partial)
    return f"{peak} of {units.size(row['capacity_bytes'])} ({share})"


def _matters(row: Row, largest: int) -> bool:
    """False for a memory that only ever held a few futures, beside one that held data."""
    return bool(row["peak_bytes"] >= min(1 << 20, largest / 1000))


def fullest(tables: Tables, most: int) -> list[Row]:
    """The memories that findings name, then the fullest of each kind and capacity model."""
    used = [row for row in tables.rows("memories", largest="peak_bytes") if row["peak_bytes"]]
    by_id = {row["id"]: row for row in used}
    named = [by_id[found] for found in tables["findings"].column("memory") if found in by_id]
    groups = grouped(used, "kind", "capacity_model").values()
    others = [max(rows, key=lambda row: row["peak_utilization"] or 0) for rows in groups]
    others = [row for row in others if _matters(row, used[0]["peak_bytes"])]
    sampled = [row for row in used if row["samples"]]
    return list({row["id"]: row for row in named + others + sampled}.values())[:most]


def choose(tables: Tables, wanted: Sequence[str]) -> list[Row]:
    """The memories with these ids or names."""
    known = {row[key]: row for row in tables.rows("memories") for key in ("id", "name")}
    if unknown := [name for name in wanted if name not in known]:
        example = f", such as {next(reversed(known))!r}" if known else ""
        raise UsageError(f"there is no memory {unknown[0]!r}; give an id or a name{example}")
    return [known[name] for name in wanted]


def figure(tables: Tables, wanted: Sequence[str] | None = None, bins: int = layout.BINS) -> Figure:
    """One panel for each of the `wanted` memories, or of the fullest of each kind."""
    memories = fullest(tables, MOST_MEMORIES) if wanted is None else choose(tables, wanted)
    binned = tables.profile.memory_utilization("memory", bins, [row["id"] for row in memories])
    series = grouped(binned.rows(), "memory")
    panels = Panels(tables)
    for row in memories:
        if rows := series.get((row["id"],)):
            title = f"<b>{layout.text(row['name'])}</b>   peak {layout.text(peak_words(row))}"
            model = "held" if row["kind"] == "arrays" else row["capacity_model"]
            add_panel(panels, title, {model: rows})
    return panels.figure("No memory holds a logged instance.")
