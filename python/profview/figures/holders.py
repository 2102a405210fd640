"""Live bytes stacked by who holds them, under a line at what is still to be used."""

from collections.abc import Sequence

from profview.figures import layout, memory
from profview.figures.layout import Figure, Panels
from profview.tables import Row, Tables, grouped

BINS = 300
MOST_MEMORIES, MOST_HOLDERS, LONGEST_NAME = 3, 5, 34


def shortened(name: str) -> str:
    """A holder's name that fits a legend. The end of a name tells more than its start."""
    return name if len(name) <= LONGEST_NAME else "…" + name[1 - LONGEST_NAME :]


def usual_memories(tables: Tables) -> list[Row]:
    """The memories whose holders are shown unless the user chooses."""
    return [row for row in memory.fullest(tables, 99) if row["instances"]][:MOST_MEMORIES]


def figure(
    tables: Tables, wanted: Sequence[str] | None = None, by: str = "source", bins: int = BINS
) -> Figure:
    """One panel for each of the `wanted` memories, or of those that leak and the fullest."""
    memories = usual_memories(tables) if wanted is None else memory.choose(tables, wanted)
    held = [tables.profile.holders_over_time(by, row["id"], bins, MOST_HOLDERS) for row in memories]
    colours = layout.colours(name for table in held for name in table.column("holder"))
    panels = Panels(tables, height=190, legend_width=270)
    for row, table in zip(memories, held, strict=True):
        if len(table):
            _add_panel(panels, row, table.rows(), colours)
    return panels.figure("No memory holds a logged instance.")


def _add_panel(panels: Panels, row: Row, held: list[Row], colours: dict[str, str]) -> None:
    capacity = row["capacity_bytes"] if row["capacity_model"] == "static" else None
    top = memory.headroom(row["peak_bytes"], capacity)
    unit, axis = memory.byte_axis(top)
    traces = []
    for (name,), rows in grouped(held, "holder").items():
        values = (bin_["bytes"] / unit for bin_ in rows)
        trace = panels.steps(shortened(name), rows, values, colours[name], width=0)
        traces.append(
            trace | {"stackgroup": row["id"], "fillcolor": layout.faded(colours[name], 0.75)}
        )
    if rows[0]["needed_bytes"] is not None:
        needed = (bin_["needed_bytes"] / unit for bin_ in rows)
        traces.append(
            panels.steps("still to be used", rows, needed, layout.INK, dash="dot", width=2)
        )
    if capacity and capacity <= top:
        traces.append(memory.capacity_line(panels, rows, capacity, unit))
    title = f"<b>{layout.text(row['name'])}</b>   peak {layout.text(memory.peak_words(row))}"
    panels.add(title, axis, traces)
