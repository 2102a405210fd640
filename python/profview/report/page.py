"""The report as HTML: one self-contained page, or the entry of a site."""

import importlib.util
import json
import os
from pathlib import Path
from typing import Any

from profview._core import VERSION
from profview.errors import OutputError
from profview.figures import addresses, heatmap, holders, memory, overview
from profview.figures.layout import Figure
from profview.output import PAGE_MARKER
from profview.report import details, digest, markup
from profview.report import memory as evidence
from profview.tables import Tables

SITE_FILES = Path(__file__).parent.parent / "site"

# The page may load its own files and nothing else.
_POLICY = "default-src 'self' file: data: blob: 'unsafe-inline'; connect-src 'none'"


def plotly_script() -> Path:
    """The JavaScript in the installed plotly package, found without importing it."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise OutputError("pages need the plotly package: pip install plotly")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def single_page(tables: Tables) -> list[bytes]:
    """The parts of a page that needs no other file."""
    style = f"<style>{(SITE_FILES / 'page.css').read_text('utf-8')}</style>"
    parts = [f"{head(tables, style)}<body>{header(tables)}{report(tables)}".encode()]
    for script in (plotly_script(), SITE_FILES / "page.js"):
        parts += [b"<script>", script.read_bytes(), b"</script>"]
    return [*parts, b"</body></html>\n"]


def title(tables: Tables) -> str:
    """What to call the run: the name of its logs' folder."""
    path = tables.rows("files", largest="records", limit=1)[0]["path"]
    return os.path.basename(os.path.dirname(os.path.abspath(path))) or "run"


def head(tables: Tables, styles: str) -> str:
    """The start of a document, up to its body."""
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">{PAGE_MARKER} {VERSION}">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{markup.escape(title(tables))} · profview</title>'
        f"{styles}</head>"
    )


def header(tables: Tables, navigation: str = "") -> str:
    """The bar that names the run."""
    name, facts = markup.escape(title(tables)), markup.escape(digest.headline(tables))
    return f"<header><h1>{name}</h1><p>{facts}</p>{navigation}</header>"


def report(tables: Tables) -> str:
    """The findings, figures and tables."""
    summary = "".join(f"<div>{markup.table(listing)}</div>" for listing in digest.listings(tables))
    parts = [
        markup.incomplete(tables),
        markup.findings(tables),
        *(
            _figure(addresses.figure(tables, row["id"])) + markup.table(listing, "narrow")
            for row in evidence.failures(tables)
            if (listing := evidence.failure_holders(tables, row, 10)).rows
        ),
        f'<div class="digest">{summary}</div>',
        markup.diagnostics(tables.rows("diagnostics")),
        _section("Overview", overview.figure(tables)) if len(tables["nodes"]) else "",
        _section("Who holds the memory", holders.figure(tables)),
        _section("Fullest memories", memory.figure(tables)),
        _section("Nodes", heatmap.figure(tables)) if len(tables["nodes"]) > 1 else "",
        "<h2>Tables</h2>",
        *(
            f"<details><summary>{listing.title} <small>{listing.total:,}</small></summary>"
            f"<div>{markup.table(listing, 'sortable')}</div></details>"
            for listing in details.listings(tables)
        ),
    ]
    return f'<main id="report">{"".join(parts)}</main>'


def embedded(data: Any) -> str:
    """`data` as JSON that is safe inside a script element."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _figure(figure: Figure) -> str:
    if not figure["data"]:
        return ""
    data = f'<script type="application/json">{embedded(figure)}</script>'
    return f'<div class="figure" style="min-height:{figure["layout"]["height"]}px">{data}</div>'


def _section(heading: str, figure: Figure) -> str:
    return f"<h2>{heading}</h2>{_figure(figure)}" if figure["data"] else ""
