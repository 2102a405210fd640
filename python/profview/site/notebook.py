"""What a notebook shows of a run: its summary, and its timeline."""

import html
import tempfile
from pathlib import Path

from profview.errors import TooLargeError
from profview.report import digest
from profview.site import markup, page, viewer
from profview.site.render import Html, render
from profview.tables import Tables

# A notebook stores its outputs, and browsers give up on much more than this in one.
MOST_NOTEBOOK_BYTES = 100 << 20


def summary(tables: Tables) -> str:
    """The one-screen summary, for a notebook's own style sheet."""
    parts = [
        *markup.incomplete(tables),
        *markup.findings(tables),
        *map(markup.table, digest.listings(tables)),
        *markup.diagnostics(tables.rows("diagnostics")),
    ]
    return str(render("notebook.html", headline=digest.headline(tables), parts=parts))


class Timeline:
    """The viewer with all of its data in one document, which a notebook shows in a frame."""

    def __init__(self, tables: Tables, height: int) -> None:
        with tempfile.TemporaryDirectory(prefix="profview-") as folder:
            viewer.write_data(tables, Path(folder))
            paths = sorted(Path(folder).iterdir())
            if sum(path.stat().st_size for path in paths) > MOST_NOTEBOOK_BYTES:
                raise TooLargeError(
                    "this timeline is too large for a notebook; load fewer nodes or a window, "
                    "or use `profview --view`"
                )
            scripts = [viewer.script(), *(Html(path.read_text("ascii")) for path in paths)]
        self.height = int(height)
        self.document = str(
            page.document(
                "timeline.html",
                tables,
                styles=viewer.styles(),
                viewer=viewer.markup(),
                scripts=scripts,
            )
        )

    def _repr_html_(self) -> str:
        # Escaped here, since `render` would spell out the document's line ends.
        document = Html(html.escape(self.document))
        return str(render("frame.html", document=document, height=self.height))
