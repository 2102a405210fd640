"""A memory's address space at the moment that an allocation in it failed."""

from typing import Any

from profview import units
from profview.errors import UsageError
from profview.reporters import terms
from profview.reporters.plots import colours, holders, layout, memory
from profview.reporters.plots.layout import Figure, Trace
from profview.tables import Row, Tables

# Holes narrower than this share of the picture cannot be seen, and are drawn as used.
MIN_HOLE_SHARE = 1 / 1000
MAX_HOLDERS = 6


def used_segments(tables: Tables, failure: int) -> list[Row]:
    """The ranges in use, each with its `holder`, and `start` and `stop` from the lowest address."""
    blocks = [
        row for row in tables.where("failure_blocks", "failure", failure) if row["size_bytes"]
    ]
    if not blocks or any(row["address"] is None for row in blocks):
        return []
    largest = [row["holder"] for row in tables.where("failure_holders", "failure", failure)]
    named = set(largest[:MAX_HOLDERS]) - {None}
    first = blocks[0]["address"]
    min_hole = MIN_HOLE_SHARE * (blocks[-1]["address"] - first)
    merged: list[Row] = []
    for row in blocks:
        start = row["address"] - first
        holder = row["holder"] if row["holder"] in named else "(others)"
        last = merged[-1] if merged else None
        if (
            last
            and start - last["stop"] <= min_hole
            and (holder == last["holder"] or start - last["start"] < min_hole)
        ):
            last["stop"] = start + row["size_bytes"]
        else:
            merged.append({"holder": holder, "start": start, "stop": start + row["size_bytes"]})
    return merged


def figure(tables: Tables, failure: int | None = None) -> Figure:
    """The picture of one finding's failure, or of the first."""
    known = [at for at in tables["findings"].column("failure") if at is not None]
    if failure is not None and failure not in known:
        raise UsageError(f"failure {failure} is behind no finding; choose from {known}")
    if not known:
        return layout.note("No allocation failed.")
    (row,) = tables.where("failures", "id", known[0] if failure is None else failure)
    used = used_segments(tables, row["id"])
    if not used:
        return layout.note("The log gives no addresses. Legate prints them from 26.01 on.")
    end, outside, request = used[-1]["stop"], row["outside_bytes"] or 0, row["requested_bytes"] or 0
    unit, axis = memory.byte_axis(max(end + outside, request))

    def bars(
        name: str, place: str, parts: list[tuple[int, int]], colour: str, **marker: Any
    ) -> Trace:
        return {
            "type": "bar",
            "orientation": "h",
            "name": layout.text(holders.label(tables, name)),
            "y": [place] * len(parts),
            "base": [start / unit for start, _ in parts],
            "x": [(stop - start) / unit for start, stop in parts],
            "marker": {"color": colour, "line": {"width": 0}, **marker},
            "hovertext": [units.size(stop - start) for start, stop in parts],
            "hoverinfo": "text+name",
        }

    bar_styles = layout.bar_styles((part["holder"] for part in used), colours.of_run(tables))
    traces = []
    for name, (colour, pattern) in bar_styles.items():
        parts = [(part["start"], part["stop"]) for part in used if part["holder"] == name]
        traces.append(bars(name, "in use", parts, colour, pattern=pattern))
    if outside:
        traces.append(bars("free, at the two ends", "in use", [(end, end + outside)], layout.GRID))
    traces.append(
        bars(f"refused: {units.size(request)}", "request", [(0, request)], layout.VERMILION)
    )
    frame = layout.base_layout(210)
    frame.update(barmode="overlay", showlegend=True)
    hole = units.size(row["largest_hole_bytes"])
    name, first = terms.name(tables, row["name"]), terms.word(tables, "instance")
    title = f"{name}, from its first {first}; the largest hole is {hole}"
    frame["xaxis"] = axis | {"title": {"text": layout.text(title)}, "gridcolor": layout.TRANSPARENT}
    frame["yaxis"] = {"autorange": "reversed", "ticklabelstandoff": 6}
    return holders.link_legend(tables, {"data": traces, "layout": frame}, bar_styles)
