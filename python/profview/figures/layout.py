"""What the figures share: colours, a time axis, and panels stacked on it."""

import html
from collections.abc import Iterable, Sequence
from itertools import cycle
from operator import itemgetter
from typing import Any

from profview import units
from profview.tables import Row, Tables
from profview.text import printable

Figure = dict[str, Any]
Trace = dict[str, Any]

BINS = 400
BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
TIME_UNITS = ("ns", "µs", "ms", "s")

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072b2", "#e69f00", "#009e73", "#d55e00"
SKY, PURPLE, YELLOW, GREY = "#56b4e9", "#cc79a7", "#c9b800", "#8a8f98"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, YELLOW)
# Pages swap this for their own colour of text.
INK = "#6f7782"
GRID = "rgba(128,128,128,0.22)"
CLEAR = "rgba(0,0,0,0)"


def text(value: str) -> str:
    """`value` as plotly must be given it to show it literally."""
    return html.escape(printable(value), quote=False).replace("%{", "%&#123;")


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name, in turn. Groups in brackets, such as "(3 others)", are grey."""
    palette = cycle(PALETTE)
    return {name: GREY if name.startswith("(") else next(palette) for name in dict.fromkeys(names)}


def faded(colour: str, opacity: float) -> str:
    """A `#rrggbb` colour made translucent."""
    return f"rgba({','.join(str(int(colour[at : at + 2], 16)) for at in (1, 3, 5))},{opacity})"


def rounded(values: Iterable[float]) -> list[float]:
    """`values` with no more digits than a plot can show."""
    return [float(f"{value:.5g}") for value in values]


def scale(value: float, step: int, units: tuple[str, ...]) -> tuple[int, str]:
    """The largest unit that `value` fills, as its size and name."""
    power = 0
    while abs(value) >= step ** (power + 1) and power + 1 < len(units):
        power += 1
    return step**power, units[power]


def base_layout(height: int) -> dict[str, Any]:
    """A layout that reads on a light or a dark background."""
    return {
        "height": height,
        "template": {"layout": {}},
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 80, "r": 190, "t": 34, "b": 46},
        "annotations": [],
    }


def note(message: str) -> Figure:
    """A figure that only says why there is nothing to draw."""
    layout = base_layout(120) | {"xaxis": {"visible": False}, "yaxis": {"visible": False}}
    layout["annotations"] = [{"text": text(message), "showarrow": False, "font": {"size": 14}}]
    return {"data": [], "layout": layout}


def caveat(tables: Tables) -> str | None:
    """What a reader must know before trusting any figure of this run."""
    if tables.fate and tables.fate.is_running:
        return "The job is still running: every peak is a lower bound"
    run = tables.row("run")
    if run["complete"] or not len(tables["memories"]) + len(tables["nodes"]):
        return None
    words = "Incomplete run: every peak is a lower bound"
    if alive := run["live_instances"]:
        were = units.count(alive, "instance of unknown size was", "instances of unknown size were")
        return f"{words}; {were} still alive"
    return words


def add_caveat(layout: dict[str, Any], tables: Tables) -> None:
    """Put the run's caveat, if it has one, above everything else in a figure."""
    if words := caveat(tables):
        layout["margin"]["t"] += 30
        layout["height"] += 30
        place = {"x": 0, "xref": "paper", "y": 1, "yanchor": "top", "pad": {"t": 8}}
        layout["title"] = {"text": words, "font": {"color": VERMILION, "size": 14}, **place}


class TimeAxis:
    """The run's window, in the unit that suits its length."""

    def __init__(self, tables: Tables) -> None:
        self._run = tables.row("run")
        # Most series of a figure have the same bins.
        self._edges: dict[tuple[int, ...], list[float]] = {}
        length = self._run["duration_ns"]
        self.unit, self.name = (
            (10**9, "samples") if length is None else scale(length / 2, 1000, TIME_UNITS)
        )

    def at(self, nanoseconds: float) -> float:
        """A moment's place on the axis."""
        return round(nanoseconds / self.unit, 6)

    def edges(self, rows: Sequence[Row]) -> list[float]:
        """The start of each of `rows`, and the end of the last."""
        times = (*map(itemgetter("start_ns"), rows), rows[-1]["stop_ns"])
        if times not in self._edges:
            self._edges[times] = list(map(self.at, times))
        return self._edges[times]

    def layout(self) -> dict[str, Any]:
        """The plotly axis."""
        return {
            "range": [self.at(self._run["start_ns"]), self.at(self._run["stop_ns"])],
            "title": {"text": f"time ({self.name})", "standoff": 6},
            "hoverformat": ".6~r",
            "gridcolor": GRID,
            "zeroline": False,
        }


class Panels:
    """Plots stacked on one time axis, each with a title and a legend of its own."""

    GAP = 46

    def __init__(self, tables: Tables, height: int = 140, legend_width: int = 190) -> None:
        self._height, self._legend_width = height, legend_width
        self.time = TimeAxis(tables)
        self._tables = tables
        self._panels: list[tuple[str, dict[str, Any], list[Trace]]] = []

    def add(self, title: str, axis: dict[str, Any], traces: list[Trace]) -> None:
        """Add a panel below the others. `title` is plotly's markup."""
        self._panels.append((title, axis, traces))

    def steps(
        self, name: str, rows: Sequence[Row], values: Iterable[float], colour: str, **line: Any
    ) -> Trace:
        """A line that is level across each of `rows`."""
        levels = rounded(values)
        return {
            "type": "scatter",
            "mode": "lines",
            "name": text(name),
            "x": self.time.edges(rows),
            "y": levels + levels[-1:],
            "line": {"shape": "hv", "color": colour, "width": 1.5, **line},
        }

    def figure(self, otherwise: str) -> Figure:
        """The stacked panels, or the note `otherwise` if there are none."""
        if not self._panels:
            return note(". ".join(filter(None, [caveat(self._tables), otherwise])))
        total = len(self._panels) * (self._height + self.GAP) - self.GAP
        layout = base_layout(total + 80)
        layout["margin"]["r"] = self._legend_width
        layout.update(hovermode="x unified", showlegend=True)
        layout["hoverlabel"] = {"bgcolor": "#ffffff", "font": {"color": "#1c2128"}}
        data = []
        for index, (title, axis, traces) in enumerate(self._panels):
            suffix = str(index + 1) if index else ""
            top = 1 - index * (self._height + self.GAP) / total
            domain = [max(0.0, top - self._height / total), top]
            lines = {"gridcolor": GRID, "zerolinecolor": GRID, "ticklabelstandoff": 6}
            layout[f"yaxis{suffix}"] = {"domain": domain, **lines, **axis}
            layout[f"legend{suffix}"] = {
                "x": 1.01,
                "y": top,
                "yanchor": "top",
                "bgcolor": CLEAR,
                "traceorder": "normal",
            }
            layout["xaxis"] = self.time.layout() | {"anchor": f"y{suffix}"}
            place = {"xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
            layout["annotations"].append(
                {"text": title, "x": 0, "y": top, "showarrow": False, "font": {"size": 13}, **place}
            )
            data += [
                {**trace, "yaxis": f"y{suffix}", "legend": f"legend{suffix}"} for trace in traces
            ]
        add_caveat(layout, self._tables)
        return {"data": data, "layout": layout}


def time_axis(longest: float) -> tuple[int, dict[str, Any]]:
    """The unit for durations up to `longest`, and an axis in that unit."""
    unit, name = scale(longest, 1000, TIME_UNITS)
    return unit, {
        "ticksuffix": f" {name}",
        "hoverformat": ".4~r",
        "gridcolor": GRID,
        "zerolinecolor": GRID,
    }


def ranking(
    names: Sequence[str], traces: list[Trace], axis: dict[str, Any], pitch: int = 24
) -> Figure:
    """Horizontal bars, one row for each of `names`. Each trace's `y` are positions among those."""
    frame = base_layout(80 + pitch * max(4, len(names)))
    labels = [text(name if len(name) <= 48 else name[:47] + "…") for name in names]
    frame["yaxis"] = {
        "tickvals": list(range(len(names))),
        "ticktext": labels,
        "range": [len(names) - 0.5, -0.5],
    }
    frame["yaxis"] |= {
        "automargin": True,
        "ticklabelstandoff": 6,
        "showgrid": False,
        "zeroline": False,
    }
    frame.update(xaxis=axis, barmode="stack", showlegend=True, legend={"traceorder": "normal"})
    bars = {"type": "bar", "orientation": "h", "hoverinfo": "x+name"}
    return {"data": [bars | trace for trace in traces], "layout": frame}
