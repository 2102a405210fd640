"""What reports say where other programs took the job's cores."""

from profview import units
from profview.tables import Row, Tables

# A lack of cores looks like the runtime's overhead. It is looked for from this share of the time.
_MIN_OVERHEAD = 0.5
# With such a mean delay in waking up, the runs that were measured took 1.7 times as long or more.
_MIN_DELAY_NS = 10**6


def worst(tables: Tables) -> Row | None:
    """The row of `cores` that lost the most to others, if any lost much."""
    busy = [row for row in tables.rows("cores") if row["busy_host"]]
    return max(busy, key=lambda row: row["others_share"] + row["stolen_share"], default=None)


def max_slowdown(tables: Tables) -> float:
    """How many times as long a lack of cores may have made the work take.

    A recording measures the wait for cores. A profile shows it only in how late its threads woke.
    """
    if row := worst(tables):
        return float(1 / max(1 - max(row["waiting_share"], row["stolen_share"]), 0.01))
    if len(tables["cores"]):
        return 1
    return float(max(tables["wake_ups"].column("max_slowdown"), default=1))


def brief(tables: Tables) -> str | None:
    """That the run's times are too long, in a line."""
    if not (row := worst(tables)):
        return _late_wake_ups(tables)
    taken = units.percent(max(row["stolen_share"], row["others_share"]))
    return f"was busy: others took {taken} of the cores, so these times are too long"


def _late_wake_ups(tables: Tables) -> str | None:
    """The same of a plain profile. That takes a pass over the logs, so it needs a reason."""
    if len(tables["cores"]) or not any(
        (row["steps_share"] or row["share"] or 0) > _MIN_OVERHEAD
        for row in tables.where("wall_time", "part", "runtime")
    ):
        return None
    delays = [row["mean_ns"] for row in tables.rows("wake_ups") if row["max_slowdown"] > 1]
    if (delay := max(delays, default=0)) < _MIN_DELAY_NS:
        return None
    return f"work waited {units.duration(delay)} on average for a core, so these times are too long"


def sentences(tables: Tables) -> str | None:
    """That the run's times are too long, and why."""
    if not (row := worst(tables)):
        return None
    if row["stolen_share"] > row["others_share"]:
        cause = f"other virtual machines took {units.percent(row['stolen_share'])} of its cores"
    else:
        cause = (
            f"other programs took {units.percent(row['others_share'])} of the job's cores, and its "
            f"threads waited for one {units.percent(row['waiting_share'])} of the time"
        )
    return (
        f"The host '{row['host']}' was busy: {cause}. So the times here are too long and uneven. "
        "Record the job again on cores of its own before you compare them."
    )
