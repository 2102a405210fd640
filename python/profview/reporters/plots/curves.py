"""Two runs' curves, laid over each other on one time axis and one scale.

Start-up differs from run to run by more than most edits save. So each run's time counts from its
first step or, unless both have steps, from its first launch.
"""

from collections.abc import Callable
from functools import partial

from profview import units
from profview.reporters import terms
from profview.reporters.plots import layout, memory, overview
from profview.reporters.plots.changes import RUN_COLOURS
from profview.reporters.plots.layout import Figure, Panels, TimeAxis, Trace
from profview.tables import Row, Tables, grouped

# How much of the time before the zero is in view at first, against the time after it.
_SHOWN_BEFORE_ZERO = 0.25
# The bins of one curve, by the run that has it: "before" or "after".
_Series = dict[str, list[Row]]


class _Aligned(Panels):
    """Panels on which each run has its own zero."""

    def __init__(self, runs: dict[str, Tables]) -> None:
        title, zeros = _zeros(list(runs.values()))
        super().__init__(*runs.values(), height=120)
        self.zeros = dict(zip(runs, zeros, strict=True))
        self.time = TimeAxis(*runs.values(), zeros=zeros, title=title)

    def shifted(self, run: str, rows: list[Row]) -> list[Row]:
        """A run's bins on this axis."""
        zero = self.zeros[run]
        return [row | {key: row[key] - zero for key in ("start_ns", "stop_ns")} for row in rows]


def _zeros(runs: list[Tables]) -> tuple[str, list[int]]:
    if all(len(run["step_totals"]) for run in runs):
        return "time since the first step", [run.row("step_totals")["start_ns"] for run in runs]
    if all(len(run["wall_time"]) and not run.row("run")["trimmed"] for run in runs):
        start_ups = (run.where("wall_time", "part", "start_up")[0] for run in runs)
        return "time since the first launch", [row["duration_ns"] for row in start_ups]
    return "time", [0] * len(runs)


def figure(before: Tables, after: Tables, bins: int = layout.BINS) -> Figure:
    """A panel for each kind of memory and of processor, and one for the channels."""
    runs = {"before": before, "after": after}
    if len({tables.row("run")["duration_ns"] is None for tables in runs.values()}) > 1:
        return layout.note("Only one of the runs has times; give the other's interval.")
    panels = _Aligned(runs)
    if partial_runs := [key for key, tables in runs.items() if layout.caveat(tables)]:
        panels.warning = f"Incomplete ({' and '.join(partial_runs)}): every peak is a lower bound"
    _add_memories(panels, runs, bins)
    # Means compare only over bins of one length. These are coarse, since spikes hide each other.
    lengths = {tables: tables.row("run")["duration_ns"] or 1 for tables in runs.values()}
    longest = max(lengths.values())
    coarse = {run: max(1, round(bins / 4 * own / longest)) for run, own in lengths.items()}
    _add_processors(panels, runs, coarse)
    _add_channels(panels, runs, coarse)
    drawn = panels.figure(overview.NO_WORK)
    if drawn["data"] and any(panels.zeros.values()):
        # Start-up can be most of a short run. It is there for whoever pans to the left.
        start, stop = (
            panels.time.at(-max(panels.zeros.values())),
            drawn["layout"]["xaxis"]["range"][1],
        )
        drawn["layout"]["xaxis"]["range"] = [max(start, -_SHOWN_BEFORE_ZERO * stop), stop]
    return drawn


def _paired(
    runs: dict[str, Tables], rows: Callable[[Tables], list[Row]], *keys: str
) -> dict[tuple[str, ...], _Series]:
    paired: dict[tuple[str, ...], _Series] = {}
    for run, tables in runs.items():
        for key, own in grouped(rows(tables), *keys).items():
            paired.setdefault(key, {})[run] = own
    return paired


def _curves(
    panels: _Aligned, series: _Series, column: str, unit: int, suffix: Callable[[str], str]
) -> list[Trace]:
    """The run before as a grey area, under the line of the run after."""
    traces = []
    for run, rows in series.items():
        colour = RUN_COLOURS[run]
        values = (row[column] / unit for row in rows)
        trace = panels.steps(
            run + suffix(run),
            panels.shifted(run, rows),
            values,
            colour,
            width=1 + (run == "after") / 2,
        )
        area = {"fill": "tozeroy", "fillcolor": layout.faded(colour, 0.25)}
        traces.append(trace | area if run == "before" else trace)
    return traces


def _peak_text(groups: _Series, run: str) -> str:
    return f": peak {memory.peak_text(groups[run][0])}"


def _add_memories(panels: _Aligned, runs: dict[str, Tables], bins: int) -> None:
    keys = "kind", "capacity_model"
    binned = _paired(runs, lambda run: run.profile.memory_utilization("kind", bins).rows(), *keys)
    overviews = _paired(runs, lambda run: run.rows("memory_overview"), *keys)
    largest = max(
        (rows[0]["peak_bytes"] for groups in overviews.values() for rows in groups.values()),
        default=0,
    )
    for (kind, model), groups in overviews.items():
        used = {run: rows[0] for run, rows in groups.items() if rows[0]["peak_bytes"]}
        if model == "combined" or not used:
            continue
        run, row = max(used.items(), key=lambda item: item[1]["peak_bytes"])
        name = memory.group_name(runs[run], row)
        title = f"<b>{layout.text(name)}</b>   "
        if all(memory.is_negligible(own, largest) for own in used.values()):
            peaks = (run + _peak_text(groups, run) for run in groups)
            panels.footnotes.append(f"{title}too little to draw · {layout.text(' · '.join(peaks))}")
            continue
        series = binned[kind, model]
        peak = row["peak_bytes"]
        # One run's curve above the other's capacity would look like an overflow.
        capacities = {
            own: groups[own][0]["capacity_bytes"]
            for own in series
            if model == "static" and (own == run or groups[own][0]["capacity_bytes"] >= peak)
        }
        top = max(peak, *(memory.axis_top(peak, size) for size in [None, *capacities.values()]))
        unit, axis = memory.byte_axis(top)
        traces = _curves(panels, series, "max_bytes", unit, partial(_peak_text, groups))
        traces += _capacity_lines(panels, series, capacities, unit, top)
        share = memory.magnified_share(top, min(filter(None, capacities.values()), default=None))
        panels.add(f"{title}live bytes", axis, traces, share)


def _capacity_lines(
    panels: _Aligned, series: _Series, capacities: dict[str, int], unit: int, top: float
) -> list[Trace]:
    """One line if the runs had the same capacity, and else one for each."""
    lines = []
    for size in dict.fromkeys(filter(None, capacities.values())):
        owners = [run for run in capacities if capacities[run] == size]
        shifted = (panels.shifted(run, series[run]) for run in owners)
        rows = max(shifted, key=lambda rows: rows[-1]["stop_ns"])
        lines.append(memory.capacity_line(panels, rows, size, unit, top))
        lines[-1]["line"]["color"] = layout.TEXT_COLOUR
        if len(owners) == 1:
            lines[-1]["name"] = f"{owners[0]}: {lines[-1]['name']}"
            lines[-1]["line"]["color"] = RUN_COLOURS[owners[0]]
    return lines


def _count_text(series: _Series, run: str) -> str:
    return f": {units.count(series[run][0]['processors'], 'processor')}"


def _add_processors(panels: _Aligned, runs: dict[str, Tables], bins: dict[Tables, int]) -> None:
    def rows(tables: Tables) -> list[Row]:
        binned = tables.profile.processor_utilization("kind", bins[tables], peaks=False).rows()
        kinds = {key: terms.processors(tables, *key) for key in grouped(binned, "kind", "side")}
        return [row | {"name": kinds[row["kind"], row["side"]]} for row in binned]

    for (name,), series in _paired(runs, rows, "name").items():
        if any(row["utilization"] for own in series.values() for row in own):
            traces = _curves(panels, series, "utilization", 1, partial(_count_text, series))
            axis = {"tickformat": ".0%", "hoverformat": ".1%", "range": [0, 1.05], "dtick": 0.5}
            panels.add(f"<b>Processors, {layout.text(name)}</b>   share that is busy", axis, traces)


def _add_channels(panels: _Aligned, runs: dict[str, Tables], bins: dict[Tables, int]) -> None:
    series = {}
    for run, tables in runs.items():
        if rows := tables.profile.channel_throughput(bins[tables]).rows():
            series[run] = [
                routes[0] | {"rate": sum(row["bytes_per_second"] for row in routes)}
                for routes in grouped(rows, "start_ns").values()
            ]
    if series:
        unit, axis = memory.byte_axis(max(row["rate"] for own in series.values() for row in own))
        axis["ticksuffix"] += "/s"
        traces = _curves(panels, series, "rate", unit, lambda _: "")
        panels.add(overview.channels_title(max(series.values(), key=len)[0]), axis, traces)
