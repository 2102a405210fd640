"""Gates: conditions on a run that make the command exit with an error, for use in CI."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from profview import units
from profview.cli.printing import say
from profview.errors import UsageError
from profview.reporters import terms
from profview.reporters.findings import FINDING_KINDS
from profview.tables import Tables

CONDITIONS = [*(code for code, kind in FINDING_KINDS.items() if kind.gate), "incomplete"]
_BAD_ENDINGS = ("hang", "crash", "out_of_memory", "killed")


class Objection(NamedTuple):
    """Why a gate of one command's own does not pass."""

    reason: str
    is_certain: bool = True


class Gates(NamedTuple):
    """The gates that `--strict`, `--fail-on` and `--max-memory` ask for."""

    strict: bool = False
    fail_on: frozenset[str] = frozenset()
    max_share: float | None = None
    max_bytes: int | None = None

    @classmethod
    def parse(cls, strict: bool, fail_on: Sequence[str], max_memory: str | None) -> "Gates":
        """The gates that these flags ask for."""
        names = {name.strip() for names in fail_on for name in names.split(",")}
        if unknown := sorted(names.difference(CONDITIONS)):
            raise UsageError(f"cannot fail on {unknown[0]!r}; choose from {', '.join(CONDITIONS)}")
        if max_memory is None:
            return cls(strict, frozenset(names))
        if share := re.fullmatch(r"(\d+\.?\d*) ?%", max_memory):
            return cls(strict, frozenset(names), max_share=float(share[1]) / 100)
        return cls(strict, frozenset(names), max_bytes=units.parse_size(max_memory))

    @property
    def are_set(self) -> bool:
        """Whether the user asked for any gate."""
        return self != Gates()

    def enforce(self, tables: Tables, own: Objection | None = None) -> None:
        """Exit with the code that `check` gives, unless that is 0."""
        if code := self.check(tables, own):
            raise SystemExit(code)

    def check(self, tables: Tables, own: Objection | None = None) -> int:
        """Print each gate that trips, and return 1 if any does. `own` is from the command's own.

        It is 2 if none trips and one cannot tell, as on a job that died of an unknown cause.
        """
        reasons = list(self._tripped(tables))
        for folder, start in tables.later_starts.items():
            reasons += [f"{reason}, in {folder}" for reason in self._tripped(start)]
        for reason in reasons + ([own.reason] if own else []):
            say(f"profview: {reason}")
        if reasons or own:
            return 1 if reasons or (own and own.is_certain) else 2
        if self.are_set and tables.row("run")["died_unexplained"]:
            say("profview: the gates cannot tell, because no file says why the job died")
            return 2
        return 0

    def _tripped(self, tables: Tables) -> Iterator[str]:
        if self.strict and any(row["severity"] == "warning" for row in tables.rows("diagnostics")):
            yield "--strict: there are warnings"
        if self.fail_on:
            found = set(tables["findings"].column("code"))
            # Such a program is bound by the runtime too, and was reported so before it had a code.
            if "too_small" in found:
                found.add("runtime_bound")
            if not (run := tables.row("run"))["complete"] or run["ending"] in _BAD_ENDINGS:
                found.add("incomplete")
            yield from (f"--fail-on {name}: found" for name in sorted(self.fail_on & found))
        if self.max_share is None and self.max_bytes is None:
            return
        # A crashed run's profile lacks the instances still alive, but its error output has them.
        failures = tables.rows("failures")
        peaks = [(row["name"], row["held_bytes"], row["capacity_bytes"]) for row in failures]
        # Legate frees its cache of dropped arrays when it needs the room, so that does not count.
        needs = tables.rows("memory_needs")
        held = {row["memory"]: row["held_peak_bytes"] for row in needs}
        if any(row["drops"] == "inferred" and row["cached_peak_bytes"] for row in needs):
            say("note: --max-memory leaves out Legate's cache, whose size is inferred here")
        for row in tables.rows("memories"):
            capacity = row["capacity_model"] == "static" and row["capacity_bytes"]
            most = held.get(row["id"])
            peaks.append((row["name"], row["peak_bytes"] if most is None else most, capacity))
        if self.max_bytes is not None:
            peak, name = max(((peak or 0, name) for name, peak, _ in peaks), default=(0, ""))
            if peak > self.max_bytes:
                yield f"--max-memory: {terms.name(tables, name)} held {units.size(peak)}"
        elif not (
            shares := [((peak or 0) / capacity, name) for name, peak, capacity in peaks if capacity]
        ):
            say("warning: no memory has a capacity; give --max-memory a size, or --capacity")
        elif max(shares)[0] > (self.max_share or 0):
            share, name = max(shares)
            yield f"--max-memory: {terms.name(tables, name)} was {units.percent(share)} full"
