"""Where the time went: by task or source line, and by node."""

from profview import units
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure, Trace
from profview.tables import Tables, grouped

_COLOURS = {
    "task": layout.BLUE,
    "gpu": layout.GREEN,
    "runtime": layout.VERMILION,
    "mapper": layout.ORANGE,
}


def statistics(tables: Tables, by: str = "name", top: int = 20) -> Figure:
    """The running times of the `top` rows of the statistics."""
    rows = tables.profile.statistics(by).rows(limit=max(0, top))
    if not rows:
        return layout.note("The logs hold no tasks.")
    unit, axis = layout.time_axis(rows[0]["running_ns"])
    traces = [
        layout.time_bars(
            units.kind(category),
            {row["place"]: row["running_ns"] for row in own},
            unit,
            _COLOURS.get(category, layout.PURPLE),
        )
        for (category,), own in grouped(
            (row | {"place": at} for at, row in enumerate(rows)), "category"
        ).items()
    ]
    names = [row["name"] or row["source"] or "(no source line)" for row in rows]
    axis["title"] = {"text": "running time, summed over processors"}
    sources = [row["source"] for row in rows] if by == "source" else []
    figure = layout.bar_chart(names, traces, axis, sources=sources)
    layout.add_caveat(figure["layout"], tables)
    return figure


def _by_node(tables: Tables, traces: list[Trace], axis: dict[str, object]) -> Figure:
    frame = layout.base_layout(280)
    frame.update(yaxis=axis, showlegend=True)
    frame["xaxis"] = {"title": {"text": "node"}, "type": "category", "nticks": 20}
    layout.add_caveat(frame, tables)
    return {"data": traces, "layout": frame}


def node_loads(tables: Tables) -> Figure:
    """Each node's time in the application's tasks."""
    nodes, times = (tables["node_loads"].column(name) for name in ("node", "task_ns"))
    if not any(times):
        return layout.note("The logs hold no tasks but the top-level one.")
    unit, axis = layout.time_axis(max(times))
    mean = sum(times) / len(times) / unit
    traces: list[Trace] = [
        {
            "type": "bar",
            "name": "time in tasks",
            "x": nodes,
            "y": layout.rounded(time / unit for time in times),
            "marker": {"color": layout.BLUE},
        },
        {
            "type": "scatter",
            "mode": "lines",
            "name": "mean",
            "x": [nodes[0], nodes[-1]],
            "y": [mean, mean],
            "line": {"color": layout.ORANGE, "dash": "dash"},
        },
    ]
    return _by_node(tables, traces, axis)


def clocks(tables: Tables) -> Figure:
    """How far ahead of the common clock each node's was."""
    rows, end = tables.rows("clocks"), tables.row("run")["stop_ns"]
    if not any(row["offset_ns"] or row["drift_ppm"] for row in rows):
        return layout.note("The logs show no difference between the nodes' clocks.")
    ahead = {
        "ahead at the start": [-row["offset_ns"] for row in rows],
        "ahead at the end": [end * row["drift_ppm"] / 1e6 - row["offset_ns"] for row in rows],
    }
    unit, axis = layout.time_axis(max(abs(time) for times in ahead.values() for time in times))
    traces = [
        {
            "type": "bar",
            "name": name,
            "x": [row["node"] for row in rows],
            "y": layout.rounded(time / unit for time in times),
            "marker": {"color": colour},
        }
        for (name, times), colour in zip(ahead.items(), layout.PALETTE, strict=False)
    ]
    return _by_node(tables, traces, axis | {"title": {"text": "against the common clock"}})
