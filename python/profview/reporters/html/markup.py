"""Turns tables, sentences and plots into pieces of HTML."""

import json
import re
from collections.abc import Collection, Iterable, Sequence

from profview import units
from profview.reporters import overview
from profview.reporters.findings import FINDING_KINDS, MOST_COSTLY, first_findings, wording
from profview.reporters.html.render import Html, render
from profview.reporters.plots import colours
from profview.reporters.plots.layout import Figure, caveat
from profview.reporters.table_model import Column, TableModel
from profview.tables import Row, Tables

MAX_FINDINGS = 12
# A table of more columns than this has no room for a program's text beside them.
MAX_COLUMNS_BESIDE_CODE = 8
# The columns that name a source line, or the task that stands in for one.
_NAMING_KEYS = ("source", "holder")

# A piece of text, its style ("code", "line", "name" or None), and its colour.
_Piece = tuple[str, str | None, str | None]


def _named(name: str, is_source: bool = True) -> _Piece:
    return name, "line" if is_source or colours.is_line(name) else "name", colours.of_name(name)


def _pieces(message: str, sources: Collection[str] = ()) -> list[_Piece]:
    """A sentence, split at what it quotes in backticks and at the `sources` that it names."""
    lines = [name for name in sources if name in message and colours.is_line(name)]
    known = "|".join(map(re.escape, sorted(lines, key=len, reverse=True))) or "(?!)"
    parts = re.split(rf"`([^`]+)`|(?<![\w./-])({known})(?![0-9])", message)
    return [
        _named(part) if at % 3 == 2 else (part, "code" if at % 3 else None, None)
        for at, part in enumerate(parts)
        if part
    ]


def _cell(column: Column, row: Row) -> tuple[str | _Piece, float | None]:
    """A cell's plain text or its piece, and the number to sort it by."""
    value = row[column.key]
    text = column.show(value)
    if column.key in _NAMING_KEYS and text and text == value and not colours.is_group(text):
        return _named(text, column.key == "source"), None
    order = value if column.numeric and isinstance(value, int | float) else None
    return (text, "code", None) if column.code and text else text, order


def table(table_model: TableModel, css_class: str = "") -> Html:
    """A table as HTML, without the terminal's sparklines."""
    columns = [column for column in table_model.columns if column != overview.SPARK]
    is_crowded = len(columns) > MAX_COLUMNS_BESIDE_CODE
    code = next((column for column in columns if column.code and is_crowded), None)
    columns = [column for column in columns if column is not code]
    rows = [[_cell(column, row) for column in columns] for row in table_model.rows]
    bodies: list[dict[str, object]] = [{"rows": rows, "beneath": None}]
    if code and rows:
        bodies = [
            {"rows": [cells], "beneath": code.show(row[code.key])}
            for cells, row in zip(rows, table_model.rows, strict=True)
        ]
    return render(
        "table.html",
        css_class=css_class + " crowded" * is_crowded,
        hidden=units.number(table_model.hidden) if table_model.hidden else None,
        headers=[column.header for column in columns],
        sides=["right" if column.numeric else "left" for column in columns],
        bodies=bodies,
    )


def side_by_side(table_models: Iterable[TableModel]) -> Html:
    """Short tables, in as many columns as fit."""
    tables = [
        {"columns": len(table_model.columns), "html": table(table_model)}
        for table_model in table_models
        if table_model.rows
    ]
    return render("side_by_side.html", tables=tables)


def long_tables(table_models: Iterable[TableModel]) -> Html:
    """Sortable tables, each folded away."""
    tables = [
        {
            "title": table_model.title,
            "total": units.number(table_model.total),
            "html": table(table_model, "sortable"),
        }
        for table_model in table_models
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


def notice(css_class: str, label: str, message: str | None = None) -> Html:
    """A labelled sentence, with what it quotes in backticks set as code."""
    return render("notice.html", css_class=css_class, label=label, pieces=_pieces(message or ""))


def incomplete(tables: Tables) -> list[Html]:
    """A warning if the run is incomplete."""
    phrase = caveat(tables)
    return [notice("alarm", f"{phrase}.")] if phrase else []


def _finding_pieces(tables: Tables, finding: Row) -> list[_Piece]:
    return _pieces(wording(finding), {*tables["lines"].column("source"), finding["source"] or ""})


def _css_class(finding: Row) -> str:
    return "alarm" if FINDING_KINDS[finding["code"]].grave else "warning"


def findings(tables: Tables) -> list[Html]:
    """The findings, one paragraph each."""
    rows, more = first_findings(tables, MAX_FINDINGS, MOST_COSTLY)
    notices = [
        render(
            "notice.html",
            css_class=_css_class(row),
            label=f"{FINDING_KINDS[row['code']].title}:",
            pieces=_finding_pieces(tables, row),
        )
        for row in rows
    ]
    return [*notices, paragraph(more.replace("`", ""))] if more else notices


def folding_findings(
    tables: Tables, most_costly: int = MOST_COSTLY, unfolded: int = 2
) -> list[Html]:
    """The findings for a page, each collapsible. The first `unfolded` start open."""
    rows, more = first_findings(tables, MAX_FINDINGS, most_costly)
    shown = [
        {
            "css_class": _css_class(row),
            "title": FINDING_KINDS[row["code"]].title,
            "subject": subject(row),
            "pieces": _finding_pieces(tables, row),
            "is_open": at < max(unfolded, FINDING_KINDS[row["code"]].grave),
        }
        for at, row in enumerate(rows)
    ]
    return [render("findings.html", findings=shown, more=more.replace("`", ""))] if shown else []


def subject(finding: Row) -> str:
    """What a finding is about and what it costs, in a few words."""
    cost = finding["cost_ns"] and units.duration(finding["cost_ns"])
    return ", ".join(filter(None, [finding["source"] or finding["memory_name"], cost]))


def diagnostics(rows: Sequence[Row]) -> list[Html]:
    """The diagnostics, one paragraph each."""
    return [notice(row["severity"], row["code"], row["message"]) for row in rows]
