"""A run's tables without polars, for the reports that must start fast."""

from collections.abc import Iterable
from typing import Any

from profview import _core

Row = dict[str, Any]


class Tables:
    """Builds each of a profile's tables once, when it is first asked for."""

    def __init__(self, profile: _core.Profile) -> None:
        self.profile = profile
        self._built: dict[str, _core.Table] = {}

    def __getitem__(self, name: str) -> _core.Table:
        if name not in self._built:
            self._built[name] = self.profile.table(name)
        return self._built[name]

    def rows(self, name: str, *, largest: str | None = None, limit: int | None = None) -> list[Row]:
        """A table's rows: all in order, or the `limit` that are `largest` in one column."""
        return self[name].rows(largest=largest, limit=limit)

    def row(self, name: str) -> Row:
        """The row of a table that has only one."""
        return self.rows(name)[0]


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    """`rows` by their values in the columns `keys`, in order of first appearance."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups
