"""A heat map of utilization by node and time.

With more than `ROWS` nodes, each row stands for several neighbouring nodes. Their mean would hide a
single unusual node. So the row shows their fullest memory, or the processor utilization that is
furthest from the mean of all nodes.
"""

from typing import Any

from profview.errors import UsageError
from profview.reporters import terms
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure, TimeAxis, Trace
from profview.tables import Tables

ROWS, BINS = 100, 120

_FIRST = [("gpu", "device"), ("openmp", "host"), ("cpu", "host")]
_BANDS = (
    "A row shows the most unusual of its {0}s, not their mean: "
    "the furthest from how busy all {0}s are, or the fullest."
)


def figure(tables: Tables, kind: str | None = None, bins: int = BINS) -> Figure:
    """The heat map of one `kind` of processor or memory, or of each behind a menu."""
    heat = tables.profile.heat(ROWS, bins)
    columns = {name: heat.column(name) for name, _ in heat.docs()}
    if kind is not None and columns["kind"] and kind not in columns["kind"]:
        choices = ", ".join(dict.fromkeys(columns["kind"]))
        raise UsageError(
            f"no processor or static memory is of kind {kind!r}; choose from {choices}"
        )
    time = TimeAxis(tables)
    width = len(set(columns["start_ns"]))
    maps: dict[tuple[str, str | None], list[slice]] = {}
    for first in range(0, len(heat), width or 1):
        key = columns["kind"][first], columns["side"][first]
        if kind in (None, key[0]):
            maps.setdefault(key, []).append(slice(first, first + width))
    keys = sorted(maps, key=lambda key: [*_FIRST, key].index(key))
    traces = [_trace(tables, *key, maps[key], columns, time) for key in keys]
    traces = [trace for trace in traces if kind or any(map(any, trace["z"]))]
    if not traces:
        return layout.note("No processor or pool of memory was used.")
    return _assemble(tables, traces, time)


def _furthest(low: float, high: float, mean: float) -> float:
    return low if mean - low > high - mean else high


def _trace(
    tables: Tables,
    kind: str,
    side: str | None,
    bands: list[slice],
    columns: dict[str, list[Any]],
    time: TimeAxis,
) -> Trace:
    highest = [columns["max_utilization"][band] for band in bands]
    if side is None:
        name, what, cells = terms.memory_kind(tables, kind), "full", highest
    else:
        name, what = terms.processors(tables, kind, side), "busy"
        means = [columns["utilization"][band] for band in bands]
        column_means = [sum(column) / len(column) for column in zip(*means, strict=True)]
        cells = [
            list(map(_furthest, columns["min_utilization"][band], highs, column_means))
            for band, highs in zip(bands, highest, strict=True)
        ]
    nodes = [
        (columns["first_node"][band.start], columns["last_node"][band.start]) for band in bands
    ]
    noun = terms.process(tables)
    edges = [*columns["start_ns"][bands[0]], columns["stop_ns"][bands[0].stop - 1]]
    return {
        "type": "heatmap",
        "name": layout.text(name),
        "x": [time.at(edge) for edge in edges],
        "y": [f"{noun} {a}" if a == b else f"{noun}s {a}–{b}" for a, b in nodes],
        "z": [[cell and round(cell, 4) for cell in row] for row in cells],
        "zmin": 0,
        "zmax": max(1, *map(max, cells)),
        "colorscale": "Viridis",
        "colorbar": {
            "tickformat": ".0%",
            "thickness": 12,
            "title": {"text": what, "side": "right"},
        },
        "hovertemplate": f"%{{y}} at %{{x}}: %{{z:.1%}} {what}<extra></extra>",
    }


def _assemble(tables: Tables, traces: list[Trace], time: TimeAxis) -> Figure:
    rows = max(len(trace["y"]) for trace in traces)
    frame = layout.base_layout(100 + min(max(28 * rows, 110), 500))
    frame["margin"] |= {"t": 54, "l": 80 if rows < ROWS / 2 else 120}
    frame["xaxis"] = time.layout()
    frame["yaxis"] = {"type": "category", "autorange": "reversed", "nticks": 20, "automargin": True}
    buttons = [
        {
            "label": trace["name"],
            "method": "restyle",
            "args": [{"visible": [other is trace for other in traces]}],
        }
        for trace in traces
    ]
    place = {"x": 0, "xanchor": "left", "y": 1, "yanchor": "bottom", "pad": {"b": 8}}
    style = {"bgcolor": "#c3cad3", "bordercolor": layout.GREY, "font": {"color": "#1c2128"}}
    frame["updatemenus"] = [
        {"type": "buttons", "direction": "right", "buttons": buttons, **place, **style}
    ]
    if len(tables["nodes"]) > ROWS:
        layout.add_footnote(frame, _BANDS.format(terms.process(tables)))
    data = [trace | {"visible": trace is traces[0]} for trace in traces]
    return layout.with_warning({"data": data, "layout": frame}, layout.caveat(tables))
