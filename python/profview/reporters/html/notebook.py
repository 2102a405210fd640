"""What a notebook shows of a run: its summary, and its timeline."""

import html
import re
import warnings
from urllib.parse import urlencode

from profview import arguments, units
from profview.errors import TooLargeError, UsageError
from profview.reporters import overview, threads
from profview.reporters.html import markup, viewer
from profview.reporters.html.render import SITE_FILES, Html, render
from profview.tables import Tables

# A notebook stores its outputs, and browsers give up on much more than this in one.
MAX_NOTEBOOK_BYTES = 100 << 20
# From here on, a notebook is slow to save and too large for many a repository.
WARNING_BYTES = 25 * 10**6
# The least time that is kept on each side of an item.
MIN_MARGIN_NS = 10**6

_SMALLER = 'choose a part, as in `timeline(start="8s", stop="9s")`, or use `profview --view`'


def summary(tables: Tables) -> str:
    """The one-screen summary, for a notebook's own style sheet."""
    parts = [
        *markup.incomplete(tables),
        *markup.findings(tables),
        *map(markup.paragraph, overview.paragraphs(tables)),
        *map(markup.table, threads.table_models(tables)),
        *map(markup.table, overview.table_models(tables)),
        *markup.diagnostics(tables.rows("diagnostics")),
    ]
    return str(render("notebook.html", headline=overview.headline(tables), parts=parts))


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
        self.height = arguments.integer("height", height)
        if self.height < 1:
            raise UsageError(f"height must be a number of pixels above 0, not {height}")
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
        # Escaped here, since `render` would spell out the document's line ends.
        document = Html(html.escape(self.document))
        values = {"height": self.height, "caption": self._caption, "script": _script("notebook.js")}
        return str(render("frame.html", document=document, **values))


def _caption(part: Tables, whole: Tables) -> str:
    length, start = (units.duration(part.row("run")[key]) for key in ("duration_ns", "start_ns"))
    return (
        f"This holds {length} of the run's {units.duration(whole.row('run')['duration_ns'])}, "
        f"from {start} on. Search, totals, peaks and the critical path cover only that."
    )


def _script(name: str) -> Html:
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
