"""Turns tables, sentences and plots into pieces of HTML."""

import re
from collections.abc import Collection, Iterable, Sequence

from profview import units
from profview.reporters import overview
from profview.reporters.findings import (
    FINDING_KINDS,
    MOST_COSTLY,
    first_findings,
    stack_wording,
    wording,
)
from profview.reporters.html.render import Html, as_json, render
from profview.reporters.plots.layout import Figure, caveat
from profview.reporters.table_model import Column, TableModel
from profview.tables import Row, Tables

MAX_FINDINGS = 12
# A table of more columns than this has no room for a program's text beside them.
MAX_COLUMNS_BESIDE_CODE = 8
# The columns that name a source line, or the task that stands in for one.
_NAMING_KEYS = ("source", "holder")

# A piece of text, and its style: "code", "line" or None.
_Piece = tuple[str, str | None]


def pieces(message: str, sources: Collection[str] = ()) -> list[_Piece]:
    """A sentence, split at what it quotes in backticks and at the `sources` that it names."""
    lines = [name for name in sources if name in message]
    known = "|".join(map(re.escape, sorted(lines, key=len, reverse=True))) or "(?!)"
    parts = re.split(rf"`([^`]+)`|(?<![\w./-])({known})(?![0-9])", message)
    return [(part, (None, "code", "line")[at % 3]) for at, part in enumerate(parts) if part]


def _cell(column: Column, row: Row) -> tuple[str | _Piece, float | None]:
    """A cell's plain text or its piece, and the number to sort it by."""
    value = row[column.key]
    text = column.show(value)
    if column.key in _NAMING_KEYS and text and text == value:
        return (text, "line"), None
    order = value if column.numeric and isinstance(value, int | float) else None
    return (text, "code") if column.code and text else text, order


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


def long_tables(table_models: dict[str, TableModel]) -> Html:
    """Sortable tables, each folded away under its title."""
    tables = [
        {"title": title, "total": units.number(model.total), "html": table(model, "sortable")}
        for title, model in table_models.items()
    ]
    return render("long_tables.html", tables=tables)


def figure(drawn: Figure, heading: str | None = None, *, is_over_time: bool = False) -> list[Html]:
    """A figure under its heading, or nothing if it is empty.

    The report narrows one that `is_over_time` to the steps that the user chooses.
    """
    if not drawn["data"]:
        return []
    values = {"height": drawn["layout"]["height"], "data": as_json(drawn)}
    return [render("figure.html", heading=heading, is_over_time=is_over_time, **values)]


def paragraph(text: str) -> Html:
    """Plain text."""
    return render("paragraph.html", text=text)


def notice(css_class: str, label: str, message: str | None = None) -> Html:
    """A labelled sentence, with what it quotes in backticks set as code."""
    return render("notice.html", css_class=css_class, label=label, pieces=pieces(message or ""))


def incomplete(tables: Tables) -> list[Html]:
    """A warning if the run is incomplete."""
    phrase = caveat(tables)
    return [notice("alarm", f"{phrase}.")] if phrase else []


def _shown_findings(tables: Tables, most_costly: int) -> tuple[list[Row], str]:
    """The first findings as the templates take them, and a note on how many more there are."""
    rows, more = first_findings(tables, MAX_FINDINGS, most_costly)
    starts = [tables, *tables.later_starts.values()]
    lines = {name for start in starts for name in start.source_lines}
    shown = []
    for row in rows:
        kind = FINDING_KINDS[row["code"]]
        has_stack = kind.topic == "ending" and len(row["stack"]) > 1
        words = wording(row) + f" Stack: {stack_wording(row)}" * has_stack
        split = pieces(words, lines & {*tables["lines"].column("source"), row["source"]})
        style = {"css_class": "alarm" if kind.grave else "warning", "grave": kind.grave}
        shown.append({"title": kind.title, "subject": subject(row), "pieces": split, **style})
    return shown, more.replace("`", "")


def folding_findings(
    tables: Tables, most_costly: int = MOST_COSTLY, unfolded: int = 2
) -> list[Html]:
    """The findings for a page, each collapsible. The first `unfolded` start open."""
    shown, more = _shown_findings(tables, most_costly)
    shown = [row | {"is_open": at < max(unfolded, row["grave"])} for at, row in enumerate(shown)]
    return [render("findings.html", findings=shown, more=more)] if shown else []


def subject(finding: Row) -> str:
    """What a finding is about and what it costs, in a few words."""
    cost = finding["cost_ns"] and units.duration(finding["cost_ns"])
    return ", ".join(filter(None, [finding["source"] or finding["memory_name"], cost]))


def diagnostics(rows: Sequence[Row]) -> list[Html]:
    """The diagnostics, one paragraph each."""
    return [notice(row["severity"], row["code"], row["message"]) for row in rows]
