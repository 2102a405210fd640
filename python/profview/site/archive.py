"""The report as a static site: a folder that opens from `file://` or from any web server."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlencode

from profview.output import folders
from profview.report.summary import summary
from profview.site import markup, page, sections, viewer
from profview.site.render import SITE_FILES
from profview.tables import Row, Tables

SITE_FORMAT = 1


def write_site(tables: Tables, target: Path, *, force: bool) -> None:
    """Write the site to the folder `target`."""
    with folders.writing(target, "site", SITE_FORMAT, force=force) as folder:
        (folder / "data").mkdir()
        tables.with_events().write_timeline(folder / "data")
        for source in (page.plotly_script(), SITE_FILES / "page.js"):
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
    return page.document(
        "site.html",
        tables,
        notices=markup.incomplete(tables)
        + markup.findings(tables, _moment if has_timeline else None),
        viewer=viewer.markup() if has_timeline else None,
        parts=list(sections.report(tables, sections.OVERVIEW + sections.TIMING)),
    )


def _moment(finding: Row) -> str | None:
    """A finding's address on the timeline."""
    if finding["start_ns"] is None:
        return None
    place = {
        "mark": f"{finding['start_ns']},{finding['stop_ns']}",
        "node": finding["node"],
        "row": finding["memory_name"],
    }
    return urlencode({key: value for key, value in place.items() if value is not None})
