"""`--max-slowdown`: the gate that compares the working times of two runs."""

import re
from fractions import Fraction

from profview import units
from profview.errors import NotRecordedError, UsageError
from profview.reporters.changes import relative
from profview.reporters.comparison import working_time
from profview.tables import Tables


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


def tripped(limit: Fraction, before: Tables, after: Tables) -> list[str]:
    """Why the gate trips, if it does. Runs that cannot be judged never pass."""
    runs = {"before": before, "after": after}
    for key, tables in runs.items():
        if len(tables["nodes"]) and not tables.is_whole_run:
            return [f"--max-slowdown: the run {key} is incomplete, so its working time is unknown"]
    was, now = working_time(before), working_time(after)
    if was is None or now is None:
        raise NotRecordedError(
            f"--max-slowdown: the run {'before' if was is None else 'after'} has no working time, "
            "which needs Legion's logs with tasks or copies in them; text logs give none"
        )
    if now <= was * (1 + limit):
        return []
    by = relative(now / was - 1) if now <= 10 * was else f"{units.number(now // was)} times as long"
    return [
        f"--max-slowdown: the working time grew from {units.duration(was)} "
        f"to {units.duration(now)} ({by})"
    ]
