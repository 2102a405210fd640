"""Whether one run is faster than another, by how much, and on which lines.

Durations do not tell: start-up varies, and one run may have more steps. So steps with the same
numbers are compared, which is also fair where steps grow longer or every tenth writes a file. If
one run has 20 steps and the other 50, and both warm up in step 0, those are steps 1 to 19.

Neighbouring steps share their luck, as when the host is busy for a second, so their own spread
would promise too much. The steps are cut into 5 stretches instead. The noise is the 95% confidence
interval of the runs' ratio over those stretches, and a change within it is called none. A busy host
slows all steps alike, so the time that a run may have waited for cores is noise too.

The set-up is compared apart. It is the cost of the lines outside the loop, with the program's own
code before its first launch. Runs with no steps in common compare their working times.
"""

import re
from collections import Counter
from itertools import pairwise
from math import exp, log, sqrt
from statistics import fmean, median, stdev
from typing import NamedTuple

from profview import units
from profview.reporters import busy_host
from profview.reporters.comparison import CLEAR_CHANGE, working_time
from profview.reporters.pairing import Edits, Pair
from profview.tables import Tables

# Student's t for 95%, by the number of stretches.
_STUDENT = {3: 4.30, 4: 3.18, 5: 2.78}
# Two runs of one program differ by this much, however even their steps are.
MIN_NOISE = 0.05
# A time that is measured only once, such as the set-up's, varies by this much.
MIN_SINGLE_CHANGE_NS = 100 * 10**6
# How long the runtime may take to load its own code for a first launch.
_MAX_FIRST_LAUNCH_NS = 10**9
# Arrays that differ by more are of another problem. A change of precision gives exactly 2.
MAX_SIZE_RATIO = 2
# An edited line is listed if its cost changed by this share of a step or of the run.
_MIN_EDITED_CHANGE = 0.01
_IMPORT = re.compile(r"import \S|from \S+ import\b")
# The name of a plain Legion program's code before its first launch.
_TOP_LEVEL = "(the top-level task)"


class RunTimes:
    """What one run brings to the comparison. Times are in nanoseconds."""

    def __init__(self, tables: Tables, edits: Edits, run: int) -> None:
        self.tables = tables
        facts, rows = tables.row("run"), tables.rows("steps")
        self.is_stopped = facts["ending"] == "stopped"
        self.slowdown = busy_host.max_slowdown(tables)
        self.working = working_time(tables) or 0
        parts = Counter({row["part"]: row["duration_ns"] for row in tables.rows("wall_time")})
        self.start_up, self.warm_up = parts["start_up"], parts["warm_up"]
        self.steps: dict[int, int] = {row["step"]: row["duration_ns"] for row in rows}
        self.slow = {row["step"] for row in rows if row["slow"]}
        self.launches = median(row["launches"] for row in rows) if rows else 0
        # A job that did not finish may have ended inside its last step.
        whole = rows if facts["ending"] == "finished" else rows[:-1]
        self.steady = {row["step"] for row in whole if not row["warm_up"]}

        self.lines = {row["source"]: row for row in tables.rows("lines")}
        # The costs of the lines in the loop, and of the others.
        self.in_loop: Counter[str] = Counter()
        self.once: Counter[str] = Counter()
        judged = sum(not row["warm_up"] for row in rows)
        are_judged = any(row["steps_cost_ns"] for row in self.lines.values())
        for name, row in self.lines.items():
            if row["steps_cost_ns"]:
                self.in_loop[name] = row["steps_cost_ns"]
            elif rows and not are_judged and row["operations"] >= judged:
                # Steps that are over too soon to be judged have no costs of their own.
                self.in_loop[name] = row["cost_ns"]
            else:
                self.once[name] = row["cost_ns"]
        # How long an import takes depends more on the file system than on the program.
        self.early = Counter(
            {
                row["source"] or _TOP_LEVEL: row["own_ns"]
                for row in tables.rows("start_up")
                if not _IMPORT.match(edits.text(run, row["source"]) or "")
            }
        )


class Change(NamedTuple):
    """A time in both runs, and how much two runs of one program could differ in it."""

    before: int
    after: int
    noise: int

    @property
    def direction(self) -> str:
        """`faster`, `slower` or `same`."""
        if abs(self.after - self.before) <= self.noise:
            return "same"
        return "faster" if self.after < self.before else "slower"

    @property
    def saving(self) -> int:
        """What the run after clearly saves."""
        return self.before - self.after if self.direction == "faster" else 0


class LineChange(NamedTuple):
    """The cost of a line, or else of a task, in both runs."""

    pair: Pair
    before: int
    after: int
    is_per_step: bool


class TimeChange:
    """The times of two runs, side by side."""

    def __init__(self, before: Tables, after: Tables, edits: Edits) -> None:
        self.before, self.after = RunTimes(before, edits, 0), RunTimes(after, edits, 1)
        self.edits, self._runs = edits, (self.before, self.after)
        self.knows_early_code = all(len(run.tables["start_up"]) for run in self._runs)
        if not self.knows_early_code:
            self.before.early, self.after.early = Counter(), Counter()
        # The working times, with the program's own code before its first launch.
        self.totals = [run.working + run.early.total() for run in self._runs]
        self.size_ratio = self._size_ratio()
        self.is_edited = edits.any() or self.before.launches != self.after.launches
        # Whether one run only looks fast, because it took fewer turns of the same loop.
        self.has_too_few_steps = False
        # Why there is neither `step` nor `whole`, or why runs with steps have only `whole`.
        self.remark: str | None = None
        # The numbers of the steps that are compared.
        self.steps: list[int] = []
        self.step: Change | None = None
        self.set_up: Change | None = None
        self.whole: Change | None = None
        self._compare()

    def _compare(self) -> None:
        before, after = self._runs
        named = {"before": before, "after": after}
        if untimed := [key for key, run in named.items() if not run.working]:
            self.remark = f"{_subject(untimed)} no timed work"
            return
        ended = {key: run.tables.row("run") for key, run in named.items()}
        short = [key for key, run in ended.items() if run["ending"] not in ("finished", "unknown")]
        if damaged := [
            key for key, run in ended.items() if not run["complete"] and key not in short
        ]:
            self.remark = f"{_subject(damaged)} incomplete logs"
            return
        are_alike, common = self._are_steps_alike(), sorted(before.steady & after.steady)
        if are_alike and len(common) >= min(_STUDENT):
            self.steps, self.step = common, _step_change(before, after, common)
            if not short:
                self.set_up = self._single(
                    *(it.once.total() + it.early.total() for it in self._runs)
                )
        elif short:
            self.remark = f"{_subject(short)} no end, and the runs have too few steps in common"
        elif (few := self._with_too_few_steps(are_alike)) is not None:
            self.remark = f"{_subject([[*named][few]])} too few steps"
            self.has_too_few_steps = True
        else:
            self.whole = self._single(*self.totals)
            if before.steps and after.steps and not are_alike:
                self.remark = (
                    f"the runs' {len(before.steps):,} and {len(after.steps):,} steps are not alike"
                )

    def _are_steps_alike(self) -> bool:
        """Whether a step is the same part of the problem in both runs.

        It is not if 60 steps of 10 launches became 3 of 200, or if each run has another main loop.
        """
        before, after = self._runs
        if not (before.steps and after.steps):
            return False
        fewer = log(len(before.steps) / len(after.steps))
        if abs(fewer) < log(2):
            return True
        larger = log(max(after.launches, 1) / max(before.launches, 1))
        is_regrouped = larger * fewer > 0 and abs(larger) >= log(2)
        loop = {self.edits.pair(0, name).after for name in before.in_loop}
        return not is_regrouped and not loop.isdisjoint(after.in_loop)

    def _with_too_few_steps(self, are_alike: bool) -> int | None:
        """The run, 0 or 1, that only looks fast because it took fewer turns of the same loop."""
        counts = [len(run.steps) for run in self._runs]
        if counts[0] == counts[1] or (all(counts) and not are_alike):
            return None
        longer = int(counts[1] > counts[0])
        loop = [self.edits.pair(longer, name) for name in self._runs[longer].in_loop]
        other = self._runs[1 - longer]
        is_same = all(it.edit in (None, "moved") and it[1 - longer] in other.lines for it in loop)
        launches = [sum(row["operations"] for row in run.lines.values()) for run in self._runs]
        is_shorter = launches[1 - longer] < (1 - CLEAR_CHANGE) * launches[longer]
        return 1 - longer if is_same and is_shorter else None

    def _single(self, was: int, now: int) -> Change:
        """A time that each run has once, so that its noise cannot be measured.

        A first launch's delay is warm-up in one run and the runtime's time in the next. So what
        the warm-up changed the other way may be no change at all.
        """
        warm_up = self.before.warm_up - self.after.warm_up
        moved = abs(warm_up) if warm_up * (now - was) > 0 else 0
        least = max(
            CLEAR_CHANGE * max(was, now), MIN_NOISE * max(self.totals), MIN_SINGLE_CHANGE_NS
        )
        by_others = _noise(was, now, (self.after if now > was else self.before).slowdown)
        return Change(was, now, round(least + by_others + min(moved, _MAX_FIRST_LAUNCH_NS)))

    def _size_ratio(self) -> float:
        """How many times as large the arrays have become, on the lines that were not edited."""
        ratios = []
        for name, old in self.before.lines.items():
            pair = self.edits.pair(0, name)
            new = self.after.lines.get(pair.after or "")
            if new and pair.edit != "rewritten" and old["written_bytes"] and new["written_bytes"]:
                was, now = (it["written_bytes"] / max(it["operations"], 1) for it in (old, new))
                ratios.append(now / was)
        # An edit elsewhere can change what one line works on, but another problem changes most.
        return min(ratios, key=lambda ratio: abs(log(ratio)), default=1) if ratios[1:] else 1

    def line_changes(self) -> list[LineChange]:
        """What each line cost in both runs, the largest change in the run's time first."""
        if self.step:
            steps = zip(self._runs, self.step[:2], strict=True)
            costs = {True: [_scaled(run.in_loop, step) for run, step in steps]}
            costs |= {False: [run.once + run.early for run in self._runs]} if self.set_up else {}
        else:
            costs = {False: list(map(_whole_costs, self._runs))} if self.whole else {}
        found = [
            LineChange(pair, old[pair.before or ""], new[pair.after or ""], is_per_step)
            for is_per_step, (old, new) in costs.items()
            for pair in {
                self.edits.pair(at, name) for at, it in enumerate((old, new)) for name in it
            }
        ]
        return sorted(
            found, key=lambda it: (-abs(self.saving_of(it)), it.pair.name, it.is_per_step)
        )

    def saving_of(self, line: LineChange) -> int:
        """What a line's change would save of the run before."""
        return (line.before - line.after) * (len(self.before.steady) if line.is_per_step else 1)

    def saving(self) -> int:
        """What the whole change would clearly save of the run before."""
        once = sum(it.saving for it in (self.set_up, self.whole) if it)
        return once + (self.step.saving * len(self.before.steady) if self.step else 0)

    def stands_out(self, line: LineChange) -> bool:
        """Whether a line was edited and changed its cost, or had a part in a clear change."""
        total = self.step if line.is_per_step else self.set_up or self.whole
        if not total:
            return False
        change, overall = line.after - line.before, total.after - total.before
        if line.pair.edit in ("rewritten", "added", "removed"):
            scale = max(total[:2]) if line.is_per_step else max(self.totals)
            return abs(change) >= _MIN_EDITED_CHANGE * scale
        is_along = total.direction != "same" and change * overall > 0
        return is_along and abs(change) >= MIN_NOISE * max(total[:2])

    def sizes(self) -> str | None:
        """How the arrays of the run after differ, if they are of another problem."""
        if self.size_ratio > MAX_SIZE_RATIO:
            return f"{times(self.size_ratio)} as large"
        is_smaller = self.size_ratio < 1 / MAX_SIZE_RATIO
        return f"{units.percent(self.size_ratio)} of the size" if is_smaller else None


def times(ratio: float) -> str:
    """A factor: "3.3 times", "29 times"."""
    return (
        f"{units.number(round(ratio)) if ratio >= 10 else f'{ratio:.1f}'.removesuffix('.0')} times"
    )


def _subject(keys: list[str]) -> str:
    return "both runs have" if keys[1:] else f"the run {keys[0]} has"


def _scaled(costs: Counter[str], total: int) -> Counter[str]:
    """Each line's share of all the steps, as its part of a step that is compared."""
    whole = max(costs.total(), 1)
    return Counter({name: cost * total // whole for name, cost in costs.items()})


def _whole_costs(run: RunTimes) -> Counter[str]:
    return Counter({name: row["cost_ns"] for name, row in run.lines.items()}) + run.early


def _step_change(before: RunTimes, after: RunTimes, common: list[int]) -> Change:
    was, now = (round(fmean(run.steps[it] for it in common)) for run in (before, after))
    # A slow step has a cause that the log shows, so it is no noise.
    usual = [it for it in common if it not in before.slow and it not in after.slow]
    usual = usual if len(usual) >= min(_STUDENT) else common
    count = min(len(usual), max(_STUDENT))
    cuts = (len(usual) * at // count for at in range(count + 1))

    def log_ratio(steps: list[int]) -> float:
        old, new = (max(sum(run.steps[it] for it in steps), 1) for run in (before, after))
        return log(new / old)

    ratios = [log_ratio(usual[start:stop]) for start, stop in pairwise(cuts)]
    factor = max(exp(_STUDENT[count] * stdev(ratios) / sqrt(count)), 1 + MIN_NOISE)
    return Change(was, now, _noise(was, now, factor * (after if now > was else before).slowdown))


def _noise(was: int, now: int, factor: float) -> int:
    """How far a `factor` reaches from `was`, in the direction of `now`."""
    return round(min(was * (factor - 1 if now > was else 1 - 1 / factor), 2**62))
