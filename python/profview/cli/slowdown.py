"""`--max-slowdown`: the gate that compares the working times of two runs."""

import re
from fractions import Fraction

from profview import units
from profview.cli.gates import Objection
from profview.cli.printing import say
from profview.errors import NotRecordedError, UsageError
from profview.reporters.changes import relative
from profview.reporters.time_change import TimeChange


def parse(text: str) -> Fraction:
    """The share in "10%" or "2.5 %"."""
    found = re.fullmatch(r"\+?(\d{1,9}\.?\d{0,9}|\.\d{1,9})\s*(%?)", text.strip())
    if not found:
        raise UsageError(f"--max-slowdown: {text!r} is not a percentage; write it as 10% or 2.5%")
    if not found[2] and Fraction(found[1]):
        raise UsageError(
            f"--max-slowdown: {text!r} has no unit, and could be a percentage, a share or a "
            "factor; write it as 10%"
        )
    return Fraction(found[1]) / 100


def check(limit: Fraction, change: TimeChange) -> Objection | None:
    """Why the gate does not pass, if so. Runs that cannot be judged never pass.

    It compares the working times with the program's own part of start-up. Where the numbers of
    steps differ it also compares those times without the extra steps, which can hide slower ones.
    """
    runs = {"before": change.before, "after": change.after}
    for key, run in runs.items():
        if len(run.tables["nodes"]) and not run.tables.is_whole_run:
            return Objection(
                f"--max-slowdown: the run {key} is incomplete, so its working time is unknown"
            )
    if missing := next((key for key, run in runs.items() if not run.working), None):
        raise NotRecordedError(
            f"--max-slowdown: the run {missing} has no working time, "
            "which needs Legion's logs with tasks or copies in them; text logs give none"
        )
    (was, now), steps = change.totals, change.steps
    counts = [len(run.steps) for run in runs.values()]
    compared = {}
    # How long a stopped job ran says nothing of its speed.
    if not (steps and any(run.is_stopped for run in runs.values())):
        more = f", in {counts[1]:,} steps against {counts[0]:,}" if steps else ""
        compared[more * (counts[0] != counts[1])] = was, now
    if steps:
        extra = [sum(run.steps[it] for it in run.steps if it > steps[-1]) for run in runs.values()]
        compared[f", up to step {steps[-1]}"] = max(was - extra[0], 1), max(now - extra[1], 1)
    what = "the working time" + " with the set-up" * (
        was + now > sum(it.working for it in runs.values())
    )
    for part, (old, new) in sorted(compared.items(), key=lambda it: it[1][0] / it[1][1]):
        if new > old * (1 + limit):
            by = relative(new / old - 1)
            by = by if new <= 10 * old else f"{units.number(new // old)} times as long"
            grew = f"{what} grew from {units.duration(old)} to {units.duration(new)} ({by}){part}"
            if new > old * (1 + limit) * change.after.slowdown:
                return Objection(f"--max-slowdown: {grew}")
            return Objection(
                f"--max-slowdown cannot tell: {grew}, but the run after waited for cores, which "
                "may be why. Run it again on a host that is less busy.",
                is_certain=False,
            )
    old, new = (run.start_up for run in runs.values())
    if not change.knows_early_code and new - old > was * limit:
        say(
            f"note: start-up grew from {units.duration(old)} to {units.duration(new)}, which "
            "--max-slowdown leaves out; only two recordings tell the program's set-up from imports"
        )
    return None
