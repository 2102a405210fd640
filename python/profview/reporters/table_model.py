"""A table to show, in a form that both the terminal and a page can draw."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from profview import units
from profview.tables import Row
from profview.text import printable


def plain(value: Any) -> str:
    """Any value as text."""
    return "" if value is None else printable(str(value))


class Column(NamedTuple):
    """How to show one key of each row."""

    header: str
    key: str
    show: Callable[[Any], str] = plain
    numeric: bool = False
    drop_order: int = 0
    """A narrow terminal drops the columns with the highest values first, but never those with 0."""
    code: bool = False
    """Whether it is a program's text."""
    beneath: bool = False
    """Whether a terminal puts it on a line of its own, under the row's other cells."""


def quantity(
    header: str, key: str, show: Callable[[Any], str] = units.number, drop_order: int = 0
) -> Column:
    """A column of numbers."""
    return Column(header, key, show, numeric=True, drop_order=drop_order)


def unless_zero(
    header: str, key: str, show: Callable[[Any], str] = units.duration, drop_order: int = 0
) -> Column:
    """A column of numbers in which 0 reads as missing."""
    return quantity(header, key, lambda value: show(value or None), drop_order)


class TableModel(NamedTuple):
    """Columns and rows to show. The first column's header is the title."""

    columns: Sequence[Column]
    rows: Sequence[Row]
    total: int | None = None
    """How many rows there are in all, if these are only the first."""

    @property
    def hidden(self) -> int:
        """How many rows are left out."""
        return 0 if self.total is None else self.total - len(self.rows)
