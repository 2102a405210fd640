"""A run's tables as the core builds them. Reports use these, since polars is slow to import."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

from profview import _core
from profview.errors import NotRecordedError, UsageError
from profview.record.job_status import JobStatus
from profview.source_text import SourceText

Row = dict[str, Any]
By = Literal["source", "created", "task", "region", "field", "size", "stream", "thread"]

MAX_BINS = 1_000_000
_EXITS = ("crash", "killed", "stopped")
# The holder of the instances whose arrays the program has dropped.
CACHE_HOLDER = "(dropped: Legate's cache)"
_PROCESSOR, _MEMORY, _CHANNEL = ("processors",), ("memories",), ("channels",)
_WORK = ("tasks", "meta_tasks")
_DESTINATION: dict[str, tuple[str, ...]] = {"channel": _CHANNEL, "dst_memory": _MEMORY}
# Each table's columns of ids that get a name beside them, with the tables that the ids are of.
NAMED_IDS: dict[str, dict[str, tuple[str, ...]]] = {
    "tasks": {"processor": _PROCESSOR},
    "meta_tasks": {"processor": _PROCESSOR},
    "calls": {"processor": _PROCESSOR, "caller": (*_WORK, "calls")},
    "waits": {"task": _WORK},
    "instances": {"memory": _MEMORY},
    "arrays": {"memory": _MEMORY},
    "uses": {"item": ("tasks", "copies", "fills", "partitions")},
    "channels": {"src_memory": _MEMORY, "dst_memory": _MEMORY},
    "copies": _DESTINATION | {"src_memory": _MEMORY},
    "copy_fields": _DESTINATION | {"src_memory": _MEMORY},
    "fills": _DESTINATION,
    "fill_fields": _DESTINATION,
    "partitions": {"channel": _CHANNEL},
}
# The columns that are added to the core's tables here, with their meanings. No export has them.
ADDED_COLUMNS = {
    "lines": {
        "text": "The line's text, if its file is recorded, beside the logs or under the source root"
    },
    "statements": {"text": "Its text on one line, if its file is at hand"},
    **{
        table: {f"{column}_name": f"The name of `{column}`" for column in columns}
        for table, columns in NAMED_IDS.items()
    },
}

TABLE_KINDS = {kind.name: kind for kind in _core.table_kinds()}
# The tables that need the event graph, which not every log has.
EVENT_TABLES = {name for name, kind in TABLE_KINDS.items() if kind.needs_events}
# The tables that need to know the functions and statements in the program's text.
_OUTLINED_TABLES = ("statements", "functions")


class Tables:
    """Builds each of a profile's tables once, when it is first asked for."""

    def __init__(
        self,
        profile: _core.Profile,
        source_text: SourceText,
        read_again: "Callable[[tuple[int, int] | None], Tables]",
        *,
        lacks_events: bool,
        job: JobStatus | None,
    ) -> None:
        """`read_again` gives the run with its event graph, or a window of it with the same ids."""
        self.profile = profile
        # The job's state or exit, if the run is a recording.
        self.job = job
        # Where the job started Legion more than once, these tables are of the first start.
        self.later_starts: dict[str, Tables] = {}
        # The ids of the memories from text logs, each with a name that is the same in every run.
        self.text_memories = profile.text_memories()
        # What the findings call some things. `reporters.terms` has all such words.
        self.terms = profile.terms()
        self.source_text, self.read_again = source_text, read_again
        self.lacks_events = lacks_events
        self._built: dict[str, _core.Table] = {}
        self._groups: dict[tuple[str, str], dict[tuple[Any, ...], list[Row]]] = {}

    def __getitem__(self, name: str) -> _core.Table:
        if name not in self._built:
            self._built[name] = self._profile_for(name).table(name)
        return self._built[name]

    def _profile_for(self, name: str) -> _core.Profile:
        if name in _OUTLINED_TABLES:
            return self.with_outline()
        if name not in EVENT_TABLES:
            return self.profile
        if not self.profile.records_events():
            raise NotRecordedError(
                "the critical path is not recorded in these logs: "
                "Legion logs its event graph from format 1007 (release 24.09) on"
            )
        return self.with_events()

    def with_events(self) -> _core.Profile:
        """The profile with its event graph, if the logs have one. This may read them again."""
        if self.lacks_events and self.profile.records_events():
            # The fuller profile takes the other's place, so that only one is in memory.
            self.profile, self.lacks_events = self.read_again(None).profile, False
        return self.profile

    def with_outline(self) -> _core.Profile:
        """The profile, told which function and statement each line is in by the program's text."""
        self.profile.set_outline(self._outline)
        return self.profile

    @cached_property
    def _outline(self) -> dict[str, tuple[str, int, int]]:
        found: dict[str, tuple[str, int, int]] = {}
        outlines = {}
        lines = self["lines"]
        for source, key in zip(lines.column("source"), lines.column("provenance"), strict=True):
            file, number = self.source_lines.get(source, ("", 0))
            if file.endswith(".py") and key in self._files:
                if file not in outlines:
                    from profview.outline import outline

                    outlines[file] = outline(self._files[key])
                if number in outlines[file]:
                    found[source] = outlines[file][number]
        return found

    def rows(self, name: str, *, largest: str | None = None, limit: int | None = None) -> list[Row]:
        """A table's rows: all in order, or the `limit` that are `largest` in one column."""
        rows = self[name].rows(largest=largest, limit=limit)
        if name != "diagnostics":
            return rows
        rows = self.job.diagnostics(rows) if self.job else rows
        return [*rows, self._several_starts()] if self.later_starts else rows

    def _several_starts(self) -> Row:
        folders = list(self.later_starts)
        message = (
            f"The job started Legion {len(folders) + 1} times. Findings and gates cover every "
            "start, and tables, plots and comparisons the first. Each other start opens by "
            f"itself, as `profview {folders[0]}` does."
        )
        own = {"code": "several_starts", "severity": "info", "count": len(folders) + 1}
        return own | {"file": None, "offset": None, "examples": folders[:3], "message": message}

    def all_findings(self) -> list[Row]:
        """The findings of every start. The message of a later start's begins with its folder."""
        # These columns refer to a start's own tables and timeline, so later starts lose them.
        unplaced = dict.fromkeys(("failure", "start_ns", "stop_ns"))
        rows = self.rows("findings") + [
            row | unplaced | {key: f"In {folder}: {row[key]}" for key in ("message", "summary")}
            for folder, start in self.later_starts.items()
            for row in start.rows("findings")
        ]
        # The job ended only once. Only the last start has the line that its program was on.
        endings = [row for row in rows if row["code"] in _EXITS]
        best = sorted(endings, key=lambda row: not row["source"])[:1]
        return best + [row for row in rows if row["code"] not in _EXITS]

    @property
    def is_whole_run(self) -> bool:
        """Whether no records are missing, and the job did not fail. Only such runs compare."""
        run = self.row("run")
        return bool(run["complete"]) and run["ending"] in ("finished", "stopped", "unknown")

    def lines(self, limit: int | None = None, *, largest: str | None = None) -> list[Row]:
        """The first rows of `lines`, or those `largest` in one column, each with its `text`."""
        rows = self.rows("lines", largest=largest, limit=limit)
        return [row | {"text": self.texts.get(row["provenance"])} for row in rows]

    @cached_property
    def source_lines(self) -> dict[str, tuple[str, int]]:
        """The file and the number of each source line, by the name that the tables give it."""
        return self.profile.source_lines()

    @cached_property
    def texts(self) -> dict[str | None, str]:
        """The text of each line that has one, by its provenance."""
        return self.source_text.of(self["lines"].column("provenance"))

    @cached_property
    def _files(self) -> dict[str | None, list[str]]:
        return self.source_text.files_of(self["lines"].column("provenance"))

    def statement_text(self, row: Row) -> str | None:
        """The text of a row of `statements`, on one line."""
        if not row["last_line"]:
            return self.texts.get(row["provenance"])
        path = row["provenance"].rpartition(":")[0]
        lines = self._files[f"{path}:{_number(row['sources'][0])}"]
        return " ".join(map(str.strip, lines[_number(row["source"]) - 1 : row["last_line"]]))

    def where(self, name: str, column: str, value: Any) -> list[Row]:
        """The rows of a table that have `value` in `column`. The index is built once and kept."""
        if (name, column) not in self._groups:
            self._groups[name, column] = grouped(self.rows(name), column)
        return self._groups[name, column].get((value,), [])

    def row(self, name: str) -> Row:
        """The row of a table that has only one."""
        return self.rows(name)[0]


def _number(line: str) -> int:
    return int(line.rpartition(":")[2])


def column_docs(name: str, table: _core.Table) -> dict[str, str]:
    """What each column of the table called `name` means, with the added ones in their places."""
    docs, added = {}, ADDED_COLUMNS.get(name, {})
    for column, doc in table.docs():
        docs[column] = doc
        if column in NAMED_IDS.get(name, ()):
            docs[f"{column}_name"] = added[f"{column}_name"]
    return docs | added


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    """`rows` by their values in the columns `keys`, in order of first appearance."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    # A table's groups mostly lie in long runs, which `groupby` finds without Python's help.
    for values, run in groupby(rows, itemgetter(*keys)):
        groups.setdefault(values if len(keys) > 1 else (values,), []).extend(run)
    return groups


def checked_bins(bins: int) -> int:
    """`bins`, if it is a usable number of bins."""
    if isinstance(bins, bool) or not hasattr(bins, "__index__") or not 1 <= bins <= MAX_BINS:
        raise UsageError(f"bins must be a whole number from 1 to {MAX_BINS:,}, not {bins!r}")
    return int(bins)
