"""Why the processors were idle."""

from profview import units
from profview.reporters import idle, terms
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure, Trace
from profview.tables import Tables

TOP = 10
# The causes in groups, by who can remove them, each with its colour.
_GROUPS = {
    "the program": (layout.SKY, ("own_code", "wait")),
    "other tasks": (layout.BLUE, ("imbalance", "serialized", "task")),
    "{runtime}": (layout.VERMILION, ("dependence_analysis", "mapper", "runtime")),
    "{copies} and the network": (layout.GREEN, ("copy", "network")),
    "other": (layout.GREY, ("no_work", "unknown")),
}


def figure(tables: Tables, top: int = TOP, *, typical: bool = False) -> Figure:
    """The `top` causes for the main kind of processor, in all the work or in `typical` steps."""
    prefix = "typical_" if typical else ""
    if not (kind := idle.main_kind(tables, f"{prefix}efficiency")):
        return layout.note("This run has too little work to judge.")
    shares = idle.shares(tables, kind, f"{prefix}idle")
    if not (shown := shares.most_common(max(0, top))):
        return layout.note("The processors were never idle.")
    traces: list[Trace] = [
        {
            "name": name.format_map(terms.time_parts(tables)),
            "y": list(bars),
            "x": layout.rounded(bars.values()),
            "hovertext": list(map(units.percent, bars.values())),
            "marker": {"color": colour},
        }
        for name, (colour, causes) in _GROUPS.items()
        if (bars := {at: share for at, ((_, cause), share) in enumerate(shown) if cause in causes})
    ]
    title = f"share of the {units.kind(kind['kind'])} time that was idle"
    axis = {"title": {"text": title}, "tickformat": ".0%" if shown[0][1] > 0.05 else ".1%"}
    chart = layout.bar_chart([name for (name, _), _ in shown], traces, axis)
    busy = units.percent(kind["efficiency"])
    layout.add_footnote(chart["layout"], f"Busy {busy}: {idle.efficiencies(kind)}.")
    return chart


def typical(tables: Tables) -> Figure:
    """The same in the steps that the findings judge, which needs no further pass over the logs."""
    return figure(tables, typical=True)
