"""The figures of two runs, matched and ranked by how much they changed."""

from collections import Counter
from collections.abc import Iterator

from profview import units
from profview.tables import CACHE_HOLDER, Row, Tables

# What is compared: its unit, the figure that is its whole, and a weight. A figure that only
# explains another has half the weight, and so comes after it.
MEASURES = {
    "peak": ("bytes", "peak", 1.0),
    "growth": ("bytes", "peak", 0.5),
    "held": ("bytes", "peak", 0.5),
    "cached": ("bytes", "peak", 0.5),
    "duration": ("ns", "duration", 1.0),
    "task_time": ("ns", "work", 1.0),
    "source_time": ("ns", "work", 0.5),
    "copy_bytes": ("bytes", "moved", 1.0),
}

Figures = Counter[tuple[str, str]]


def changes(before: Tables, after: Tables) -> list[Row]:
    """Each figure that differs, by how much of its whole the difference is.

    An incomplete run's figures are lower bounds, so that one is the smaller proves nothing.
    """
    same_nodes = before["nodes"].column("node") == after["nodes"].column("node")
    old, new = (_figures(tables, by_memory=same_nodes) for tables in (before, after))
    wholes = _wholes(before, old) | _wholes(after, new)
    complete = [tables.row("run")["complete"] for tables in (before, after)]
    both_tell_of_drops = all(
        any(tables["memory_needs"].column("held_peak_bytes")) for tables in (before, after)
    )
    rows = []
    for what, name in sorted(old.keys() | new.keys()):
        unit, whole, weight = MEASURES[what]
        was, now = min(old[what, name], 2**62), min(new[what, name], 2**62)
        if was != now and complete[now < was] and (what != "cached" or both_tell_of_drops):
            rows.append(
                {
                    "what": what,
                    "name": name,
                    "unit": unit,
                    "before": was,
                    "after": now,
                    "change": now - was,
                    "weight": weight * abs(now - was) / max(wholes[whole], was, now),
                }
            )
    return sorted(rows, key=lambda row: -row["weight"])


def _wholes(tables: Tables, figures: Figures) -> Counter[str]:
    def of(wanted: str) -> list[int]:
        return [value for (what, _), value in figures.items() if what == wanted] or [0]

    peak, duration = max(of("peak")), tables.row("run")["duration_ns"] or 0
    return Counter(
        peak=peak,
        duration=duration,
        work=max(duration, sum(of("task_time"))),
        moved=max(peak, sum(of("copy_bytes"))),
    )


def _figures(tables: Tables, *, by_memory: bool) -> Figures:
    figures: Figures = Counter()
    names = dict(_memory_names(tables, by_memory=by_memory))
    grown, held = Counter[str](), Counter[tuple[str, str]]()
    for row in tables.rows("growth"):
        grown[row["memory"]] += row["bytes"] * (row["verdict"] in ("leak", "history", "growth"))
    for row in tables.rows("memories"):
        name = names[row["id"]]
        figures["peak", name] = max(figures["peak", name], row["peak_bytes"] or 0)
        figures["growth", name] = max(figures["growth", name], grown[row["id"]])
    for row in tables.rows("failures"):
        name = names.get(row["memory"]) or str(row["name"])
        figures["peak", name] = max(figures["peak", name], row["held_bytes"] or 0)
    for row in tables.rows("peak_holders"):
        if row["holder"] == CACHE_HOLDER:
            name = names[row["memory"]]
            figures["cached", name] = max(figures["cached", name], row["bytes"])
        elif row["memory"] not in tables.text_memories:
            held[row["holder"], row["memory"]] += row["bytes"]
    for (holder, _), size in held.items():
        figures["held", holder] = max(figures["held", holder], size)
    if not by_memory:
        for row in tables.rows("memory_overview"):
            if row["capacity_model"] != "combined" and row["instances"]:
                figures[
                    "peak", f"all {units.kind(row['kind'])} memory, {row['capacity_model']}"
                ] = row["peak_bytes"]

    if len(tables["nodes"]):
        figures["duration", "the run"] = tables.row("run")["duration_ns"]
    for row in tables.rows("task_totals"):
        figures["task_time", row["name"]] = max(row["running_ns"], row["gpu_duration_ns"])
    for row in tables.profile.statistics("source").rows():
        if row["source"] and row["category"] in ("task", "gpu"):
            key = "source_time", row["source"]
            figures[key] = max(figures[key], row["running_ns"])
    for row in tables.rows("channel_overview"):
        figures["copy_bytes", units.kind(row["route"])] = row["bytes"]
    return figures


def _memory_names(tables: Tables, *, by_memory: bool) -> Iterator[tuple[str, str]]:
    """What matches each memory across runs, in which process ids and numbers of nodes differ."""
    namesakes = Counter[str]()
    for row in tables.rows("memories"):
        if row["id"] in tables.text_memories:
            name = tables.text_memories[row["id"]]
            namesakes[name] += 1
            name += f" #{namesakes[name]}" * (namesakes[name] > 1)
        elif by_memory:
            name = row["name"]
        else:
            name = f"fullest {units.kind(row['kind'])} memory, {row['capacity_model']}"
        yield row["id"], name
