"""The critical path: what it was doing over time, and for which source lines."""

from collections import Counter
from itertools import cycle

from profview.reporters import terms
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure, Panels
from profview.tables import Row, Tables

BINS = 200
# The colour of each kind of stretch.
COLOURS = {
    "task": layout.BLUE,
    "copy": layout.GREEN,
    "runtime": layout.VERMILION,
    "processor_wait": layout.ORANGE,
    "memory_wait": layout.PURPLE,
    "own_code": layout.SKY,
    "warm_up": layout.YELLOW,
    "start_up": "#b9bec6",
    "shutdown": "#565c66",
    "unknown": layout.GREY,
}
# The kinds that no line is blamed for.
PHASES = ("start_up", "warm_up", "shutdown")
NO_SOURCE = "(no line)"


def over_time(tables: Tables, bins: int = BINS) -> Figure:
    """Each kind's share of each bin."""
    kinds, starts, stops = map(tables["critical_path"].column, ("kind", "start_ns", "stop_ns"))
    panels = Panels(tables, height=190)
    if kinds:
        bins = min(bins, stops[-1] - starts[0])
        edges = [starts[0] + (stops[-1] - starts[0]) * at // bins for at in range(bins + 1)]
        shares, at = {kind: [0.0] * bins for kind in COLOURS}, 0
        for kind, start, stop in zip(kinds, starts, stops, strict=True):
            while start < stop:
                until = min(stop, edges[at + 1])
                shares[kind][at] += (until - start) / (edges[at + 1] - edges[at])
                start, at = until, at + (until == edges[at + 1])
        rows = [{"start_ns": edges[at], "stop_ns": edges[at + 1]} for at in range(bins)]
        traces = [
            panels.steps(terms.path_kinds(tables)[kind], rows, shares[kind], colour, width=0)
            | {"stackgroup": "path", "fillcolor": layout.faded(colour, 0.85)}
            for kind, colour in COLOURS.items()
            if any(shares[kind])
        ]
        axis = {"tickformat": ".0%", "range": [0, 1]}
        panels.add("<b>Critical path</b>   what it was doing", axis, traces)
    return panels.figure("The logs hold no tasks.")


def totals(tables: Tables, top: int = 15) -> Figure:
    """The `top` source lines, each split by kind."""
    rows = tables.rows("critical_path_totals", limit=max(0, top))
    if not rows:
        return layout.note("The logs hold no tasks.")
    bars = [
        (terms.path_kinds(tables)[kind], colour, dict(enumerate(times)))
        for kind, colour in COLOURS.items()
        if any(times := [row[f"{kind}_ns"] for row in rows])
    ]
    sources = [row["source"] for row in rows]
    names = [terms.name(tables, source or NO_SOURCE) for source in sources]
    title = "time on the critical path"
    return layout.time_chart(title, names, bars, rows[0]["duration_ns"], sources)


def processor_waits(tables: Tables) -> list[Row]:
    """The path's waits by kind of processor and by what ran there meanwhile, the longest first."""
    columns = map(tables["critical_path"].column, ("waited_for", "meanwhile", "duration_ns"))
    times, counts = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for kind, meanwhile, time in zip(*columns, strict=True):
        if kind:
            key = (kind, meanwhile or "(mostly idle)")
            times[key] += time
            counts[key] += 1
    return [
        {"waited_for": terms.processors(tables, key[0]), "meanwhile": key[1]}
        | {"count": counts[key], "duration_ns": time}
        for key, time in times.most_common()
    ]


def waits(tables: Tables, top: int = 15) -> Figure:
    """The `top` of `processor_waits`, coloured by the kind of processor."""
    rows = processor_waits(tables)[: max(0, top)]
    if not rows:
        return layout.note("The critical path never waited for a processor.")
    times: dict[str, dict[int, int]] = {}
    for at, row in enumerate(rows):
        times.setdefault(row["waited_for"], {})[at] = row["duration_ns"]
    bars = [
        (layout.text(f"waiting for {kind}"), colour, times[kind])
        for kind, colour in zip(times, cycle(layout.PALETTE))
    ]
    title = "time on the critical path, by what ran on that processor meanwhile"
    names = [terms.name(tables, row["meanwhile"]) for row in rows]
    return layout.time_chart(title, names, bars, rows[0]["duration_ns"])
