"""What a notebook shows of a run: its report, its findings and its timeline."""

import html
import re
import warnings
from urllib.parse import urlencode

from profview import arguments, units
from profview.errors import TooLargeError, UsageError
from profview.reporters.html import markup, report, viewer
from profview.reporters.html.render import SITE_FILES, Html, render
from profview.reporters.terminal import screen
from profview.reporters.verdict import verdict
from profview.tables import Tables

# A notebook stores its outputs, and browsers give up on much more than this in one.
MAX_NOTEBOOK_BYTES = 100 << 20
# From here on, a notebook is slow to save and too large for many a repository.
WARNING_BYTES = 25 * 10**6
# In pixels, which is enough for the verdict and two findings.
HEIGHT = 680
# The least time that is kept on each side of an item.
MIN_MARGIN_NS = 10**6

_SMALLER = 'choose a part, as in `timeline(start="8s", stop="9s")`, or use `profview --view`'


class Report:
    """The report of `profview.html`, which a notebook shows in a frame."""

    def __init__(
        self, tables: Tables, height: int = HEIGHT, *, plots: bool = False, timeline: bool = False
    ) -> None:
        self.height = _checked_height(height)
        room = WARNING_BYTES if timeline else 0
        self.document = report.document(tables, timeline_bytes=room, plots=plots)
        self._text = first_screen(tables)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return _frame("Report", self.document, self.height, text=self._text)


def first_screen(tables: Tables) -> str:
    """The terminal's first screen."""
    canvas = screen.Canvas(screen.WIDTH, is_unicode=True)
    lines = screen.lines(verdict(tables), canvas, screen.HEIGHT, "see `run.findings`")
    return "\n".join(line.plain for line in lines)


def findings(tables: Tables) -> str:
    """The findings in whole sentences, which a DataFrame's own table would cut off."""
    codes = {it.position: it.text for it in verdict(tables).findings}
    rows, shown = tables.rows("findings"), []
    positions = tables.all_findings()
    for row in rows:
        text = codes.get(positions.index(row)) if row in positions else None
        words = [row["title"], row["message"], row["advice"] or ""]
        place = row["source"] or row["task"]
        shown.append(
            {
                "code": row["code"],
                "place": place,
                "text": text,
                "words": list(map(markup.pieces, words)),
            }
        )
    return str(render("notebook_findings.html", findings=shown))


def comparison(markup_of_diff: Html) -> str:
    """A comparison's verdict, with the styles that let its plots follow the theme."""
    return f"<style>{_file('notebook.css')}</style>{markup_of_diff}"


def _checked_height(height: int) -> int:
    if arguments.integer("height", height) < 1:
        raise UsageError(f"height must be a number of pixels above 0, not {height}")
    return int(height)


def _frame(
    title: str, document: str, height: int, caption: str | None = None, text: str = ""
) -> str:
    """A document in a sandboxed frame. `text` shows where frames are taken out, as on GitHub."""
    # Escaped here, since `render` would spell out their line ends.
    escaped = {"document": Html(html.escape(document)), "text": Html(html.escape(text))}
    values = {"title": title, "height": height, "caption": caption, "script": _file("notebook.js")}
    return str(render("frame.html", styles=_file("notebook.css"), **escaped, **values))


class Timeline:
    """The viewer with its data in one document, which a notebook shows in a frame."""

    def __init__(
        self,
        tables: Tables,
        height: int,
        start: int | None = None,
        stop: int | None = None,
        item: int | str | None = None,
    ) -> None:
        self.height = _checked_height(height)
        part, address = _chosen(tables, start, stop, None if item is None else _id(item))
        self._caption = None if part is tables else _caption(part, tables)
        document = viewer.document(part, address, MAX_NOTEBOOK_BYTES)
        if document is None:
            raise TooLargeError(f"this timeline is too large for a notebook; {_SMALLER}")
        self.document = str(document)
        if (size := len(self._repr_html_())) >= WARNING_BYTES:
            phrase = f"this timeline adds {size / 10**6:.0f} MB to the notebook; {_SMALLER}"
            warnings.warn(phrase, stacklevel=3)

    def _repr_html_(self) -> str:
        return _frame("Timeline", self.document, self.height, self._caption)


def _caption(part: Tables, whole: Tables) -> str:
    length, start = (units.duration(part.row("run")[key]) for key in ("duration_ns", "start_ns"))
    return (
        f"This holds {length} of the run's {units.duration(whole.row('run')['duration_ns'])}, "
        f"from {start} on. Search, totals, peaks and the critical path cover only that."
    )


def _file(name: str) -> Html:
    return Html((SITE_FILES / name).read_text("utf-8"))


def _id(item: int | str) -> int:
    """An item's id, as the tables give it or as the viewer's search takes it: "#123"."""
    if isinstance(item, str) and re.fullmatch(r"#?[0-9]{1,18}", item.strip()):
        return int(item.strip().lstrip("#"))
    return arguments.integer("item", item)


def _chosen(
    tables: Tables, start: int | None, stop: int | None, item: int | None
) -> tuple[Tables, str]:
    """The part of the run to embed, and the URL fragment that the viewer starts with."""
    run = tables.row("run")
    whole = run["start_ns"], run["stop_ns"]
    has_range = start is not None or stop is not None
    start, stop = whole[0] if start is None else start, whole[1] if stop is None else stop
    window = max(start, whole[0]), min(stop, whole[1])
    if has_range and window[0] >= window[1]:
        raise UsageError(f"that range holds nothing of this run, which goes {_span(*whole)}")
    place: dict[str, object] = {}
    if item is not None:
        from profview import frames

        first, last = frames.extent(tables, item)
        place["item"] = item
        if not has_range:
            margin = max(last - first, MIN_MARGIN_NS)
            window = max(first - margin, whole[0]), min(last + margin, whole[1])
        elif last < window[0] or first > window[1]:
            raise UsageError(f"item {item} goes {_span(first, last)}, outside of the range")
        else:
            place["t"] = f"{window[0]},{window[1]}"
    is_part = window != whole and window[0] < window[1]
    return tables.read_again(window) if is_part else tables, urlencode(place)


def _span(start: int, stop: int) -> str:
    return f"from {units.duration(start)} to {units.duration(stop)}"
