"""Where the time went: by task or source line, and by node."""

from profview import units
from profview.reporters import terms
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure, Trace
from profview.reporters.plots.path import NO_SOURCE
from profview.tables import Tables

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
    times: dict[str, dict[int, int]] = {}
    for at, row in enumerate(rows):
        times.setdefault(row["category"], {})[at] = row["running_ns"]
    bars = [
        (terms.word(tables, units.kind(key)), _COLOURS.get(key, layout.PURPLE), times[key])
        for key in times
    ]
    names = [terms.running_task(tables, row["name"] or row["source"] or NO_SOURCE) for row in rows]
    sources = [row["source"] for row in rows] if by == "source" else []
    title = "running time, summed over processors"
    chart = layout.time_chart(title, names, bars, rows[0]["running_ns"], sources)
    return layout.with_warning(chart, layout.caveat(tables))


def _by_node(tables: Tables, traces: list[Trace], axis: dict[str, object]) -> Figure:
    frame = layout.base_layout(280)
    frame.update(yaxis=axis, showlegend=True)
    frame["xaxis"] = {"title": {"text": terms.process(tables)}, "type": "category", "nticks": 20}
    return layout.with_warning({"data": traces, "layout": frame}, layout.caveat(tables))


def _bars(name: str, nodes: list[int], times: list[float], unit: int, colour: str) -> Trace:
    heights = layout.rounded(time / unit for time in times)
    return {"type": "bar", "name": name, "x": nodes, "y": heights, "marker": {"color": colour}}


def node_loads(tables: Tables) -> Figure:
    """Each node's time in the application's tasks."""
    nodes, times = (tables["node_loads"].column(name) for name in ("node", "task_ns"))
    if not any(times):
        return layout.note("The logs hold no task that the program launched.")
    unit, axis = layout.time_axis(max(times))
    mean = sum(times) / len(times) / unit
    line: Trace = {"type": "scatter", "mode": "lines", "name": "mean", "x": [nodes[0], nodes[-1]]}
    line |= {"y": [mean, mean], "line": {"color": layout.ORANGE, "dash": "dash"}}
    return _by_node(tables, [_bars("time in tasks", nodes, times, unit, layout.BLUE), line], axis)


def clocks(tables: Tables) -> Figure:
    """How far ahead of the common clock each node's was."""
    rows, end = tables.rows("clocks"), tables.row("run")["stop_ns"]
    if not any(row["offset_ns"] or row["drift_ppm"] for row in rows):
        return layout.note(
            f"The logs show no difference between the {terms.process(tables)}s' clocks."
        )
    ahead = {
        "ahead at the start": [-row["offset_ns"] for row in rows],
        "ahead at the end": [end * row["drift_ppm"] / 1e6 - row["offset_ns"] for row in rows],
    }
    unit, axis = layout.time_axis(max(abs(time) for times in ahead.values() for time in times))
    traces = [
        _bars(name, [row["node"] for row in rows], times, unit, colour)
        for (name, times), colour in zip(ahead.items(), layout.PALETTE, strict=False)
    ]
    return _by_node(tables, traces, axis | {"title": {"text": "against the common clock"}})
