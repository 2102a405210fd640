"""The report as HTML: one self-contained page, or the entry of a site."""

import importlib.util
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from profview._core import VERSION
from profview.errors import OutputError
from profview.figures import addresses, heatmap, holders, matrices, memory, overview, path
from profview.figures import timing as timing_figures
from profview.figures.layout import Figure
from profview.output.files import PAGE_MARKER
from profview.report import details, digest
from profview.report import memory as refusals
from profview.report.listing import Listing
from profview.site import markup
from profview.tables import Tables

SITE_FILES = Path(__file__).parent

# The page may load its own files and nothing else.
_POLICY = "default-src 'self' file: data: blob: 'unsafe-inline' 'unsafe-eval'; connect-src 'none'"


def plotly_script() -> Path:
    """The JavaScript in the installed plotly package, found without importing it."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise OutputError("pages need the plotly package: pip install plotly")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


def single_page(tables: Tables, body: str | None = None) -> list[bytes]:
    """The parts of a page that needs no other file: the whole report, or else `body`."""
    if body is None:
        body = (
            markup.incomplete(tables)
            + markup.findings(tables)
            + evidence(tables)
            + long_tables(tables)
        )
    style = f"<style>{(SITE_FILES / 'page.css').read_text('utf-8')}</style>"
    parts = [f"{head(tables, style)}<body>{header(tables)}{main(body)}".encode()]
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


def main(body: str) -> str:
    """The report's element."""
    return f'<main id="report">{body}</main>'


def side_by_side(listings: Iterable[Listing]) -> str:
    """Short tables, in as many columns as fit."""
    cells = (
        f'<div class="{"wide" * (len(listing.columns) > 6)}">{markup.table(listing)}</div>'
        for listing in listings
        if listing.rows
    )
    return f'<div class="digest">{"".join(cells)}</div>'


def evidence(tables: Tables) -> str:
    """The summary's tables, the diagnostics and the figures."""
    parts = [
        *(
            _figure(addresses.figure(tables, row["id"])) + markup.table(listing, "narrow")
            for row in refusals.failures(tables)
            if (listing := refusals.failure_holders(tables, row, 10)).rows
        ),
        side_by_side(digest.listings(tables)),
        markup.diagnostics(tables.rows("diagnostics")),
        section("Overview", overview.figure(tables)) if len(tables["nodes"]) else "",
        section("Who holds the memory", holders.figure(tables)),
        section("Fullest memories", memory.figure(tables)),
        section("Nodes", heatmap.figure(tables)) if len(tables["nodes"]) > 1 else "",
    ]
    return "".join(parts)


def timing(tables: Tables) -> str:
    """The figures of where the time went."""
    parts = [section("Where the time went", timing_figures.statistics(tables))]
    if len(tables["nodes"]) > 1:
        parts += [
            section("Balance between nodes", timing_figures.node_loads(tables)),
            section("Copies between nodes", matrices.traffic(tables)),
            section("Messages between nodes", matrices.latency(tables)),
            section("Clocks", timing_figures.clocks(tables)),
        ]
    return "".join(parts)


def critical_path(tables: Tables) -> str:
    """The figures of the critical path."""
    return section("Over time", path.over_time(tables)) + section(
        "By source line", path.totals(tables)
    )


def long_tables(tables: Tables) -> str:
    """The sortable tables, each folded away."""
    return '<h2 id="tables">Tables</h2>' + "".join(
        f"<details><summary>{listing.title} <small>{listing.total:,}</small></summary>"
        f"<div>{markup.table(listing, 'sortable')}</div></details>"
        for listing in details.listings(tables)
    )


def embedded(data: Any) -> str:
    """`data` as JSON that is safe inside a script element."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _figure(figure: Figure) -> str:
    if not figure["data"]:
        return ""
    data = f'<script type="application/json">{embedded(figure)}</script>'
    return f'<div class="figure" style="min-height:{figure["layout"]["height"]}px">{data}</div>'


def section(heading: str, figure: Figure) -> str:
    """A figure under a heading, or nothing if it is empty."""
    return f"<h2>{heading}</h2>{_figure(figure)}" if figure["data"] else ""
