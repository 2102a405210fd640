"""The measurements that several parts of the report draw, each taken once."""

from functools import cached_property

from profview import units
from profview.reporters import terms
from profview.reporters.html import program
from profview.reporters.plots import holders, memory
from profview.reporters.verdict import verdict
from profview.tables import Row, Tables, grouped

MAX_FINDINGS, MAX_HOLDERS = 30, 8


class Evidence:
    """What the report knows of one run."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.verdict = verdict(tables)
        self.findings = self.verdict.findings[:MAX_FINDINGS]
        self.periods, self.parts, self.cells = tables.with_outline().costs_by_period()
        self.held = holders.over_time(tables, holders.default_memories(tables), most=MAX_HOLDERS)

    @cached_property
    def memories(self) -> list[Row]:
        """The memories that findings name and the fullest of each kind. Those with holders lead."""
        rows = [it.memory for it in self.held] + memory.fullest(self.tables, memory.MAX_MEMORIES)
        return list({row["id"]: row for row in rows}.values())

    @cached_property
    def _bins(self) -> dict[tuple[str], list[Row]]:
        ids = [row["id"] for row in self.memories]
        table = self.tables.profile.memory_utilization("memory", holders.BINS, ids)
        return grouped(table.rows(), "memory")

    def bins(self, memory_id: str) -> list[Row]:
        """The live bytes of one of `memories` over time, and nothing for any other."""
        return self._bins.get((memory_id,), [])

    def holders(self, memory_id: str) -> dict[str, list[int]]:
        """What each holder has of a memory in the same bins, where the logs tell."""
        rows = next((rows for row, rows in self.held if row["id"] == memory_id), [])
        groups = grouped(rows, "holder").items()
        return {name: [row["bytes"] for row in own] for (name,), own in groups}

    def memory_name(self, row: Row) -> str:
        """A memory in the words of the verdict: "GPU memory of rank 3"."""
        name = terms.name(self.tables, row["name"])
        says_memory = terms.is_legate(self.tables) and terms.is_legions(self.tables, row)
        return name if says_memory or row["kind"] == "job" else f"memory of {name}"

    def curve_title(self, row: Row) -> str:
        """What to write above a memory's curve."""
        return units.capitalized(f"{self.memory_name(row)} over time")

    @cached_property
    def files(self) -> dict[str, dict[int, str]]:
        """The text that a page may hold, by file and number. A line with none has an empty one."""
        return {
            file["name"]: {number: text for number, text, _ in file["lines"]}
            for file in program.files(self.tables)
            if file["lines"][0][0] is not None
        }

    def code(self, source: str | None) -> str:
        """The code on a line, if a page may hold it."""
        file, number = self.tables.source_lines.get(source or "", ("", 0))
        return self.files.get(file, {}).get(number, "").strip()
