"""The timeline viewer's files, put together for a site or for a notebook."""

import json
from pathlib import Path

from profview.reporters.html import program
from profview.reporters.html.render import SITE_FILES, Html
from profview.reporters.plots.layout import caveat
from profview.tables import Tables

# `scripts/bundle-viewer` builds this from the folder `viewer` of the repository.
_BUNDLE = SITE_FILES / "bundle"


def write_data(tables: Tables, folder: Path) -> None:
    """Write the scripts that hold the viewer's data into `folder`."""
    tables.with_events().write_timeline(folder)
    (folder / "program.js").write_text(program.script(tables), "ascii")


def markup(tables: Tables) -> Html:
    """The viewer's elements, and how far it may trust the run's bytes and times."""
    flags = {
        "isPartial": caveat(tables) is not None,
        "hasClock": tables.row("run")["duration_ns"] is not None,
    }
    script = f'<script id="run-flags" type="application/json">{json.dumps(flags)}</script>'
    return Html((_BUNDLE / "viewer.html").read_text("utf-8") + script)


def styles() -> Html:
    """The style sheet of a page that has the viewer."""
    paths = (SITE_FILES / "page.css", _BUNDLE / "viewer.css")
    return Html("".join(path.read_text("utf-8") for path in paths))


def script() -> Html:
    """The viewer's code, which may stand inside a `<script>` element."""
    return Html((_BUNDLE / "viewer.js").read_text("utf-8"))
