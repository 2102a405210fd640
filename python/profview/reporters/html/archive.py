"""The report as a static site: a folder that opens from `file://` or from any web server."""

import json
import shutil
from pathlib import Path

from profview.output import folders
from profview.reporters.html import page, report, viewer
from profview.reporters.html.render import BUNDLE
from profview.reporters.summary import summary
from profview.tables import Tables

SITE_FORMAT = 3


def write_site(tables: Tables, target: Path, *, force: bool) -> None:
    """Write the site to the folder `target`."""
    with folders.writing(target, "site", SITE_FORMAT, force=force) as folder:
        viewer.write_files(tables, folder)
        shutil.copyfile(page.plotly_script(), folder / "plotly.min.js")
        shutil.copyfile(BUNDLE / "report.js", folder / "page.js")
        shutil.copyfile(BUNDLE / "report.css", folder / "site.css")
        texts = {
            "index.html": report.site_index(tables),
            "summary.json": json.dumps(summary(tables)),
        }
        for name, text in texts.items():
            (folder / name).write_text(text, "utf-8")
