"""Live bytes stacked by holder, with Legate's cache hatched above the line of held bytes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from profview import units
from profview.reporters import terms
from profview.reporters.plots import colours, layout, memory
from profview.reporters.plots.layout import Figure, Panels, Trace
from profview.tables import CACHE_HOLDER, Row, Tables, grouped

BINS = 300
MAX_MEMORIES, MAX_HOLDERS, LONGEST_NAME = 3, 5, 34

_BarStyles = dict[str, tuple[str, dict[str, Any]]]
_LINES = [("held", "held_bytes", "solid"), ("still to be used", "needed_bytes", "dot")]


class Held(NamedTuple):
    """A row of `memories`, and what each of its holders has in each bin."""

    memory: Row
    rows: list[Row]


def label(tables: Tables, holder: str) -> str:
    """A holder's name that fits a legend. The end of a name tells more than its start."""
    name = terms.name(tables, holder)
    return name if len(name) <= LONGEST_NAME else "…" + name[1 - LONGEST_NAME :]


def default_memories(tables: Tables) -> list[Row]:
    """The memories whose holders are shown unless the user chooses."""
    return [row for row in memory.fullest(tables, 99) if row["instances"]][:MAX_MEMORIES]


def figure(
    tables: Tables, wanted: Sequence[str] | None = None, by: str = "source", bins: int = BINS
) -> Figure:
    """One panel for each of the `wanted` memories, or of those that leak and the fullest."""
    memories = default_memories(tables) if wanted is None else memory.choose(tables, wanted)
    return draw(tables, over_time(tables, memories, by, bins))


def over_time(
    tables: Tables,
    memories: Iterable[Row],
    by: str = "source",
    bins: int = BINS,
    most: int = MAX_HOLDERS,
) -> list[Held]:
    """The `most` largest holders of each of `memories`. Each takes a pass over its node's log."""
    measure = tables.profile.holders_over_time
    return [Held(row, measure(by, row["id"], bins, most).rows()) for row in memories]


def holder_styles(tables: Tables, held: Sequence[Held]) -> _BarStyles:
    """The colour and the pattern of each holder but the cache."""
    names = (row["holder"] for _, rows in held for row in rows)
    return layout.bar_styles((it for it in names if it != CACHE_HOLDER), colours.of_run(tables))


def draw(tables: Tables, held: Sequence[Held]) -> Figure:
    """One panel for each memory that has a holder."""
    bar_styles = holder_styles(tables, held)
    panels = Panels(tables, height=190)
    for row, rows in held:
        if rows:
            title = memory.title(tables, row, _headroom_text(tables, row["id"]))
            _add_panel(panels, tables, title, row, rows, bar_styles)
    if "arrays" in tables["memories"].column("kind"):
        return panels.figure("Legate's log names no holders; `plot.memory()` has its held bytes.")
    drawn = panels.figure(memory.NOTHING_HELD)
    return link_legend(tables, drawn, bar_styles)


def link_legend(tables: Tables, drawn: Figure, names: Iterable[str]) -> Figure:
    """Make links of those holders in a legend that are source lines."""
    lines = (name for name in names if name in tables.source_lines)
    return layout.link(drawn, {layout.text(label(tables, name)): name for name in lines})


def _band(
    panels: Panels, tables: Tables, name: str, rows: list[Row], unit: int, bar_styles: _BarStyles
) -> Trace:
    """A holder's area. The cache is only hatched, since Legate can free it when it must."""
    values = (bin_["bytes"] / unit for bin_ in rows)
    if name == CACHE_HOLDER:
        hatching = {
            "shape": "/",
            "fgcolor": layout.GREY,
            "bgcolor": layout.TRANSPARENT,
            "solidity": 0.25,
        }
        fill = {"fillcolor": layout.TRANSPARENT, "fillpattern": hatching}
        return panels.steps(name, rows, values, layout.GREY, width=0.6) | fill
    colour, pattern = bar_styles[name]
    fill = {"fillcolor": colour, "fillpattern": pattern}
    return panels.steps(label(tables, name), rows, values, colour, width=0) | fill


def _headroom_text(tables: Tables, memory_id: str) -> str:
    """What follows the peak in a title, where the logs tell held from cached."""
    for row in tables.where("memory_needs", "memory", memory_id):
        if row["held_peak_bytes"] is not None and tables.row("run")["complete"]:
            phrase = f"; at most {units.size(row['held_peak_bytes'])} held"
            room = row["headroom_bytes"]
            return phrase if room is None else f"{phrase}, so {units.size(room)} of headroom"
    return ""


def _add_panel(
    panels: Panels, tables: Tables, title: str, row: Row, held: list[Row], bar_styles: _BarStyles
) -> None:
    capacity = row["capacity_bytes"] if row["capacity_model"] == "static" else None
    top = memory.axis_top(row["peak_bytes"], capacity)
    unit, axis = memory.byte_axis(top)
    traces = []
    bands = sorted(grouped(held, "holder").items(), key=lambda band: band[0] == (CACHE_HOLDER,))
    for (name,), rows in bands:
        band = _band(panels, tables, name, rows, unit, bar_styles)
        traces.append(band | {"stackgroup": row["id"]})
    for name, key, dash in _LINES:
        if rows[0][key] is not None:
            values = (bin_[key] / unit for bin_ in rows)
            traces.append(panels.steps(name, rows, values, layout.TEXT_COLOUR, dash=dash))
    if capacity:
        traces.append(memory.capacity_line(panels, rows, capacity, unit, top))
    panels.add(title, axis, traces, memory.magnified_share(top, capacity))
