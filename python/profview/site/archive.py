"""The report as a static site: a folder that opens from `file://` or from any web server."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlencode

from profview.output import folders
from profview.report.summary import summary
from profview.site import markup, page, viewer
from profview.tables import Row, Tables

SITE_FORMAT = 1
_NAVIGATION = (
    '<nav><button type="button" data-jump="timeline">Timeline</button>'
    '<button type="button" data-jump="report">Overview</button>'
    '<button type="button" data-jump="tables">Tables</button></nav>'
)


def write_site(tables: Tables, target: Path, *, force: bool) -> None:
    """Write the site to the folder `target`."""
    with folders.writing(target, "site", SITE_FORMAT, force=force) as folder:
        (folder / "data").mkdir()
        tables.profile.write_timeline(folder / "data")
        for source in (page.plotly_script(), page.SITE_FILES / "page.js"):
            shutil.copyfile(source, folder / source.name)
        texts = {
            "index.html": _document(tables),
            "site.css": viewer.styles(),
            "timeline.js": viewer.script(),
            "summary.json": json.dumps(summary(tables)),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, "utf-8")


def _document(tables: Tables) -> str:
    has_timeline = (
        any(tables["memories"].column("peak_bytes"))
        or any(tables["processors"].column("busy_ns"))
        or len(tables["channels"])
    )
    notices = markup.incomplete(tables) + markup.findings(
        tables, _link if has_timeline else lambda _: ""
    )
    return (
        page.head(tables, '<link rel="stylesheet" href="site.css">')
        + f"<body>{page.header(tables, _NAVIGATION if has_timeline else '')}"
        + f'<div id="notices">{notices}</div>'
        + (viewer.markup() if has_timeline else "")
        + page.main(page.evidence(tables) + page.timing(tables) + page.long_tables(tables))
        + ('<script src="timeline.js"></script>' if has_timeline else "")
        + '<script src="page.js"></script></body></html>\n'
    )


def _link(finding: Row) -> str:
    """A link from a finding to its moment."""
    if finding["start_ns"] is None:
        return ""
    place = {
        "mark": f"{finding['start_ns']},{finding['stop_ns']}",
        "node": finding["node"],
        "row": finding["memory_name"],
    }
    address = urlencode({key: value for key, value in place.items() if value is not None})
    return f' <a class="moment" href="#{markup.escape(address)}">Show on the timeline</a>'
