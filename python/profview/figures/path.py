"""The critical path: what it was doing over time, and for which source lines."""

from profview.figures import layout
from profview.figures.layout import Figure, Panels
from profview.tables import Tables

BINS = 200
# Each kind of stretch, in words, and its colour.
KINDS = {
    "task": ("task", layout.BLUE),
    "copy": ("copy", layout.GREEN),
    "runtime": ("runtime", layout.VERMILION),
    "processor_wait": ("waiting for a processor", layout.ORANGE),
    "memory_wait": ("waiting for memory", layout.PURPLE),
    "unknown": ("unknown", layout.GREY),
}
NO_SOURCE = "(no operation)"


def over_time(tables: Tables, bins: int = BINS) -> Figure:
    """Each kind's share of each bin."""
    kinds, starts, stops = map(tables["critical_path"].column, ("kind", "start_ns", "stop_ns"))
    panels = Panels(tables, height=190, legend_width=220)
    if kinds:
        bins = min(bins, stops[-1] - starts[0])
        edges = [starts[0] + (stops[-1] - starts[0]) * at // bins for at in range(bins + 1)]
        shares, at = {kind: [0.0] * bins for kind in KINDS}, 0
        for kind, start, stop in zip(kinds, starts, stops, strict=True):
            while start < stop:
                until = min(stop, edges[at + 1])
                shares[kind][at] += (until - start) / (edges[at + 1] - edges[at])
                start, at = until, at + (until == edges[at + 1])
        rows = [{"start_ns": edges[at], "stop_ns": edges[at + 1]} for at in range(bins)]
        traces = [
            panels.steps(name, rows, shares[kind], colour, width=0)
            | {"stackgroup": "path", "fillcolor": layout.faded(colour, 0.85)}
            for kind, (name, colour) in KINDS.items()
            if any(shares[kind])
        ]
        panels.add(
            "<b>Critical path</b>   what it was doing",
            {"tickformat": ".0%", "range": [0, 1]},
            traces,
        )
    return panels.figure("The logs hold no tasks.")


def totals(tables: Tables, top: int = 15) -> Figure:
    """The `top` source lines, each split by kind."""
    rows = tables.rows("critical_path_totals", limit=max(0, top))
    if not rows:
        return layout.note("The logs hold no tasks.")
    unit, axis = layout.time_axis(rows[0]["duration_ns"])
    traces = [
        {"name": name, "y": list(range(len(rows))), "x": times, "marker": {"color": colour}}
        for kind, (name, colour) in KINDS.items()
        if any(times := [row[f"{kind}_ns"] / unit for row in rows])
    ]
    names = [row["source"] or NO_SOURCE for row in rows]
    return layout.ranking(names, traces, axis | {"title": {"text": "time on the critical path"}})
