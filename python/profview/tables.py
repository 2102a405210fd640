"""A run's tables without polars, for the reports that must start fast."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from profview import _core
from profview.errors import NotRecordedError, UsageError

Row = dict[str, Any]
By = Literal["source", "created", "task", "region", "field", "size", "stream", "thread"]

MOST_BINS = 1_000_000

# The tables that need the event graph, and what one row of each is.
PATH_TABLES = {
    "critical_path": "A stretch of the critical path.",
    "critical_path_totals": "A source line on the critical path.",
}


class Tables:
    """Builds each of a profile's tables once, when it is first asked for."""

    def __init__(
        self, profile: _core.Profile, with_events: "Callable[[], Tables] | None" = None
    ) -> None:
        """`with_events` reads the run again, if it was read without its event graph."""
        self.profile = profile
        self._with_events = with_events
        self._built: dict[str, _core.Table] = {}

    def __getitem__(self, name: str) -> _core.Table:
        if name in self._built:
            return self._built[name]
        if name not in PATH_TABLES:
            return self._built.setdefault(name, self.profile.table(name))
        if not self.profile.records_events():
            raise NotRecordedError(
                "the critical path is not recorded in these logs: "
                "Legion logs its event graph from format 1007 (release 24.09) on"
            )
        self.read_events()
        self._built.update(zip(PATH_TABLES, self.profile.critical_path(), strict=True))
        return self._built[name]

    def read_events(self) -> None:
        """Read the event graph, if there is one and it was skipped."""
        if self._with_events and self.profile.records_events():
            self.profile, self._with_events = self._with_events().profile, None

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


def checked_bins(bins: int) -> int:
    """`bins`, if it is a usable number of bins."""
    if not isinstance(bins, int) or not 1 <= bins <= MOST_BINS:
        raise UsageError(f"bins must be a whole number from 1 to {MOST_BINS:,}, not {bins!r}")
    return bins
