"""The timeline viewer's files, put together for a site or for a notebook."""

import html
import re
import tempfile
from pathlib import Path

from profview.errors import TooLargeError
from profview.site import page
from profview.tables import Tables

FILES = page.SITE_FILES / "timeline"
# A notebook stores its outputs, and browsers give up on much more than this in one.
MOST_NOTEBOOK_BYTES = 100 << 20


def markup() -> str:
    """The viewer's elements."""
    return (FILES / "viewer.html").read_text("utf-8")


def styles() -> str:
    """The style sheet of a page that has the viewer."""
    return "".join(
        path.read_text("utf-8") for path in (page.SITE_FILES / "page.css", FILES / "viewer.css")
    )


def script() -> str:
    """The viewer's modules as one classic script, since `file://` allows no modules."""
    texts: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in texts:
            text = (FILES / name).read_text("utf-8")
            for needed in re.findall(r'(?m)^import [^;]* from "\./(.+)";', text):
                add(needed)
            texts[name] = re.sub(r"(?m)^(import [^;]*;\n|export )", "", text)

    add("main.js")
    return '(() => {\n"use strict";\n' + "".join(texts.values()) + "})();\n"


class Timeline:
    """The viewer with all of its data in one document, which a notebook shows in a frame."""

    def __init__(self, tables: Tables, height: int) -> None:
        tables.read_events()
        with tempfile.TemporaryDirectory(prefix="profview-") as folder:
            tables.profile.write_timeline(Path(folder))
            paths = sorted(Path(folder).iterdir())
            if sum(path.stat().st_size for path in paths) > MOST_NOTEBOOK_BYTES:
                raise TooLargeError(
                    "this timeline is too large for a notebook; load fewer nodes or a window, "
                    "or use `profview --view`"
                )
            data = "".join(f"<script>{path.read_text('ascii')}</script>" for path in paths)
        self.height = int(height)
        self.document = (
            page.head(tables, f"<style>{styles()}</style>")
            + f'<body class="framed">{markup()}<script>{script()}</script>{data}</body></html>'
        )

    def _repr_html_(self) -> str:
        return (
            '<iframe title="Timeline" sandbox="allow-scripts" '
            f'srcdoc="{html.escape(self.document)}" '
            f'style="width:100%;height:{self.height}px;border:0"></iframe>'
        )
