"""How long each step of the program's loop took."""

from profview import units
from profview.reporters import terms
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure, Trace
from profview.tables import Tables

_COLOURS = {"step": layout.BLUE, "warm-up": layout.GREY, "slow step": layout.VERMILION}


def figure(tables: Tables, bins: int = layout.BINS) -> Figure:
    """A bar for each step. With more than `bins` steps, a bar shows the longest of several."""
    if not len(tables["step_totals"]):
        return layout.note("No loop was found in this run.")
    table, median = tables["steps"], tables.row("step_totals")["median_ns"]
    numbers, times, are_warm_up, are_slow, sources, tasks = map(
        table.column, ("step", "duration_ns", "warm_up", "slow", "source", "task")
    )
    width = -(-len(times) // bins)
    groups = (range(start, min(start + width, len(times))) for start in range(0, len(times), width))
    shown: dict[str, list[int]] = {name: [] for name in _COLOURS}
    for at in (max(group, key=times.__getitem__) for group in groups):
        shown["warm-up" if are_warm_up[at] else "slow step" if are_slow[at] else "step"].append(at)

    # Warm-up can take hundreds of times as long as a step, and would flatten all other bars.
    longest = max(times)
    steady = max((times[at] for at in shown["step"] + shown["slow step"]), default=longest)
    top = min(longest, 2 * steady)
    unit, axis = layout.time_axis(top)

    def label(at: int) -> str:
        place = sources[at] or tasks[at]
        said = f"step {numbers[at]}: {units.duration(times[at])}"
        return layout.text(f"{said}, in {terms.name(tables, place)}" if place else said)

    traces: list[Trace] = [
        {
            "type": "bar",
            "name": name,
            "x": [numbers[at - at % width] + (width - 1) / 2 for at in bars],
            "y": layout.rounded(times[at] / unit for at in bars),
            "width": 0.85 * width,
            "hovertext": list(map(label, bars)),
            "hoverinfo": "text",
            "marker": {"color": _COLOURS[name], "line": {"width": 0}},
        }
        for name, bars in shown.items()
        if bars
    ]
    line: Trace = {"type": "scatter", "mode": "lines", "hoverinfo": "name"}
    line |= {"name": f"median, {units.duration(median)}", "y": [median / unit] * 2}
    line |= {"x": [numbers[0] - 0.5, numbers[-1] + 0.5]}
    line |= {"line": {"color": layout.ORANGE, "dash": "dash", "width": 1.5}}
    frame = layout.base_layout(280)
    title = "step" if width == 1 else f"step (each bar is the longest of {width:,})"
    frame["xaxis"] = {"title": {"text": title}, "tickformat": ",d", "showgrid": False}
    frame["xaxis"]["range"] = [numbers[0] - 0.5, numbers[0] + width * -(-len(times) // width) - 0.5]
    if len(times) < 10:
        frame["xaxis"]["dtick"] = 1
    frame.update(yaxis=axis | {"range": [0, 1.05 * top / unit]}, showlegend=True, barmode="overlay")
    if longest > top:
        layout.add_footnote(frame, f"Warm-up is cut off; it reaches {units.duration(longest)}.")
    return layout.with_warning({"data": [*traces, line], "layout": frame}, layout.caveat(tables))
