"""What `diff` says first. The terminal, JSON, the page and notebooks each draw this one model."""

from collections import Counter
from functools import cached_property

from profview import units
from profview.reporters import comparison, glance, terms
from profview.reporters.changes import relative
from profview.reporters.finding_changes import FindingChange, finding_changes
from profview.reporters.pairing import Edits
from profview.reporters.time_change import Change, TimeChange, times
from profview.tables import Row, Tables

LABELS = {
    "new": "New",
    "fixed": "Fixed",
    "remains": "Still there",
    "maybe_new": "Maybe new",
    "maybe_fixed": "Cannot tell",
}
_STATES = {"maybe_new": "may be new", "maybe_fixed": "may or may not be fixed"}
_UNCLEAR = "shows no clear change in time"
# A smaller change of a memory's peak, in bytes or against the largest peak, is not mentioned.
_MIN_PEAK_BYTES, _MIN_PEAK_WEIGHT = 1 << 20, 0.05
# Each ending: if it is new, if it is the same as before, and if it was the one before.
_ENDINGS = {
    "finished": ("now finishes", None, "finished"),
    "running": ("is still running", None, "had not ended"),
    "stopped": ("was stopped", None, "was stopped"),
    "hang": ("now hangs", "still hangs", "hung"),
    "crash": ("now crashes", "still crashes", "crashed"),
    "out_of_memory": ("now runs out of memory", "still runs out of memory", "ran out of memory"),
    "killed": ("was killed", "was killed again", "was killed"),
    "unknown": ("has no known end", None, "had no known end"),
}


class DiffVerdict:
    """The comparison of two runs. Its texts are plain, with code between backticks."""

    def __init__(self, before: Tables, after: Tables) -> None:
        self.runs = before, after
        self.edits = Edits(before, after)
        self.time = TimeChange(before, after, self.edits)
        self.findings = finding_changes(self.time)
        self.changes = comparison.changes(before, after, self.edits)
        self.worded_changes = comparison.worded(self.changes, before, after)
        self.wall_time = comparison.wall_time(before, after)
        self.endings: list[str] = [tables.row("run")["ending"] for tables in self.runs]

    @cached_property
    def lines(self) -> list[Row]:
        """The lines whose cost changed, the largest change first."""
        return [
            {
                "before_source": line.pair.before,
                "after_source": line.pair.after,
                "edit": line.pair.edit,
                "per_step": line.is_per_step,
                "before_ns": line.before,
                "after_ns": line.after,
                "before_text": self.edits.text(0, line.pair.before),
                "after_text": self.edits.text(1, line.pair.after),
            }
            for line in filter(self.time.stands_out, self.time.line_changes())
        ]

    @property
    def headline(self) -> str:
        """As in "1 finding is fixed. A step is 3.3 times as fast."."""
        return " ".join(filter(None, [self._ending(), self._counts(), self._speed()]))

    def _ending(self) -> str | None:
        was, now = (_ENDINGS[it] for it in self.endings)
        if was == now:
            return now[1] and f"The job {now[1]}."
        return f"The job {now[0]}, where it {was[2]} before."

    def _counts(self) -> str | None:
        # The sentence before has told of the endings.
        counts = Counter(
            it.status for it in self.findings if it.finding.row["code"] not in self.endings
        )
        said: list[str] = []
        for status, count in counts.items():
            subject = units.number(count) if said else units.count(count, "finding")
            state = _STATES.get(status) or LABELS[status].lower()
            verb = "" if status in _STATES else "is " if count == 1 else "are "
            said.append(f"{subject} {verb}{state}")
        if not said:
            return None if self._ending() or self.findings else "No finding is new or fixed."
        return f"{', '.join(said[:-1])}{', and ' * bool(said[1:])}{said[-1]}."

    def _speed(self) -> str | None:
        step, set_up, whole = self.time.step, self.time.set_up, self.time.whole
        sizes = f", on arrays {it}" if (it := self.time.sizes()) else ""
        if not (change := step or whole):
            return None
        said = f"{'A step' if step else 'The work'} {_how_fast(change)}{sizes}"
        if change.direction == "same" and self._busy_runs():
            said = f"{'A step' if step else 'The work'} {_UNCLEAR}{sizes}, on a busy host"
        if not set_up or set_up.direction == "same":
            return f"{said}."
        by = abs(set_up.after - set_up.before)
        in_steps = abs(change.after - change.before) * len(self.time.steps)
        if change.direction != "same" and by < in_steps:
            return f"{said}."
        more = "more" if set_up.direction == "slower" else "less"
        joint = "and" if change.direction == set_up.direction else "but"
        return f"{said}, {joint} the set-up takes {units.duration(by)} {more}."

    @cached_property
    def facts(self) -> list[tuple[str, str]]:
        """The figures behind the headline and what limits them, each with its label."""
        time, found = self.time, []
        if step := time.step:
            counts = [len(run.steps) for run in (time.before, time.after)]
            of = f" of {counts[0]:,} and {counts[1]:,}" * (counts[0] != counts[1])
            span = f"steps {time.steps[0]} to {time.steps[-1]}{of}"
            found.append(("Step", f"{_times(step)}, on average over {span}"))
            launches = [units.number(run.launches) for run in (time.before, time.after)]
            # This much is certain on any host.
            if step.direction == "same" and len(set(launches)) > 1:
                found.append(("Launches", f"{launches[0]} → {launches[1]} in a step"))
        if time.set_up and time.set_up.direction != "same":
            found.append(("Set-up", f"{_times(time.set_up)}, outside the steps, measured once"))
        if time.whole:
            why = f"; {time.remark}" if time.remark else ", without start-up and warm-up"
            found.append(("Work", _times(time.whole) + why))
        elif not step and any(len(tables["nodes"]) for tables in self.runs):
            found.append(("Time", f"not compared, since {time.remark}"))
        if peak := self._peak():
            found.append(("Memory", peak))
        if cautions := self._cautions():
            found.append(("Caution", "; ".join(cautions)))
        remarks = zip(("before", "after"), map(glance.log_remarks, self.runs), strict=True)
        if logs := "; ".join(f"{key}: {it}" for key, it in remarks if it):
            found.append(("Logs", logs))
        return found

    def _peak(self) -> str | None:
        def matters(row: Row) -> bool:
            least = max(comparison.CLEAR_CHANGE * max(row["before"], row["after"]), _MIN_PEAK_BYTES)
            # A small helper process says nothing, and nor does a memory that one run lacks.
            is_sampled = row["name"].partition(" #")[0] in self.runs[1].text_memories.values()
            is_small = is_sampled and row["weight"] < _MIN_PEAK_WEIGHT
            return bool(
                row["before"] and row["after"] and abs(row["change"]) >= least and not is_small
            )

        rows = [row for row in self.worded_changes if row["what"] == "peak" and matters(row)]
        if not (row := max(rows, key=lambda row: abs(row["change"]), default=None)):
            return None
        before, after = (
            "at least " * (not tables.is_whole_run) + units.size(row[key])
            for key, tables in zip(("before", "after"), self.runs, strict=True)
        )
        return f"peak {before} → {after} in {row['name']}"

    def _busy_runs(self) -> dict[str, float]:
        """The runs whose wait for cores may hide or enlarge a change, with their factors."""
        if not (change := self.time.step or self.time.whole):
            return {}
        runs = {"before": self.time.before, "after": self.time.after}
        runs.pop({"slower": "before", "faster": "after"}.get(change.direction, ""), None)
        # A clear change needs a caution only if its size may be far off.
        least = 1 + comparison.CLEAR_CHANGE if change.direction == "same" else 2
        return {key: run.slowdown for key, run in runs.items() if run.slowdown > least}

    def _cautions(self) -> list[str]:
        if not (self.time.step or self.time.whole):
            return []
        named = dict(zip(("before", "after"), self.runs, strict=True))
        found = []
        if busy := self._busy_runs():
            subject = "both runs" if len(busy) > 1 else f"the run {next(iter(busy))}"
            factor = times(max(busy.values()))
            found.append(f"{subject} waited for cores, and so may be up to {factor} too slow")
        recorded = [key for key, tables in named.items() if tables.job]
        if len(recorded) == 1:
            found.append(f"only the run {recorded[0]} is a recording, which slows each launch")
        return found

    def data(self) -> Row:
        """All of it as plain data, for `--json`."""
        time = self.time
        step = _change_data(time.step)
        if step:
            step |= {"first": time.steps[0], "last": time.steps[-1]}
        return {
            "headline": self.headline,
            "ending": dict(zip(("before", "after"), self.endings, strict=True)),
            "findings": list(map(finding_data, self.findings)),
            "step": step,
            "set_up": _change_data(time.set_up),
            "work": _change_data(time.whole),
            "remarks": [*filter(None, [time.remark]), *self._cautions()],
            "lines": self.lines,
        }


def finding_data(change: FindingChange) -> Row:
    """A row of the verdict's findings. A position is in that run's own `findings`."""
    row = {"status": change.status, "code": change.finding.row["code"]}
    row |= {"title": change.title}
    sides = {"before": change.before, "after": change.after}
    return (
        row
        | {f"{key}_source": it and it.row["source"] for key, it in sides.items()}
        | {f"{key}_position": it and it.position for key, it in sides.items()}
        | {"reason": change.reason}
    )


def reason(change: FindingChange) -> str | None:
    """A finding's reason as a sentence."""
    if not change.reason:
        return None
    lead = {
        "maybe_new": "It was not found before, but ",
        "maybe_fixed": "It is not found again, but ",
    }
    return units.capitalized(f"{lead.get(change.status, '')}{change.reason}.")


def line_name(row: Row, tables: Tables) -> str:
    """A changed line's name: `a.py:12`, `a.py:12 → 14` or `a.py:12 → b.py:3`."""
    before, after = row["before_source"], row["after_source"]
    if not (before and after) or before == after:
        return terms.name(tables, before or after)
    file, _, number = after.rpartition(":")
    return f"{before} → {number if before.rpartition(':')[0] == file else after}"


def line_code(row: Row) -> list[tuple[str, str]]:
    """A changed line's code, after "-" if it went, "+" if it came and " " if it stayed."""
    old, new = row["before_text"], row["after_text"]
    if row["edit"] in ("rewritten", "added", "removed") and old != new:
        return [(sign, text) for sign, text in (("-", old), ("+", new)) if text]
    return [(" ", new or old)] if new or old else []


def line_costs(row: Row, *, has_steps: bool) -> str:
    """A changed line's costs: "40 ms → 8 ms a step"."""
    before, after = (
        units.duration(row[key]) if row[key] else "0" for key in ("before_ns", "after_ns")
    )
    return f"{before} → {after}" + (" a step" if row["per_step"] else " in set-up" * has_steps)


def _is_close(change: Change) -> bool:
    """Whether the noise is small enough to say that two times are the same."""
    return change.noise <= comparison.CLEAR_CHANGE * max(change.before, change.after) + 1


def _how_fast(change: Change) -> str:
    if change.direction == "same":
        return "takes about as long" if _is_close(change) else _UNCLEAR
    small, large = sorted(max(time, 1) for time in change[:2])
    if change.direction == "faster":
        less = units.percent(1 - small / large)
        return (
            f"is {times(large / small)} as fast"
            if large >= 1.5 * small
            else f"takes {less} less time"
        )
    more = units.percent(large / small - 1)
    return (
        f"takes {times(large / small)} as long" if large >= 1.5 * small else f"takes {more} longer"
    )


def _times(change: Change) -> str:
    both = f"{units.duration(change.before)} → {units.duration(change.after)}"
    if change.direction == "same":
        noise = (
            f"noise ±{units.duration(change.noise)}" if _is_close(change) else "within the noise"
        )
        return f"{both} ({noise})"
    has_base = change.before and change.after <= 10 * change.before
    return both + (f" ({relative(change.after / change.before - 1)})" if has_base else "")


def _change_data(change: Change | None) -> Row | None:
    if not change:
        return None
    keys = ("before_ns", "after_ns", "noise_ns")
    return {"direction": change.direction, **dict(zip(keys, change, strict=True))}
