"""Which findings of one run are fixed in another, which are new, and which are still there.

Two findings are the same if they are of one kind and share a line, once the lines have been
followed through the edit. Those that are left over are also the same if neither stands on code
that both runs have: a leak whose line moved into another file was not fixed.

A finding can be absent for many reasons besides a fix. The job may have died before it got there,
run 3 steps in place of 300, or left fewer files. Something else may have become so slow that the
finding is now under 5% of the time. So `fixed` needs evidence, and otherwise it is `maybe_fixed`.
The same test, the other way round, tells `new` from `maybe_new`.
"""

from typing import NamedTuple

from profview import units
from profview.reporters.comparison import CLEAR_CHANGE
from profview.reporters.findings import FINDING_KINDS, is_ending
from profview.reporters.headline import ENDINGS
from profview.reporters.pairing import Edits
from profview.reporters.time_change import MAX_SIZE_RATIO, TimeChange
from profview.reporters.verdict import Finding, verdict
from profview.tables import Row, Tables

# In the order in which they are read.
STATUSES = ("new", "fixed", "remains", "maybe_new", "maybe_fixed")
# These are no faults. The ending, the peak and the wall time tell what changed about them.
_LEFT_OUT = ("stopped", "cache", "warm_up")
# Codes that one fault moves between when a run is a little longer or its arrays a little larger.
_KINDS = {"growth": "leak", "too_small": "runtime_bound"}
# These are shares of the work, so more work cures them without saving any time.
_SHARES = ("runtime_bound", "too_small")
# A finding's cost is an estimate that holds within this factor.
_COST_ERROR = 3
# A leak shows within this many steps of its start.
_LEAK_STEPS = 10


class FindingChange(NamedTuple):
    """A finding in the run before, in the run after, or in both."""

    status: str
    before: Finding | None
    after: Finding | None
    text: str | None
    """The code of the line of `finding`."""
    reason: str | None
    """Why the other run could not have shown it, or what changed about one that remains."""

    @property
    def title(self) -> str:
        """Its title, without what a fix would save."""
        return self.finding.title.partition("; a fix ")[0]

    @property
    def finding(self) -> Finding:
        """It as the later run that has it tells it."""
        found = self.after or self.before
        assert found
        return found


def finding_changes(time: TimeChange) -> list[FindingChange]:
    """Each finding of either run, with what became of it."""
    before, after, edits = time.before.tables, time.after.tables, time.edits
    old, new = (
        [it for it in verdict(tables).findings if it.row["code"] not in _LEFT_OUT]
        for tables in (before, after)
    )
    matches = [(was, now) for was in old for now in new if _is_same(was.row, now.row, edits)]
    left = [was for was in old if all(was is not it for it, _ in matches)]
    came = [now for now in new if all(now is not it for _, it in matches)]
    for was in left[:]:
        moved = (now for now in came if _has_moved(was.row, now.row, edits, time))
        if now := next(moved, None):
            matches.append((was, now))
            left.remove(was)
            came.remove(now)

    found = []
    backwards = TimeChange(after, before, Edits(after, before)) if came else time
    for now in came:
        if any(_fills(now.row, it.row, backwards.edits) for it in old):
            found.append(
                FindingChange("remains", None, now, now.text, "it filled the memory before")
            )
            continue
        doubt = None if is_ending(now.row) else _doubt(now.row, backwards, "before")
        found.append(FindingChange("maybe_new" if doubt else "new", None, now, now.text, doubt))
    for was in left:
        doubt = _doubt(was.row, time, "after")
        # The file that the run before finds may be the edited one.
        text = edits.text(0, was.row["source"]) if edits.has_one_source else was.text
        status = "maybe_fixed" if doubt else "fixed"
        if any(_fills(was.row, it.row, edits) for it in new):
            status, doubt = "remains", "it now fills the memory"
        found.append(FindingChange(status, was, None, text, doubt))
    for was, now in sorted(matches, key=lambda match: new.index(match[1])):
        found.append(
            FindingChange("remains", was, now, now.text, _what_changed(was.row, now.row, edits))
        )
    return sorted(found, key=lambda it: STATUSES.index(it.status))


def _kind(row: Row) -> str:
    return _KINDS.get(row["code"]) or str(row["code"])


def _lines(row: Row) -> list[str]:
    return list(dict.fromkeys(filter(None, [row["source"], *row["sources"]])))


def _is_same(was: Row, now: Row, edits: Edits) -> bool:
    if _kind(was) != _kind(now):
        return False
    if is_ending(was) or (was.get("variable") and was["variable"] == now["variable"]):
        return True
    if _lines(was) and _lines(now):
        # One run may blame a helper's line, and the other the line that calls it.
        old, old_stack = (
            {edits.pair(0, name).after for name in names}
            for names in (_lines(was), [frame.partition(" in ")[0] for frame in was["stack"]])
        )
        new_stack = {frame.partition(" in ")[0] for frame in now["stack"]}
        return bool((old | old_stack) & {*_lines(now)} or old & new_stack)
    return bool(was["task"] == now["task"] and was["memory_name"] == now["memory_name"])


def _has_moved(was: Row, now: Row, edits: Edits, time: TimeChange) -> bool:
    def is_on_shared_code(run: int, row: Row) -> bool:
        other = (time.after, time.before)[run].lines
        if not _lines(row):
            return row["task"] in other
        pairs = (edits.pair(run, name) for name in _lines(row))
        return all(it.edit in (None, "moved") and it[1 - run] in other for it in pairs)

    if _kind(was) != _kind(now) or _is_sampled(was, time.before.tables) != _is_sampled(
        now, time.after.tables
    ):
        return False
    # Where one run names no place, the two cannot be told apart.
    is_vague = not all(row["source"] or row["task"] for row in (was, now))
    return is_vague or not (is_on_shared_code(0, was) or is_on_shared_code(1, now))


def _fills(leak: Row, failure: Row, edits: Edits) -> bool:
    """Whether the other run ran out of memory for this leak, which then has no finding there."""
    lines = {edits.pair(0, name).after for name in _lines(leak)}
    is_pair = _kind(leak) == "leak" and failure["remedy"] == "release"
    return is_pair and not lines.isdisjoint(_lines(failure))


def _is_sampled(row: Row, tables: Tables) -> bool:
    return _measured(tables, row["memory"]) != "arrays"


def _measured(tables: Tables, memory: str | None) -> str:
    """A sampled memory's kind, or `arrays` for Legion's own and for those in Legate's log."""
    if memory not in tables.text_memories:
        return "arrays"
    return str(tables.where("memories", "id", memory)[0]["kind"])


def _what_changed(was: Row, now: Row, edits: Edits) -> str | None:
    said = []
    if was["code"] != now["code"]:
        said.append(f"it was `{was['code']}`")
    if _lines(was) and _lines(now):
        old = {edits.pair(0, name).after or name: name for name in _lines(was)}
        if gone := [name for moved, name in old.items() if moved not in _lines(now)]:
            has_moved = len(gone) == len(old)
            said.append(f"it {'was' if has_moved else 'is no longer'} at {units.some_of(gone, 2)}")
        if added := [name for name in _lines(now) if name not in old and len(gone) < len(old)]:
            said.append(f"it is now also at {units.some_of(added, 2)}")
    rates = was["bytes_per_step"], now["bytes_per_step"]
    if all(rates) and min(rates) < (1 - CLEAR_CHANGE) * max(rates):
        said.append(f"it grew {units.size(rates[0])} a step before")
    return "; ".join(said) or None


def _doubt(row: Row, time: TimeChange, key: str) -> str | None:
    """Why a finding of `time.before` may be absent from `time.after`, called `key`, by chance."""
    tables, other, subject = time.before.tables, time.after.tables, f"the run {key}"
    facts = other.row("run")
    if facts["ending"] not in ("finished", "stopped", "unknown"):
        return f"{subject} {ENDINGS[facts['ending']][0]}"
    if not facts["complete"]:
        return f"{subject} has incomplete logs"
    if len(other.later_starts) < len(tables.later_starts):
        return f"{subject} starts Legion fewer times"
    if is_ending(row):
        if facts["ending"] != "finished":
            return f"{subject} {'was stopped' if time.after.is_stopped else 'has no known end'}"
        # A profile reads as finished after an exception too.
        if row["code"] == "crash" and not other.job and not _has_output(other):
            return f"{subject} lacks the job's output"
        return _smaller_problem(time, subject) if row["code"] == "out_of_memory" else None
    if FINDING_KINDS[row["code"]].topic == "memory":
        return _doubt_on_memory(row, time, subject)
    if row["cost_ns"] is not None:
        return _doubt_on_cost(row, time, subject)
    if row["code"] == "debug_build":
        return None if len(other["nodes"]) else f"{subject} has no profile"
    if row["code"] == "shared_cores" and len(tables["cores"]):
        return None if len(other["cores"]) else f"{subject} did not measure its cores"
    if not _has_output(other):
        return f"{subject} lacks the job's output"
    return f"{subject} was stopped" if time.after.is_stopped else None


def _has_output(tables: Tables) -> bool:
    return tables.job.has_output if tables.job else "error output" in tables["files"].column("kind")


def _smaller_problem(time: TimeChange, subject: str) -> str | None:
    return f"{subject} has smaller arrays" if time.size_ratio < 1 / MAX_SIZE_RATIO else None


def _doubt_on_memory(row: Row, time: TimeChange, subject: str) -> str | None:
    tables, other = time.before.tables, time.after.tables
    judged = {_measured(other, memory) for memory in other["growth"].column("memory")}
    if _measured(tables, row["memory"]) not in judged:
        return f"{subject} did not measure that memory"
    if time.before.steps:
        starts = tables["steps"].column("start_ns")
        first = sum(start <= (row["start_ns"] or 0) for start in starts)
        # A loop's first or last turn may or may not be counted.
        needed = min(first + _LEAK_STEPS, len(starts) - 1)
        if time.has_too_few_steps and not time.after.steps:
            return f"{subject} has too few steps"
        if 0 < len(time.after.steps) < needed and not time.whole:
            return f"{subject} has only {units.count(len(time.after.steps), 'step')}"
    if not time.step and other.row("run")["ending"] != "finished":
        lengths = [it.row("run")["duration_ns"] or len(it["samples"]) for it in (tables, other)]
        # It must reach the middle of the time in which the first run grew.
        if 2 * lengths[1] < lengths[0] + max(row["start_ns"] or 0, 0):
            return f"{subject} is much shorter"
    return _smaller_problem(time, subject)


def _doubt_on_cost(row: Row, time: TimeChange, subject: str) -> str | None:
    before, after = time.before, time.after
    if not (time.step or time.whole):
        return f"{subject} has too little work to compare"
    is_in_loop = not _lines(row) or any(name in before.in_loop for name in _lines(row))
    if after.is_stopped and not is_in_loop:
        return f"{subject} was stopped"
    needs_recording = row["code"] == "repeated_work" or row["source"] not in (None, *before.lines)
    if needs_recording and before.tables.job and not after.tables.job:
        return f"{subject} is no recording"
    if doubt := _smaller_problem(time, subject):
        return doubt
    if row["code"] in _SHARES and (
        time.size_ratio > MAX_SIZE_RATIO or after.working > 2 * before.working
    ):
        return None
    own = {*_lines(row), row["task"]}
    lines = [it for it in time.line_changes() if it.pair.before in own and it.before]
    if lines and all(
        it.pair.edit in ("rewritten", "removed") and 2 * it.after < it.before for it in lines
    ):
        return None
    # Such a run's times prove nothing, and a lack of cores is a cause of overhead.
    busy = "the run that has it waited for cores" * (before.slowdown > 1 + CLEAR_CHANGE)
    of_lines = sum(map(time.saving_of, lines))
    if max(of_lines, time.saving()) * _COST_ERROR < row["cost_ns"]:
        return busy or f"that time is spent in {subject} too"
    # With the same program, a finding near its threshold comes and goes.
    is_clear = time.saving() and row["cost_ns"] >= CLEAR_CHANGE * before.working
    if not time.is_edited and not is_clear:
        return busy or "the program is the same, and that cost varies from run to run"
    return None
