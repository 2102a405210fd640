"""Speed-up and efficiency over the size of the machine, and the parts of a step at each size."""

from collections import Counter

from profview import units
from profview.reporters import scaling_report
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure, Trace
from profview.reporters.scaling import Scaled

MAX_PARTS = len(layout.PALETTE)


def figure(scaled: Scaled) -> Figure:
    """The time per step on the left and the efficiency on the right, each beside its ideal."""
    sizes = [row[scaled.by] for row in scaled.runs]
    longest = max(row["step_ns"] for row in scaled.runs)
    unit, time_axis = layout.time_axis(longest)
    hover = [
        layout.text(
            f"{row['run']}: {units.duration(row['step_ns'])}, speed-up {row['speedup']:,.2f}, "
            f"efficiency {units.percent(row['efficiency'])}"
        )
        for row in scaled.runs
    ]
    measured: Trace = {"type": "scatter", "mode": "lines+markers", "name": "measured", "x": sizes}
    measured |= {"line": {"color": layout.BLUE}, "hovertext": hover, "hoverinfo": "text"}
    ideal: Trace = {"type": "scatter", "mode": "lines", "x": sizes, "hoverinfo": "name"}
    ideal |= {"name": f"perfect {scaled.mode} scaling"}
    ideal |= {"line": {"color": layout.GREY, "dash": "dash", "width": 1.5}}
    right = {"xaxis": "x2", "yaxis": "y2", "showlegend": False}
    efficiencies = [row["efficiency"] for row in scaled.runs]
    traces = [
        ideal | {"y": [row["ideal_step_ns"] / unit for row in scaled.runs]},
        measured | {"y": [row["step_ns"] / unit for row in scaled.runs]},
        ideal | right | {"y": [1] * len(sizes)},
        measured | right | {"y": efficiencies},
    ]
    size_axis: Trace = {"type": "log", "tickvals": sorted(set(sizes)), "tickformat": ",d"}
    size_axis |= {"title": {"text": scaling_report.size_name(scaled)}, "gridcolor": layout.GRID}
    frame = layout.base_layout(340)
    frame["xaxis"] = size_axis | {"domain": [0, 0.44]}
    frame["xaxis2"] = size_axis | {"domain": [0.56, 1], "anchor": "y2"}
    frame["yaxis"] = time_axis | {"title": {"text": f"time per {scaling_report.unit(scaled)}"}}
    frame["yaxis"]["rangemode"] = "tozero"
    frame["yaxis2"] = {"title": {"text": "efficiency"}, "anchor": "x2", "tickformat": ".0%"}
    frame["yaxis2"] |= {"range": [0, 1.05 * max(1, *efficiencies)], "gridcolor": layout.GRID}
    frame["yaxis2"]["zerolinecolor"] = layout.GRID
    return {"data": traces, "layout": frame | {"showlegend": True}}


def parts_figure(scaled: Scaled) -> Figure:
    """A bar for each run. They are scaled so that all have one length with perfect scaling."""
    positions = {row["run"]: at for at, row in enumerate(scaled.runs)}
    times: dict[str, Counter[int]] = {}
    for row in scaled.parts:
        name = scaling_report.label(scaled, row, with_place=False)
        times.setdefault(name, Counter())[positions[row["run"]]] += row["step_ns"]
    ideals = [max(row["ideal_step_ns"], 1) for row in scaled.runs]
    ranked = sorted(times, key=lambda name: -max(t / ideals[at] for at, t in times[name].items()))
    shown = sorted(ranked[:MAX_PARTS], key=lambda name: name.startswith("idle"))
    bars = [
        (name, colour, times[name]) for name, colour in zip(shown, layout.PALETTE, strict=False)
    ]
    if rest := ranked[MAX_PARTS:]:
        together = sum((times[name] for name in rest), Counter[int]())
        bars.append((f"({units.count(len(rest), 'other')})", layout.GREY, together))
    traces = [
        {
            "name": layout.text(name),
            "y": list(own),
            "x": [time / ideals[at] for at, time in own.items()],
            "hovertext": list(map(units.duration, own.values())),
            "marker": {"color": colour},
        }
        for name, colour, own in bars
    ]
    names = [f"{row['run']} ({row[scaled.by]:,})" for row in scaled.runs]
    axis = {"title": {"text": "time, against perfect scaling"}, "tickformat": ".0%"}
    return layout.bar_chart(names, traces, axis, row_height=44)
