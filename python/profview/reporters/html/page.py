"""Whole HTML documents, and the single-file page."""

import importlib.util
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from profview._core import VERSION
from profview.errors import OutputError
from profview.output import files
from profview.reporters import overview
from profview.reporters.html.render import Html, bundled, deflated, render
from profview.tables import Tables

# Compressing Plotly takes 0.1 s and saves 2.7 MB, so it is done only for a page over this size.
_MAX_PLAIN_BYTES = 7_900_000


def plotly_script() -> Path:
    """The JavaScript in the installed plotly package, found without importing it."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise OutputError("pages need the plotly package: pip install plotly")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def _title(tables: Tables) -> str:
    """What to call the run: the name of its logs' folder."""
    path = tables.rows("files", largest="records", limit=1)[0]["path"]
    return os.path.basename(os.path.dirname(os.path.abspath(path))) or "run"


def document(template: str, tables: Tables, **values: Any) -> Html:
    """A template that extends `document.html`, filled for one run."""
    headline = overview.headline(tables)
    return render(template, version=VERSION, title=_title(tables), headline=headline, **values)


def write(tables: Tables, target: Path, parts: Iterable[Html]) -> None:
    """Write `parts` as a page that needs no other file. One that profview made is replaced."""
    write_titled(_title(tables), overview.headline(tables), target, parts)


def write_titled(title: str, headline: str, target: Path, parts: Iterable[Html]) -> None:
    """The same for a page that is of no single run."""
    styles, script = bundled("page.css"), bundled("page.js")
    values = {"title": title, "headline": headline, "styles": styles, "script": script}
    write_document(target, render("page.html", version=VERSION, parts=list(parts), **values))


def with_plotly(text: str) -> Iterator[bytes]:
    """The pieces of a document with Plotly at its end, as text that runs when a figure is shown."""
    # Plotly's megabytes go around the template, so that they are never decoded.
    start, *end = text.encode().rpartition(b"</body>")
    yield from (start, b'<script type="text/plain" id="plotly"')
    with plotly_script().open("rb") as plotly:
        if len(start) + os.fstat(plotly.fileno()).st_size > _MAX_PLAIN_BYTES:
            yield b" data-deflated>" + deflated(plotly.read())
        else:
            yield b">"
            yield from iter(lambda: plotly.read(1 << 18), b"")
    yield from (b"</script>", *end)


def write_document(target: Path, text: str) -> None:
    """Write a document with Plotly in it. A page that profview made is replaced."""
    with files.writing(target, "page", files.is_page) as draft, draft.open("xb") as page:
        page.writelines(with_plotly(text))
