"""Compares two runs, and ranks what changed.

Each run is reduced to metrics, such as the peak of a memory or the cost of a line. The metrics are
matched by name, and those of lines by `pairing`, since an edit renumbers lines. To rank bytes and
seconds in one list, each change is divided by a total of its kind: the largest peak, the working
time, the duration or the bytes copied. `METRICS` says which.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from profview import units
from profview.reporters import terms
from profview.reporters.pairing import Edits, Pair
from profview.tables import CACHE_HOLDER, Row, Tables

# Each metric's unit, the total that its change is divided by, and a weight. A metric that only
# explains another has half the weight, and so comes after it.
METRICS = {
    "peak": ("bytes", "peak", 1.0),
    "growth": ("bytes", "peak", 0.5),
    "held": ("bytes", "peak", 0.5),
    "cached": ("bytes", "peak", 0.5),
    "duration": ("ns", "duration", 1.0),
    "line_cost": ("ns", "working", 1.0),
    "copy_bytes": ("bytes", "moved", 1.0),
}

# The metrics that belong to a source line, and so follow it through an edit.
LINE_METRICS = ("held", "line_cost")
# The parts of the wall time that do not grow with the program's work.
NOT_WORKING = ("start_up", "warm_up", "shutdown", "not_profiled")
# If the working time changed by this share of the longer one, the comparison is about speed.
CLEAR_CHANGE = 0.2

Metrics = Counter[tuple[str, str]]


def working_time(tables: Tables) -> int | None:
    """The wall time without start-up, warm-up and shutdown; None if the logs time no work."""
    parts = tables.rows("wall_time")
    return sum(row["duration_ns"] for row in parts if row["part"] not in NOT_WORKING) or None


def wall_time(before: Tables, after: Tables) -> list[Row]:
    """Each part of the wall time in both runs, if both are complete and have one."""
    if not all(len(run["wall_time"]) and run.is_whole_run for run in (before, after)):
        return []
    return [
        {
            "part": old["part"],
            "working": old["part"] not in NOT_WORKING,
            "before_ns": old["duration_ns"],
            "after_ns": new["duration_ns"],
            "change_ns": new["duration_ns"] - old["duration_ns"],
        }
        # Only the last row, `not_profiled`, can be in one run alone.
        for old, new in zip(before.rows("wall_time"), after.rows("wall_time"), strict=False)
    ]


def changes(before: Tables, after: Tables, edits: Edits) -> list[Row]:
    """Each metric that differs, the largest change first.

    An incomplete run's metrics are only lower bounds, so one that is smaller there is left out.
    """
    same_nodes = before["nodes"].column("node") == after["nodes"].column("node")
    old, new = (_metrics(tables, by_memory=same_nodes) for tables in (before, after))
    totals = _totals(before, old) | _totals(after, new)
    complete = [tables.is_whole_run for tables in (before, after)]
    both_log_drops = all(
        any(tables["memory_needs"].column("held_peak_bytes")) for tables in (before, after)
    )
    both_timed = all(len(tables["wall_time"]) for tables in (before, after))
    rows = []
    for what, pair in _matched(old, new, edits if both_timed else None):
        unit, total, weight = METRICS[what]
        was = min(old[what, pair.before], 2**62) if pair.before is not None else 0
        now = min(new[what, pair.after], 2**62) if pair.after is not None else 0
        is_comparable = {"cached": both_log_drops, "line_cost": both_timed}.get(what, True)
        if was != now and complete[now < was] and is_comparable:
            rows.append(
                {
                    "what": what,
                    "name": pair.name,
                    "unit": unit,
                    "before": was,
                    "after": now,
                    "change": now - was,
                    "weight": weight * abs(now - was) / max(totals[total], was, now),
                    "before_name": pair.before,
                    "after_name": pair.after,
                    "edit": pair.edit,
                }
            )
    if leader := _line_that_changed_the_speed(before, after, rows):
        leader["weight"] = 1.0
    return sorted(rows, key=lambda row: (-row["weight"], row is not leader))


def _matched(old: Metrics, new: Metrics, edits: Edits | None) -> list[tuple[str, Pair]]:
    """Each metric of either run, with the name that it has in each."""
    found = {
        (what, edits.pair(run, name) if edits and what in LINE_METRICS else Pair(name, name))
        for run, metrics in enumerate((old, new))
        for what, name in metrics
    }
    return sorted(found, key=lambda item: (item[0], item[1].name, item[1].before is None))


def _line_that_changed_the_speed(before: Tables, after: Tables, rows: Sequence[Row]) -> Row | None:
    """The line that did most to change the working time, if it should come first.

    It should if the working time changed by at least `CLEAR_CHANGE`, unless a leak or a crash
    appeared or disappeared, which matters more.
    """
    was, now = working_time(before), working_time(after)
    errors = [
        {"leak", "out_of_memory"}.intersection(tables["findings"].column("code"))
        for tables in (before, after)
    ]
    if not was or not now or errors[0] != errors[1]:
        return None
    if abs(now - was) < CLEAR_CHANGE * max(was, now):
        return None
    along = [row for row in rows if row["what"] == "line_cost" and row["change"] * (now - was) > 0]
    return max(along, key=lambda row: abs(row["change"]), default=None)


def _totals(tables: Tables, metrics: Metrics) -> Counter[str]:
    def of(wanted: str) -> list[int]:
        return [value for (what, _), value in metrics.items() if what == wanted] or [0]

    peak, duration = max(of("peak")), tables.row("run")["duration_ns"] or 0
    return Counter(
        peak=peak,
        duration=duration,
        working=working_time(tables) or 0,
        moved=max(peak, sum(of("copy_bytes"))),
    )


def _metrics(tables: Tables, *, by_memory: bool) -> Metrics:
    metrics: Metrics = Counter()
    names = dict(_memory_names(tables, by_memory=by_memory))
    grown, held = Counter[str](), Counter[tuple[str, str]]()
    for row in tables.rows("growth"):
        grown[row["memory"]] += row["bytes"] * (row["verdict"] in ("leak", "history", "growth"))
    for row in tables.rows("memories"):
        name = names[row["id"]]
        metrics["peak", name] = max(metrics["peak", name], row["peak_bytes"] or 0)
        metrics["growth", name] = max(metrics["growth", name], grown[row["id"]])
    for row in tables.rows("failures"):
        name = names.get(row["memory"]) or str(row["name"])
        metrics["peak", name] = max(metrics["peak", name], row["held_bytes"] or 0)
    for row in tables.rows("peak_holders"):
        if row["holder"] == CACHE_HOLDER:
            name = names[row["memory"]]
            metrics["cached", name] = max(metrics["cached", name], row["bytes"])
        elif row["memory"] not in tables.text_memories:
            held[row["holder"], row["memory"]] += row["bytes"]
    for (holder, _), size in held.items():
        metrics["held", holder] = max(metrics["held", holder], size)
    if not by_memory:
        for row in tables.rows("memory_overview"):
            if row["capacity_model"] != "combined" and row["instances"]:
                metrics["peak", _group_name("all", row)] = row["peak_bytes"]

    if len(tables["nodes"]):
        metrics["duration", "the run"] = tables.row("run")["duration_ns"]
    for row in tables.rows("lines"):
        metrics["line_cost", row["source"]] = row["cost_ns"]
    for row in tables.rows("channel_overview"):
        metrics["copy_bytes", units.kind(row["route"])] = row["bytes"]
    return metrics


def worded(changes: Sequence[Row], before: Tables, after: Tables) -> list[Row]:
    """The `changes`, with their names in the words of the program's author."""
    groups = {
        _group_name(which, row): f"{which} {terms.memory_group(tables, row)}"
        for tables in (before, after)
        for row in tables.rows("memory_overview")
        for which in ("all", "fullest")
    }
    return [
        row | {"name": groups.get(row["name"]) or terms.name(run, row["name"])}
        for row in changes
        for run in [after if row["after"] else before]
    ]


def _group_name(which: str, row: Row) -> str:
    return f"{which} {units.kind(row['kind'])} memory, {row['capacity_model']}"


def _memory_names(tables: Tables, *, by_memory: bool) -> Iterator[tuple[str, str]]:
    """Each memory's id, with a name that is the same in both runs though pids and nodes differ."""
    same_name = Counter[str]()
    for row in tables.rows("memories"):
        if row["id"] in tables.text_memories:
            name = tables.text_memories[row["id"]]
            same_name[name] += 1
            name += f" #{same_name[name]}" * (same_name[name] > 1)
        elif by_memory:
            name = row["name"]
        else:
            name = _group_name("fullest", row)
        yield row["id"], name
