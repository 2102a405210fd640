"""The largest changes between two runs."""

from collections.abc import Sequence

from profview import units
from profview.figures import layout
from profview.figures.layout import Figure
from profview.tables import Row

MOST_CHANGES = 12


def amount(row: Row, key: str) -> str:
    """One of a change's figures, in its unit."""
    return (units.size if row["unit"] == "bytes" else units.duration)(row[key])


def label(what: str) -> str:
    """What a change compares, in words. A row of `lines` is not always a line."""
    return "cost" if what == "line_cost" else units.kind(what)


def figure(changes: Sequence[Row]) -> Figure:
    """Each change as two bars, on the scale of the larger."""
    rows = changes[:MOST_CHANGES]
    if not rows:
        return layout.note("Nothing changed.")
    traces = [
        {
            "name": key,
            "y": list(range(len(rows))),
            "x": [row[key] / max(row["before"], row["after"]) for row in rows],
            "text": [amount(row, key) for row in rows],
            "textposition": "outside",
            "hoverinfo": "text+name",
            "marker": {"color": colour},
        }
        for key, colour in (("before", layout.GREY), ("after", layout.BLUE))
    ]
    names = [f"{label(row['what'])}: {row['name']}" for row in rows]
    made = layout.ranking(
        names,
        traces,
        {
            "showticklabels": False,
            "showgrid": False,
            "range": [0, 1.15],
            "title": {"text": "each pair has its own scale"},
        },
        pitch=40,
    )
    made["layout"]["barmode"] = "group"
    return made
