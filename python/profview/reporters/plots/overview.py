"""The whole run at a glance: processors, memories and channels on one time axis."""

from profview import units
from profview.reporters import terms
from profview.reporters.plots import layout, memory
from profview.reporters.plots.layout import Figure, Panels
from profview.tables import Row, Tables, grouped

NO_WORK = "The logs hold no tasks, data or copies."
_PROCESSOR_COLOURS = {
    "CPU": layout.BLUE,
    "GPU device": layout.GREEN,
    "GPU host": layout.SKY,
    "utility": layout.VERMILION,
    "OpenMP": layout.PURPLE,
    "python": layout.YELLOW,
}
_ROUTE_COLOURS = {
    "between_nodes": layout.PURPLE,
    "within_node": layout.GREEN,
    "indirect": layout.SKY,
}


def figure(tables: Tables, bins: int = layout.BINS) -> Figure:
    """The overview, with `bins` points in each series."""
    panels = Panels(tables)
    _add_processors(panels, tables, bins)
    _add_memories(panels, tables, bins)
    _add_channels(panels, tables, bins)
    return panels.figure(NO_WORK)


def _add_processors(panels: Panels, tables: Tables, bins: int) -> None:
    binned = tables.profile.processor_utilization("kind", bins, peaks=False).rows()
    traces = []
    for (kind, side), rows in grouped(binned, "kind", "side").items():
        name = terms.processors(tables, kind, side)
        if any(shares := [row["utilization"] for row in rows]):
            colour = _PROCESSOR_COLOURS.get(units.kind(kind, side), layout.GREY)
            traces.append(panels.steps(f"{name} ×{rows[0]['processors']:,}", rows, shares, colour))
    if traces:
        axis = {"tickformat": ".0%", "hoverformat": ".1%", "range": [0, 1.05], "dtick": 0.25}
        panels.add("<b>Processors</b>   share of each kind that is busy", axis, traces)


def _add_memories(panels: Panels, tables: Tables, bins: int) -> None:
    binned = tables.profile.memory_utilization("kind", bins)
    used = [
        row
        for row in tables.rows("memory_overview")
        if row["peak_bytes"] and row["capacity_model"] != "combined"
    ]
    for row in used:
        model, name = row["capacity_model"], memory.group_name(tables, row)
        if memory.is_negligible(row, max(other["peak_bytes"] for other in used)):
            peak = layout.text(memory.peak_text(row))
            panels.footnotes.append(f"<b>{layout.text(name)}</b>   too little to draw: peak {peak}")
            continue
        more = f" in {row['memories']:,} memories" * (row["memories"] > 1)
        if more and model == "static":
            share = units.percent(row["fullest_utilization"], at_least=row["peak_is_lower_bound"])
            more += f" · fullest: {terms.name(tables, row['fullest_name'])} ({share})"
        title = memory.title(tables, row, more)
        own = binned.rows(having={"kind": row["kind"], "capacity_model": model})
        memory.add_panel(panels, tables, title, row, own)


def _add_channels(panels: Panels, tables: Tables, bins: int) -> None:
    binned = tables.profile.channel_throughput(bins).rows()
    if not binned:
        return
    unit, axis = memory.byte_axis(max(row["bytes_per_second"] for row in binned))
    traces = []
    for (route,), rows in grouped(binned, "route").items():
        rates = (row["bytes_per_second"] / unit for row in rows)
        colour = _ROUTE_COLOURS.get(route, layout.GREY)
        traces.append(panels.steps(terms.route(tables, route), rows, rates, colour))
    axis["ticksuffix"] += "/s"
    panels.add(channels_title(binned[0]), axis, traces)


def channels_title(bin_: Row) -> str:
    """The title of a panel of rates, whose peaks depend on the length of a bin."""
    length = units.duration(bin_["stop_ns"] - bin_["start_ns"])
    return f"<b>Copies</b>   bytes copied and filled, averaged over {length}"
