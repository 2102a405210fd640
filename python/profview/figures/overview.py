"""The whole run at a glance: processors, memories and channels on one time axis."""

from profview import units
from profview.figures import layout, memory
from profview.figures.layout import Figure, Panels
from profview.tables import Tables, grouped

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
    return panels.figure("The logs hold no tasks, instances or copies.")


def _add_processors(panels: Panels, tables: Tables, bins: int) -> None:
    binned = tables.profile.processor_utilization("kind", bins, peaks=False).rows()
    traces = []
    for (kind, side), rows in grouped(binned, "kind", "side").items():
        name = units.kind(kind, side)
        if any(shares := [row["utilization"] for row in rows]):
            colour = _PROCESSOR_COLOURS.get(name, layout.GREY)
            traces.append(panels.steps(f"{name} ×{rows[0]['processors']:,}", rows, shares, colour))
    if traces:
        axis = {"tickformat": ".0%", "hoverformat": ".1%", "range": [0, 1.05], "dtick": 0.25}
        panels.add("<b>Processors</b>   share of each kind that is busy", axis, traces)


def _add_memories(panels: Panels, tables: Tables, bins: int) -> None:
    binned = grouped(
        tables.profile.memory_utilization("kind", bins).rows(), "kind", "capacity_model"
    )
    used = (row for row in tables.rows("memory_overview") if row["peak_bytes"])
    for (kind,), rows in grouped(used, "kind").items():
        models = {row["capacity_model"]: row for row in rows}
        if not {"static", "dynamic"} <= models.keys():
            models.pop("combined", None)
        facts = [
            f"{model} peak {memory.peak_words(row)}"
            for model, row in models.items()
            if model != "combined"
        ]
        if (fixed := models.get("static")) and fixed["memories"] > 1:
            share = units.percent(
                fixed["fullest_utilization"], at_least=fixed["peak_is_lower_bound"]
            )
            facts.append(f"fullest: {fixed['fullest_name']} ({share})")
        name = units.kind(kind)
        title = f"<b>{layout.text(name[0].upper() + name[1:])} memory</b>   "
        title += layout.text(" · ".join(facts))
        memory.add_panel(panels, title, {model: binned[kind, model] for model in models})


def _add_channels(panels: Panels, tables: Tables, bins: int) -> None:
    binned = tables.profile.channel_throughput(bins).rows()
    if not binned:
        return
    unit, axis = memory.byte_axis(max(row["bytes_per_second"] for row in binned))
    traces = [
        panels.steps(
            units.kind(route),
            rows,
            (row["bytes_per_second"] / unit for row in rows),
            _ROUTE_COLOURS.get(route, layout.GREY),
        )
        for (route,), rows in grouped(binned, "route").items()
    ]
    axis["ticksuffix"] += "/s"
    panels.add("<b>Channels</b>   bytes copied and filled", axis, traces)
