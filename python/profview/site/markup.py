"""Listings and sentences as HTML. Every text from a log passes through `escape` here."""

import html
import re
from collections.abc import Callable, Sequence

from profview import units
from profview.figures.layout import caveat
from profview.report import digest
from profview.report.listing import Column, Listing
from profview.tables import Row, Tables

MOST_FINDINGS = 12


def escape(text: str) -> str:
    """`text` as HTML that shows it literally."""
    return html.escape(units.printable(text))


def sentence(text: str) -> str:
    """One of our messages as HTML, with what it quotes in backticks set as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def _alignment(column: Column) -> str:
    return f' style="text-align:{"right" if column.numeric else "left"}"'


def _cell(column: Column, row: Row) -> str:
    value = row[column.key]
    order = f' data-value="{value}"' if column.numeric and isinstance(value, int | float) else ""
    return f"<td{_alignment(column)}{order}>{escape(column.show(value))}</td>"


def table(listing: Listing, css_class: str = "") -> str:
    """A listing as a table, without the terminal's sparklines."""
    columns = [column for column in listing.columns if column != digest.SPARK]
    head = "".join(f"<th{_alignment(column)}>{escape(column.header)}</th>" for column in columns)
    body = "".join(f"<tr>{''.join(_cell(c, row) for c in columns)}</tr>" for row in listing.rows)
    more = f"<caption>and {listing.hidden:,} more</caption>" if listing.hidden else ""
    rows = f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody>"
    return f'<table class="{css_class}">{more}{rows}</table>'


def notice(css_class: str, label: str, message: str, markup: str = "") -> str:
    """A labelled sentence."""
    return f'<p class="notice {css_class}"><b>{escape(label)}</b> {sentence(message)}{markup}</p>'


def incomplete(tables: Tables) -> str:
    """The run's caveat, if it has one."""
    words = caveat(tables)
    return f'<p class="notice alarm"><b>{escape(words)}.</b></p>' if words else ""


def findings(tables: Tables, link: Callable[[Row], str] = lambda row: "") -> str:
    """The findings, one paragraph each, each followed by its `link`."""
    rows, more = digest.findings(tables, MOST_FINDINGS)
    notices = (
        notice(
            "alarm" if digest.is_grave(row) else "warning",
            f"{digest.label(row)}:",
            row["message"],
            link(row),
        )
        for row in rows
    )
    return "".join(notices) + (f"<p>{escape(more)}</p>" if more else "")


def diagnostics(rows: Sequence[Row]) -> str:
    """The diagnostics, one paragraph each."""
    return "".join(notice(row["severity"], row["code"], row["message"]) for row in rows)


def notebook_summary(tables: Tables) -> str:
    """The one-screen summary, for a notebook's own style sheet."""
    parts = [
        f"<p><b>{escape(digest.headline(tables))}</b></p>",
        incomplete(tables),
        findings(tables),
        *map(table, digest.listings(tables)),
        diagnostics(tables.rows("diagnostics")),
    ]
    # The classes keep MathJax from reading two dollar signs in a name as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
