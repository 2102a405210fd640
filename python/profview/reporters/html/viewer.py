"""The timeline viewer's files, put together for a site or for a notebook."""

import json
import re
from pathlib import Path

from profview.reporters.html import program
from profview.reporters.html.render import SITE_FILES, Html
from profview.reporters.plots.layout import caveat
from profview.tables import Tables

FILES = SITE_FILES / "timeline"


def write_data(tables: Tables, folder: Path) -> None:
    """Write the scripts that hold the viewer's data into `folder`."""
    tables.with_events().write_timeline(folder)
    (folder / "program.js").write_text(program.script(tables), "ascii")


def markup(tables: Tables) -> Html:
    """The viewer's elements, and how far it may trust the run's bytes and times."""
    facts = {
        "isPartial": caveat(tables) is not None,
        "hasClock": tables.row("run")["duration_ns"] is not None,
    }
    script = f'<script id="run-facts" type="application/json">{json.dumps(facts)}</script>'
    return Html((FILES / "viewer.html").read_text("utf-8") + script)


def styles() -> Html:
    """The style sheet of a page that has the viewer."""
    paths = (SITE_FILES / "page.css", FILES / "viewer.css")
    return Html("".join(path.read_text("utf-8") for path in paths))


def script() -> Html:
    """The viewer's modules as one classic script, since `file://` allows no modules."""
    texts: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in texts:
            text = (FILES / name).read_text("utf-8")
            for needed in re.findall(r'(?m)^import [^;]* from "\./(.+)";', text):
                add(needed)
            texts[name] = re.sub(r"(?m)^(import [^;]*;\n|export )", "", text)

    add("main.js")
    return Html('(() => {\n"use strict";\n' + "".join(texts.values()) + "})();\n")
