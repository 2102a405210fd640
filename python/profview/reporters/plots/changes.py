"""The largest changes between two runs."""

from collections.abc import Sequence

from profview import units
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure
from profview.tables import Row, grouped

MAX_CHANGES = 12
RUN_COLOURS = {"before": layout.GREY, "after": layout.BLUE}


def amount(row: Row, key: str) -> str:
    """A change's `before`, `after` or `change`, in its unit."""
    return (units.size if row["unit"] == "bytes" else units.duration)(row[key])


def label(what: str) -> str:
    """What a change compares, in words. A row of `lines` is not always a line."""
    return "cost" if what == "line_cost" else units.kind(what)


def figure(changes: Sequence[Row]) -> Figure:
    """Each change as two bars. All bytes share one scale, and all times another."""
    groups = grouped(changes[:MAX_CHANGES], "unit")
    if not groups:
        return layout.note("Nothing changed.")
    names: list[str] = []
    placed: dict[int, tuple[Row, int]] = {}
    headings = {}
    for (unit,), rows in groups.items():
        headings[len(names)] = "Bytes" if unit == "bytes" else "Times"
        names.append("")
        longest = max(max(row["before"], row["after"]) for row in rows)
        for row in rows:
            placed[len(names)] = row, longest
            names.append(f"{label(row['what'])}: {row['name']}")
    traces = [
        {
            "name": key,
            "y": list(placed),
            "x": [row[key] / longest for row, longest in placed.values()],
            "text": [amount(row, key) for row, _ in placed.values()],
            "textposition": "outside",
            "constraintext": "none",
            "marker": {"color": colour},
        }
        for key, colour in RUN_COLOURS.items()
    ]
    axis = {"visible": False, "range": [0, 1.15]}
    made = layout.bar_chart(names, traces, axis, row_height=36)
    made["layout"]["barmode"] = "group"
    made["layout"]["annotations"] = [
        {"text": f"<b>{phrase}</b>, on one scale", "x": 0, "y": at, "xanchor": "left"}
        | {"yanchor": "top", "yshift": 4, "showarrow": False}
        for at, phrase in headings.items()
    ]
    return made
