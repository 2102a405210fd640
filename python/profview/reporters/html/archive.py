"""The report as a static site: a folder that opens from `file://` or from any web server."""

import json
import shutil
from pathlib import Path

from profview import units
from profview.output import folders
from profview.reporters.findings import MOST_COSTLY, first_findings
from profview.reporters.html import markup, page, pointers, sections, viewer
from profview.reporters.html.render import SITE_FILES
from profview.reporters.summary import summary
from profview.tables import Tables

SITE_FORMAT = 3


def write_site(tables: Tables, target: Path, *, force: bool) -> None:
    """Write the site to the folder `target`."""
    with folders.writing(target, "site", SITE_FORMAT, force=force) as folder:
        viewer.write_files(tables, folder)
        for source in (page.plotly_script(), SITE_FILES / "page.js"):
            shutil.copyfile(source, folder / source.name)
        texts = {
            "index.html": _document(tables),
            "site.css": (SITE_FILES / "page.css").read_text("utf-8") + viewer.styles(),
            "timeline.js": viewer.script(),
            "summary.json": json.dumps(summary(tables)),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, "utf-8")


def _document(tables: Tables) -> str:
    findings, _ = first_findings(tables, markup.MAX_FINDINGS, MOST_COSTLY)
    unresolved = tables.row("counts")["unresolved_copies"]
    return page.document(
        "site.html",
        tables,
        caveats=markup.incomplete(tables),
        findings=markup.findings(tables),
        chips=[pointers.chip(finding, at) for at, finding in enumerate(findings)],
        unresolved=unresolved and units.count(unresolved, "unresolved copy", "unresolved copies"),
        viewer=viewer.markup() if viewer.has_timeline(tables) else None,
        parts=list(sections.report(tables, sections.OVERVIEW + sections.TIMING)),
    )
