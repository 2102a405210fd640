"""What the figures share: colours, a time axis, and panels stacked on it."""

import html
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from profview import units
from profview.reporters import terms
from profview.reporters.plots import colours
from profview.tables import Row, Tables
from profview.text import printable

Figure = dict[str, Any]
Trace = dict[str, Any]

BINS = 400
BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
# Its blue is a little lighter here, so that a thin line shows on a dark page.
BLUE, ORANGE, GREEN, VERMILION = "#1580c4", "#e69f00", "#009e73", "#d55e00"
SKY, PURPLE, YELLOW, GREY = "#56b4e9", "#cc79a7", "#c9b800", "#8a8f98"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, YELLOW)
# As readable on black as on white, and pages swap it for their own. `notebook.css` names it too.
TEXT_COLOUR = "#747b86"
GRID = "rgba(128,128,128,0.22)"
TRANSPARENT = "rgba(0,0,0,0)"
# The same beside every figure, so that their time axes line up on a page.
LEGEND_WIDTH = 270

# In pixels: between two panels, and of a line of text.
_GAP, _LINE = 58, 18
_GREYS = ("#9aa0a8", "#cfd3d9", "#686e78")
_PATTERNS = ("", "\\", "|", "x", "+", "-", ".")


def text(value: str) -> str:
    """`value` as plotly must be given it to show it literally."""
    return html.escape(printable(value), quote=False).replace("%{", "%&#123;")


def bar_styles(
    names: Iterable[str], known: Mapping[str, str]
) -> dict[str, tuple[str, dict[str, Any]]]:
    """Each name's colour, as in the timeline, and a pattern if an earlier name has that colour.

    `known` has the colours of the run's lines. Groups in brackets, such as "(3 others)", are grey.
    """
    found, taken, groups = {}, Counter[str](), 0
    for name in dict.fromkeys(names):
        if colours.is_group(name):
            colour, groups = _GREYS[groups % len(_GREYS)], groups + 1
        else:
            colour = known.get(name) or colours.of_name(name)
        shape = _PATTERNS[taken[colour] % len(_PATTERNS)]
        taken[colour] += 1
        pattern = {"shape": shape, "bgcolor": colour, "fgcolor": "#1c2128", "size": 6}
        found[name] = colour, pattern | {"solidity": 0.15} if shape else {}
    return found


def link(figure: Figure, sources: dict[str, str]) -> Figure:
    """Note which of a figure's labels name which source line, for a site to make them links."""
    if sources:
        figure["layout"]["meta"] = {"sources": sources}
    return figure


def faded(colour: str, opacity: float) -> str:
    """A `#rrggbb` colour made translucent."""
    return f"rgba({','.join(str(int(colour[at : at + 2], 16)) for at in (1, 3, 5))},{opacity})"


def rounded(values: Iterable[float]) -> list[float]:
    """`values` with no more digits than a plot can show."""
    return [value and float(f"{value:.5g}") for value in values]


def byte_unit(value: float) -> tuple[int, str]:
    """The largest unit that `value` bytes fill, as its size and name."""
    power = 0
    while abs(value) >= 1024 ** (power + 1) and power + 1 < len(BYTE_UNITS):
        power += 1
    return 1024**power, BYTE_UNITS[power]


def base_layout(height: int) -> dict[str, Any]:
    """A layout that reads on a light or a dark background."""
    return {
        "height": height,
        "template": {"layout": {}},
        "paper_bgcolor": TRANSPARENT,
        "plot_bgcolor": TRANSPARENT,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": TEXT_COLOUR},
        "margin": {"l": 80, "r": LEGEND_WIDTH, "t": 34, "b": 46},
        "annotations": [],
    }


def note(message: str) -> Figure:
    """A figure that only says why there is nothing to draw."""
    layout = base_layout(120) | {"xaxis": {"visible": False}, "yaxis": {"visible": False}}
    layout["annotations"] = [{"text": text(message), "showarrow": False, "font": {"size": 14}}]
    return {"data": [], "layout": layout}


def caveat(tables: Tables) -> str | None:
    """The warning that a run is incomplete or still running, if it is."""
    if tables.job and tables.job.is_running:
        return "The job is still running: every peak is a lower bound"
    run = tables.row("run")
    if run["complete"] or not len(tables["memories"]) + len(tables["nodes"]):
        return None
    phrase = "Incomplete run: every peak is a lower bound"
    if alive := run["live_instances"]:
        count = units.count(alive, terms.word(tables, "instance"))
        return f"{phrase}; {count} of unknown size {'was' if alive == 1 else 'were'} still alive"
    return phrase


def with_warning(figure: Figure, phrase: str | None) -> Figure:
    """Put `phrase`, if there is one, above everything else in a figure."""
    if phrase:
        layout = figure["layout"]
        layout["margin"]["t"] += 30
        layout["height"] += 30
        place = {"x": 0, "xref": "paper", "y": 1, "yanchor": "top", "pad": {"t": 8}}
        layout["title"] = {"text": phrase, "font": {"color": VERMILION, "size": 14}, **place}
    return figure


def add_footnote(layout: dict[str, Any], *lines: str) -> None:
    """Put `lines` of plotly's markup below a figure's axis."""
    room = _LINE * len(lines) + 8
    layout["annotations"].append(_annotation("<br>".join(lines), 0, "top") | {"yshift": -50})
    layout["margin"]["b"] += room
    layout["height"] += room


class TimeAxis:
    """The window of one run, or of several, in the unit in which its end is written."""

    def __init__(self, *runs: Tables, zeros: Sequence[int] = (), title: str = "time") -> None:
        """With `zeros`, each run's time counts from its own."""
        rows, self._title = [tables.row("run") for tables in runs], title
        shifted = list(zip(rows, zeros or [0] * len(rows), strict=True))
        self._start = min(row["start_ns"] - zero for row, zero in shifted)
        self._stop = max(row["stop_ns"] - zero for row, zero in shifted)
        # Most series of a figure have the same bins.
        self._edges: dict[tuple[int, ...], list[float]] = {}
        self._has_clock = all(row["duration_ns"] is not None for row in rows)
        self.unit, self.name = (
            units.time_unit(self._stop) if self._has_clock else (10**9, "samples")
        )
        # A short window late in a run needs more digits to tell its moments apart.
        length = max(1, self._stop - self._start)
        self._decimals = max(0, math.ceil(math.log10(self.unit / length))) + 5

    def at(self, nanoseconds: float) -> float:
        """A moment's place on the axis."""
        return round(nanoseconds / self.unit, self._decimals)

    def edges(self, rows: Sequence[Row]) -> list[float]:
        """The start of each of `rows`, and the end of the last."""
        times = (*map(itemgetter("start_ns"), rows), rows[-1]["stop_ns"])
        if times not in self._edges:
            self._edges[times] = list(map(self.at, times))
        return self._edges[times]

    def layout(self) -> dict[str, Any]:
        """The plotly axis."""
        return {
            "range": [self.at(max(0, self._start)), self.at(self._stop)],
            "title": {"text": self._title if self._has_clock else "sample", "standoff": 6},
            "ticksuffix": f" {self.name}" if self._has_clock else "",
            "exponentformat": "none",
            "hoverformat": f",.{self._decimals - 2}~f",
            "ticklabelstandoff": 4,
            "gridcolor": GRID,
            "zeroline": False,
        }


class Panels:
    """Plots stacked on time axes that move as one, each with a title and a legend of its own."""

    def __init__(self, *runs: Tables, height: int = 130) -> None:
        self._height = height
        self.time = TimeAxis(*runs)
        self.warning = next(filter(None, map(caveat, runs)), None)
        self._panels: list[tuple[str, dict[str, Any], list[Trace], float | None]] = []
        # Lines of plotly's markup, which go below the panels.
        self.footnotes: list[str] = []

    def add(
        self,
        title: str,
        axis: dict[str, Any],
        traces: list[Trace],
        magnified_share: float | None = None,
    ) -> None:
        """Add a panel below the others. `title` is plotly's markup, of one line or two.

        If the y axis stops far below a memory's capacity, `magnified_share` is the share it shows.
        """
        self._panels.append((title, axis, traces, magnified_share))

    def steps(
        self, name: str, rows: Sequence[Row], values: Iterable[float], colour: str, **line: Any
    ) -> Trace:
        """A step line with one of `values` for each of `rows`, which have a start and a stop."""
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
            drawn = note(". ".join(filter(None, [self.warning, otherwise])))
            if self.footnotes:
                phrase = [text(self.warning)] if self.warning else []
                drawn["layout"]["annotations"][0]["text"] = "<br>".join(phrase + self.footnotes)
            return drawn
        heads = [_LINE * title.count("<br>") for title, *_ in self._panels]
        total = len(heads) * (self._height + _GAP) - _GAP + sum(heads[1:])
        layout = base_layout(total + 80 + heads[0])
        layout["margin"]["t"] += heads[0]
        layout.update(hovermode="x unified", showlegend=True, shapes=[])
        layout["hoverlabel"] = {"bgcolor": "#ffffff", "font": {"color": "#1c2128"}}
        data = []
        for index, (title, axis, traces, magnified_share) in enumerate(self._panels):
            suffix = str(index + 1) if index else ""
            top = 1 - (index * (self._height + _GAP) + sum(heads[1 : index + 1])) / total
            domain = [max(0.0, top - self._height / total), top]
            lines = {"gridcolor": GRID, "zerolinecolor": GRID, "ticklabelstandoff": 6}
            layout[f"yaxis{suffix}"] = {"domain": domain, **lines, **axis}
            layout[f"legend{suffix}"] = {
                "x": 1.01,
                "y": top,
                "yanchor": "top",
                "bgcolor": TRANSPARENT,
                "traceorder": "normal",
            }
            time = layout[f"xaxis{suffix}"] = self.time.layout() | {"anchor": f"y{suffix}"}
            if index:
                time["matches"] = "x"
                del time["range"]
            if index < len(heads) - 1:
                del time["title"]
            layout["annotations"].append(_annotation(title, top, "bottom") | {"font": {"size": 13}})
            if magnified_share is not None:
                _add_capacity_bar(layout, top, magnified_share)
            place = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "legend": f"legend{suffix}"}
            data += [trace | place for trace in traces]
        if self.footnotes:
            add_footnote(layout, *self.footnotes)
        return with_warning({"data": data, "layout": layout}, self.warning)


def _annotation(markup: str, y: float, anchor: str) -> dict[str, Any]:
    place = {"x": 0, "y": y, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": anchor}
    return {"text": markup, "align": "left", "showarrow": False, **place}


def _add_capacity_bar(layout: dict[str, Any], top: float, share: float) -> None:
    """Above a legend: the whole capacity as a bar, filled as far as the panel reaches."""
    left, width = 16, 90
    box = {"type": "rect", "xref": "paper", "yref": "paper", "xanchor": 1, "yanchor": top}
    box |= {"xsizemode": "pixel", "ysizemode": "pixel", "x0": left, "y0": 5, "y1": 15}
    layout["shapes"] += [
        box | {"x1": left + width, "line": {"color": GREY, "width": 1}},
        box | {"x1": left + max(1, width * share), "fillcolor": GREEN, "line": {"width": 0}},
    ]
    times = units.number(round(1 / share))
    phrase = _annotation(f"<b>magnified {times}×</b>", top, "bottom")
    layout["annotations"].append(phrase | {"x": 1, "xshift": left + width + 4})


def time_axis(longest: float) -> tuple[int, dict[str, Any]]:
    """The unit for durations up to `longest`, and an axis in that unit."""
    unit, name = units.time_unit(longest)
    return unit, {
        "ticksuffix": f" {name}",
        "exponentformat": "none",
        "hoverformat": ".4~r",
        "ticklabelstandoff": 4,
        "gridcolor": GRID,
        "zerolinecolor": GRID,
    }


def time_chart(
    title: str,
    names: Sequence[str],
    parts: Iterable[tuple[str, str, dict[int, int]]],
    longest: int,
    sources: Sequence[str | None] = (),
) -> Figure:
    """A `bar_chart` of times. Each part is a name, a colour, and its nanoseconds by row."""
    unit, axis = time_axis(longest)
    traces = [
        {
            "name": name,
            "y": list(times),
            "x": [time / unit for time in times.values()],
            "hovertext": list(map(units.duration, times.values())),
            "marker": {"color": colour},
        }
        for name, colour, times in parts
    ]
    return bar_chart(names, traces, axis | {"title": {"text": title}}, sources=sources)


def bar_chart(
    names: Sequence[str],
    traces: list[Trace],
    axis: dict[str, Any],
    row_height: int = 24,
    sources: Sequence[str | None] = (),
) -> Figure:
    """Horizontal bars, one row for each of `names`. Each trace's `y` are positions among those.

    A row that has one of `sources` links to that line.
    """
    frame = base_layout(80 + row_height * max(4, len(names)))
    labels = [text(name if len(name) <= 48 else f"{name[:30]}…{name[-17:]}") for name in names]
    linked = {}
    for at, source in enumerate(sources):
        if source and not colours.is_group(source):
            linked[labels[at]] = source
    frame["yaxis"] = {
        "tickvals": list(range(len(names))),
        "ticktext": labels,
        "range": [len(names) - 0.5, -0.5],
        "automargin": True,
        "ticklabelstandoff": 6,
        "showgrid": False,
        "zeroline": False,
    }
    axis = {"gridcolor": GRID, "zerolinecolor": GRID} | axis
    frame.update(xaxis=axis, barmode="stack", showlegend=True, legend={"traceorder": "normal"})
    bars = {"type": "bar", "orientation": "h", "hoverinfo": "text+name"}
    return link({"data": [bars | trace for trace in traces], "layout": frame}, linked)
