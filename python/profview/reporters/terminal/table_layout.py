"""Fits a table to the terminal's width without ever cutting a name short.

First, optional columns are dropped, in their `drop_order`. If the essential columns are still too
wide, the longest texts get lines of their own: above the row for its name, and otherwise beneath
it. Essential columns that still do not fit go on in a second table.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len

from profview.reporters.table_model import Column, TableModel
from profview.text import printable
from profview.wrapping import wrap

GAP = "  "
# A text of this width stays in its column, however little room there is.
NARROWEST_TEXT = 16

Role = Literal["header", "row", "code"]
Widths = dict[Column, int]


class Line(NamedTuple):
    """One line of a table."""

    text: str
    role: Role


def lines(table_model: TableModel, max_width: int) -> Iterator[Line]:
    """The lines of `table_model`, none wider than `max_width`."""
    rows = [
        {column: column.show(row[column.key]) for column in table_model.columns}
        for row in table_model.rows
    ]
    first, *others = (column for column in table_model.columns if not column.beneath)
    headers = {column: printable(column.header) for column in (first, *others)}
    for number, widths in enumerate(_tables(_widths(headers, rows, max_width), max_width)):
        # The first header is the title, which no column gives way to.
        if _total(widths | {first: cell_len(headers[first])}) <= max_width:
            widths[first] = max(widths[first], cell_len(headers[first]))
        if number:
            yield Line("", "row")
        yield from _row(headers, widths, max_width, "header")
        for row in rows:
            yield from _row(row, widths, max_width, "row")
            if not number:
                yield from _beneath([column for column in row if column.beneath], row, max_width)


def _total(widths: Widths) -> int:
    return sum(widths.values()) + len(GAP) * (len(widths) - 1)


def _widths(
    headers: Mapping[Column, str], rows: Sequence[Mapping[Column, str]], max_width: int
) -> Widths:
    """The columns that stay, with their widths."""
    choices = {}
    for at, (column, header) in enumerate(headers.items()):
        lengths = {cell_len(row[column]) for row in rows}
        least = cell_len(header) if at or column.numeric else 0
        choices[column] = sorted({least, *(max(least, length) for length in lengths)})

    def widths(last_kept: int) -> Widths:
        return {
            column: own[-1] for column, own in choices.items() if column.drop_order <= last_kept
        }

    while _total(essential := widths(0)) > max_width:
        texts = [
            column
            for column, width in essential.items()
            if not column.numeric and width > NARROWEST_TEXT and len(choices[column]) > 1
        ]
        if not texts:
            break
        choices[max(texts, key=lambda column: (column.code, essential[column]))].pop()
    ranks = sorted({column.drop_order for column in choices}, reverse=True)
    return next((widths(rank) for rank in ranks if _total(widths(rank)) <= max_width), essential)


def _tables(widths: Widths, max_width: int) -> list[Widths]:
    """Split the columns into as many tables as it takes. Each repeats the first column."""
    first, *others = widths.items()
    tables = [dict([first])]
    for column, width in others:
        if len(tables[-1]) > 1 and _total(tables[-1] | {column: width}) > max_width:
            tables.append(dict([first]))
        tables[-1][column] = width
    return tables


def _row(cells: Mapping[Column, str], widths: Widths, max_width: int, role: Role) -> Iterator[Line]:
    first = next(iter(widths))
    long = [column for column, width in widths.items() if cell_len(cells[column]) > width]
    padded = []
    for column, width in widths.items():
        text = "" if column in long else cells[column]
        padding = " " * (width - cell_len(text))
        padded.append(padding + text if column.numeric else text + padding)
    if first in long:
        yield from (Line(text, role) for text in wrap(cells[first], max_width))
    yield Line(GAP.join(padded).rstrip(), role)
    yield from _beneath([column for column in long if column != first], cells, max_width)


def _beneath(
    columns: Sequence[Column], cells: Mapping[Column, str], max_width: int
) -> Iterator[Line]:
    for column in filter(cells.__getitem__, columns):
        text = cells[column] if column.code else f"{column.header}: {cells[column]}"
        for part in wrap(text, max_width - len(2 * GAP)):
            yield Line(2 * GAP + part, "code" if column.code else "row")
