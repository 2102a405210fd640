"""Node-to-node matrices. With more than `SIDE` nodes, a cell shows the maximum of a block."""

from collections.abc import Callable

from profview import units
from profview.reporters import terms
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure
from profview.tables import Tables

SIDE = 64


def traffic(tables: Tables) -> Figure:
    """The bytes copied from each node to each other."""
    cells = _cells(tables, "node_traffic", "src_node", "dst_node", "bytes")
    if not cells:
        return layout.note(f"Nothing was copied between {terms.process(tables)}s.")
    return _matrix(tables, cells, "copied", layout.byte_unit)


def latency(tables: Tables) -> Figure:
    """The median latency from each node to each other."""
    cells = _cells(tables, "message_latency", "sender", "receiver", "median_ns")
    if not cells:
        return layout.note(f"No message between {terms.process(tables)}s was logged.")
    return _matrix(tables, cells, "median latency", units.time_unit)


def _cells(tables: Tables, name: str, *columns: str) -> list[tuple[int, int, int]]:
    cells = zip(*map(tables[name].column, columns), strict=True)
    return [(source, target, value) for source, target, value in cells if source != target]


def _matrix(
    tables: Tables,
    cells: list[tuple[int, int, int]],
    what: str,
    unit_of: Callable[[float], tuple[int, str]],
) -> Figure:
    nodes = sorted({node for cell in cells for node in cell[:2]})
    width = -(-len(nodes) // SIDE)
    band = {node: at // width for at, node in enumerate(nodes)}
    blocks = [nodes[at : at + width] for at in range(0, len(nodes), width)]
    labels = [str(block[0]) if len(block) == 1 else f"{block[0]}–{block[-1]}" for block in blocks]
    unit, name = unit_of(max(cell[2] for cell in cells))
    values: list[list[float | None]] = [[None] * len(blocks) for _ in blocks]
    for source, target, value in cells:
        row, at = values[band[source]], band[target]
        known = row[at]
        row[at] = value / unit if known is None else max(known, value / unit)
    title = {"text": what, "side": "right"}
    trace = {
        "type": "heatmap",
        "x": labels,
        "y": labels,
        "z": values,
        "zmin": 0,
        "zauto": False,
        "zmax": max(cell[2] for cell in cells) / unit,
        "colorscale": [[0, layout.faded(layout.BLUE, 0.12)], [1, layout.BLUE]],
        "hoverongaps": False,
        "colorbar": {"ticksuffix": f" {name}", "thickness": 12, "title": title},
        "hovertemplate": f"%{{y}} → %{{x}}: %{{z:.3~r}} {name}<extra></extra>",
    }
    frame = layout.base_layout(100 + min(max(40 * len(blocks), 200), 520))
    noun = terms.process(tables)
    axis = {"type": "category", "showgrid": False, "nticks": 16, "automargin": True}
    frame["xaxis"] = axis | {"title": {"text": f"to {noun}"}}
    frame["yaxis"] = axis | {"title": {"text": f"from {noun}"}, "autorange": "reversed"}
    if width > 1:
        frame["xaxis"]["nticks"] = 8
        layout.add_footnote(
            frame, f"A cell shows the largest of its {width}×{width} pairs of {noun}s."
        )
    return layout.with_warning({"data": [trace], "layout": frame}, layout.caveat(tables))
