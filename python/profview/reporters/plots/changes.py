"""The largest changes between two runs, and the steps of both."""

from collections.abc import Sequence
from statistics import fmean

from profview import units
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure
from profview.reporters.time_change import TimeChange
from profview.tables import Row, grouped

MAX_CHANGES = 12
RUN_COLOURS = {"before": layout.GREY, "after": layout.BLUE}


def amount(row: Row, key: str) -> str:
    """A change's `before`, `after` or `change`, in its unit."""
    return (units.size if row["unit"] == "bytes" else units.duration)(row[key])


def label(what: str) -> str:
    """What a change compares, in words. A row of `lines` is not always a line."""
    return "cost" if what == "line_cost" else units.kind(what)


def figure(changes: Sequence[Row]) -> Figure:
    """Each change as two bars. All bytes share one scale, and all times another."""
    groups = grouped(changes[:MAX_CHANGES], "unit")
    if not groups:
        return layout.note("Nothing changed.")
    names: list[str] = []
    placed: dict[int, tuple[Row, int]] = {}
    headings = {}
    for (unit,), rows in groups.items():
        headings[len(names)] = "Bytes" if unit == "bytes" else "Times"
        names.append("")
        longest = max(max(row["before"], row["after"]) for row in rows)
        for row in rows:
            placed[len(names)] = row, longest
            names.append(f"{label(row['what'])}: {row['name']}")
    traces = [
        {
            "name": key,
            "y": list(placed),
            "x": [row[key] / longest for row, longest in placed.values()],
            "text": [amount(row, key) for row, _ in placed.values()],
            "textposition": "outside",
            "constraintext": "none",
            "marker": {"color": colour},
        }
        for key, colour in RUN_COLOURS.items()
    ]
    axis = {"visible": False, "range": [0, 1.15]}
    made = layout.bar_chart(names, traces, axis, row_height=36)
    made["layout"]["barmode"] = "group"
    made["layout"]["annotations"] = [
        {"text": f"<b>{phrase}</b>, on one scale", "x": 0, "y": at, "xanchor": "left"}
        | {"yanchor": "top", "yshift": 4, "showarrow": False}
        for at, phrase in headings.items()
    ]
    return made


def steps(change: TimeChange, bins: int = layout.BINS) -> Figure:
    """Each run's steps by their numbers, without warm-up. Many steps are drawn as their means."""
    if not change.step:
        return layout.note("The runs have no steps to compare.")
    runs = {"before": change.before, "after": change.after}
    width = -(-max(len(run.steady) for run in runs.values()) // bins)
    series = {}
    for key, run in runs.items():
        numbers = sorted(run.steady)
        groups = (numbers[at : at + width] for at in range(0, len(numbers), width))
        series[key] = {group[0]: fmean(run.steps[it] for it in group) for group in groups}
    unit, axis = layout.time_axis(max(max(times.values()) for times in series.values()))
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers" if len(times) <= 100 else "lines",
            "name": f"{key}: {units.count(len(runs[key].steps), 'step')}",
            "x": list(times),
            "y": layout.rounded(time / unit for time in times.values()),
            "line": {"color": RUN_COLOURS[key], "width": 2},
            "marker": {"size": 5},
        }
        for key, times in series.items()
    ]
    frame = layout.base_layout(240)
    frame["margin"]["t"] = 10
    title = "step, after warm-up" + f" (each point is the mean of {width:,})" * (width > 1)
    frame["xaxis"] = {"title": {"text": title}, "tickformat": ",d", "showgrid": False}
    frame["xaxis"] |= {"zeroline": False} | (
        {"dtick": 1} if max(map(max, series.values())) < 12 else {}
    )
    frame.update(yaxis=axis | {"rangemode": "tozero"}, showlegend=True, hovermode="x")
    return {"data": traces, "layout": frame}
