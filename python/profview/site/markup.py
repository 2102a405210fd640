"""Listings, sentences and figures as the parts of a page."""

import json
import re
from collections.abc import Callable, Iterable, Sequence

from profview import units
from profview.figures.layout import Figure, caveat
from profview.report import digest
from profview.report.findings import FINDING_KINDS, MOST_COSTLY, first_findings, wording
from profview.report.listing import Column, Listing
from profview.site.render import Html, render
from profview.tables import Row, Tables

MOST_FINDINGS = 12


def _cell(column: Column, row: Row) -> tuple[str, float | None]:
    """A cell's text, and the number to sort it by."""
    value = row[column.key]
    return column.show(value), value if column.numeric and isinstance(value, int | float) else None


def table(listing: Listing, css_class: str = "") -> Html:
    """A listing as a table, without the terminal's sparklines."""
    columns = [column for column in listing.columns if column != digest.SPARK]
    return render(
        "table.html",
        css_class=css_class,
        hidden=units.number(listing.hidden) if listing.hidden else None,
        headers=[column.header for column in columns],
        sides=["right" if column.numeric else "left" for column in columns],
        code=[column.code for column in columns],
        rows=[[_cell(column, row) for column in columns] for row in listing.rows],
    )


def side_by_side(listings: Iterable[Listing]) -> Html:
    """Short tables, in as many columns as fit."""
    tables = [
        {"columns": len(listing.columns), "html": table(listing)}
        for listing in listings
        if listing.rows
    ]
    return render("side_by_side.html", tables=tables)


def long_tables(listings: Iterable[Listing]) -> Html:
    """Sortable tables, each folded away."""
    tables = [
        {
            "title": listing.title,
            "total": units.number(listing.total),
            "html": table(listing, "sortable"),
        }
        for listing in listings
    ]
    return render("long_tables.html", tables=tables)


def figure(drawn: Figure, heading: str | None = None) -> list[Html]:
    """A figure under its heading, or nothing if it is empty."""
    if not drawn["data"]:
        return []
    # With no "<" in it, JSON cannot end its script element.
    data = json.dumps(drawn, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return [
        render("figure.html", heading=heading, height=drawn["layout"]["height"], data=Html(data))
    ]


def paragraph(text: str) -> Html:
    """Plain text."""
    return render("paragraph.html", text=text)


def notice(
    css_class: str, label: str, message: str | None = None, moment: str | None = None
) -> Html:
    """A labelled sentence, with what it quotes in backticks set as code.

    `moment` is an address on the timeline to link to.
    """
    pieces = re.split("`([^`]+)`", message) if message else []
    return render("notice.html", css_class=css_class, label=label, pieces=pieces, moment=moment)


def incomplete(tables: Tables) -> list[Html]:
    """The run's caveat, if it has one."""
    words = caveat(tables)
    return [notice("alarm", f"{words}.")] if words else []


def findings(
    tables: Tables,
    moment: Callable[[Row], str | None] | None = None,
    most_costly: int = MOST_COSTLY,
) -> list[Html]:
    """The findings, one paragraph each, each linked to its `moment`."""
    rows, more = first_findings(tables, MOST_FINDINGS, most_costly)
    notices = [
        notice(
            "alarm" if FINDING_KINDS[row["code"]].grave else "warning",
            f"{FINDING_KINDS[row['code']].title}:",
            wording(row),
            moment(row) if moment else None,
        )
        for row in rows
    ]
    return [*notices, paragraph(more.replace("`", ""))] if more else notices


def diagnostics(rows: Sequence[Row]) -> list[Html]:
    """The diagnostics, one paragraph each."""
    return [notice(row["severity"], row["code"], row["message"]) for row in rows]
