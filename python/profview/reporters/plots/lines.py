"""What each source line cost."""

from profview.reporters import terms
from profview.reporters.plots import layout
from profview.reporters.plots.layout import Figure
from profview.tables import Tables


def figure(tables: Tables, top: int = 15) -> Figure:
    """The cost of the `top` lines, split into work and the two kinds of idle time."""
    rows = [row for row in tables.lines(max(0, top)) if row["cost_ns"]]
    if not rows:
        return layout.note("The logs hold no tasks.")
    work = [max(0, row["cost_ns"] - row["stall_ns"] - row["own_ns"]) for row in rows]
    words = terms.time_parts(tables)
    parts = [
        (f"tasks, copies and {words['runtime']}", layout.BLUE, work),
        ("idle after stalls", layout.ORANGE, [row["stall_ns"] for row in rows]),
        (words["own_code"], layout.SKY, [row["own_ns"] for row in rows]),
    ]
    bars = [(name, colour, dict(enumerate(times))) for name, colour, times in parts if any(times)]
    names = [
        "  ".join(filter(None, [terms.name(tables, row["source"]), row["text"]])) for row in rows
    ]
    title, sources = "wall time, without warm-up", [row["source"] for row in rows]
    chart = layout.time_chart(title, names, bars, rows[0]["cost_ns"], sources)
    return layout.with_warning(chart, layout.caveat(tables))
