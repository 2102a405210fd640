"""The report as a static site: a folder that opens from `file://` or from any web server."""

import json
import shutil
from pathlib import Path

from profview import output
from profview.report import page
from profview.summary import summary
from profview.tables import Tables

SITE_FORMAT = 1


def write_site(tables: Tables, target: Path, *, force: bool) -> None:
    """Write the site to the folder `target`."""
    with output.folder(target, "site", SITE_FORMAT, force=force) as folder:
        for source in (
            page.plotly_script(),
            page.SITE_FILES / "page.js",
            page.SITE_FILES / "page.css",
        ):
            shutil.copyfile(source, folder / source.name)
        document = (
            page.head(tables, '<link rel="stylesheet" href="page.css">')
            + f"<body>{page.header(tables)}{page.report(tables)}"
            + '<script src="plotly.min.js"></script><script src="page.js"></script></body></html>\n'
        )
        (folder / "index.html").write_text(document, "utf-8")
        (folder / "summary.json").write_text(json.dumps(summary(tables)), "utf-8")
