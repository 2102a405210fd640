"""The content of `--details`: the run's counts and its tables."""

from collections.abc import Sequence
from functools import partial

from profview import units
from profview.reporters import busy_host, idle, lines, steps, terms
from profview.reporters.findings import FINDING_KINDS
from profview.reporters.table_model import Column, TableModel, quantity, unless_zero
from profview.tables import Row, Tables, grouped

SPARK_BINS = 16
MAX_TASKS, MAX_TEXT_MEMORIES = 3, 8
SPARK = Column("over time", "spark", drop_order=4)

_BARS = "▁▂▃▄▅▆▇█"


def headline(tables: Tables) -> str:
    """The run in one line."""
    run, counts, loaded = tables.row("run"), tables.row("counts"), len(tables["nodes"])
    nodes = units.count(run["nodes_expected"], terms.process(tables))
    length = units.duration(run["duration_ns"])
    if run["start_ns"] > 0:
        length += f" from {units.duration(run['start_ns'])}"
    if loaded != run["nodes_expected"]:
        nodes = f"{loaded:,} of {nodes}"
    if loaded and not run["duration_ns"]:
        facts = [nodes, "no work was logged"]
    elif loaded:
        facts = [
            nodes,
            length,
            units.count(counts["tasks"], "task"),
            units.count(counts["instances"], terms.word(tables, "instance")),
            units.count(counts["copies"], "copy", "copies"),
        ]
    else:
        facts = [", ".join(dict.fromkeys(filter(None, tables["files"].column("kind"))))]
        facts += [length] * bool(run["duration_ns"])
        facts += [units.count(counts["instances"], "allocation")] * bool(counts["instances"])
    return " · ".join([*facts, units.count(counts["records"], "record")])


def paragraphs(tables: Tables) -> list[str]:
    """What the summary says between its findings and its tables."""
    return [
        *filter(None, [steps.sentences(tables), idle.sentence(tables), busy_host.sentences(tables)])
    ]


def table_models(tables: Tables) -> list[TableModel]:
    """The summary's tables that have rows. Memory comes first if there is a leak or a crash."""
    memory = [_memory(tables), _text_memories(tables)]
    speed = [idle.top(tables), lines.top(tables), lines.wall_time(tables)]
    is_grave = any(FINDING_KINDS[code].grave for code in tables["findings"].column("code"))
    first = [*memory, *speed] if is_grave else [*speed, *memory]
    every = [*first, _processors(tables), _tasks(tables), _channels(tables)]
    return [table_model for table_model in every if table_model and table_model.rows]


def _spark(values: Sequence[float], top: float | None) -> str:
    return "".join(
        _BARS[min(7, int(8 * value / top))] if value and top else " " for value in values
    )


def _text_rows(tables: Tables) -> list[Row]:
    if not tables.text_memories:
        return []
    return [row for row in tables.rows("memories") if row["id"] in tables.text_memories]


def _memory(tables: Tables) -> TableModel:
    binned = tables.profile.memory_utilization("kind", SPARK_BINS).rows()
    series = grouped(binned, "kind", "capacity_model")
    listed_singly = {row["kind"] for row in _text_rows(tables)}
    overview = tables.rows("memory_overview")
    used = [row for row in overview if row["instances"] and row["kind"] not in listed_singly]
    rows: list[Row] = []
    for (kind,), models in grouped(used, "kind").items():
        for row in models:
            model = row["capacity_model"]
            if model == "combined" and len(models) < 3:
                continue
            is_partial = row["peak_is_lower_bound"]
            peaks = [bin_["max_bytes"] for bin_ in series.get((kind, model), [])]
            fullest = units.percent(row["fullest_utilization"], at_least=is_partial)
            shown = {
                "name": terms.memory_group(tables, row),
                "peak": ("≥ " if is_partial else "") + units.size(row["peak_bytes"]),
                "used": units.percent(row["peak_utilization"], at_least=is_partial),
                "spark": _spark(peaks, row["peak_bytes"]),
                "fullest": None,
            }
            if model == "static" and row["memories"] > 1:
                shown["fullest"] = f"{fullest} {terms.name(tables, row['fullest_name'])}"
            if model == "dynamic":
                # Its capacity is only its own peak.
                shown |= {"capacity_bytes": None, "used": units.MISSING}
            rows.append(row | shown)
    columns = [
        Column("Memory", "name"),
        quantity("peak", "peak", str),
        quantity("capacity", "capacity_bytes", units.size),
        quantity("used", "used", str),
        SPARK,
        *[Column("fullest", "fullest", drop_order=1)] * any(row["fullest"] for row in rows),
    ]
    return TableModel(columns, rows)


def _text_memories(tables: Tables) -> TableModel | None:
    """The memories of text logs, one by one, the job's total and then the worst verdict first."""
    memories = {row["id"]: row for row in _text_rows(tables)}
    if not memories:
        return None
    verdicts = {row["memory"]: row["verdict"] for row in reversed(tables.rows("growth"))}
    totals = [row for row in memories.values() if row["kind"] == "job"]
    first = {row["id"]: row for row in sorted(totals, key=lambda row: row["peak_bytes"])[-1:]}
    shown = [key for key in first | verdicts | memories if key in memories][:MAX_TEXT_MEMORIES]
    series = grouped(
        tables.profile.memory_utilization("memory", SPARK_BINS, shown).rows(), "memory"
    )
    rows = []
    for row in map(memories.__getitem__, shown):
        peaks = [bin_["max_bytes"] for bin_ in series.get((row["id"],), [])]
        cells = {"spark": _spark(peaks, row["peak_bytes"]), "trend": verdicts.get(row["id"])}
        if row["capacity_model"] != "static":
            cells |= {"capacity_bytes": None, "peak_utilization": None}
        rows.append(row | cells)
    columns = [
        Column("Watched memory", "name", terms.names(tables)),
        Column("kind", "kind", units.kind, drop_order=3),
        quantity("peak", "peak_bytes", units.size),
        quantity("capacity", "capacity_bytes", units.size, drop_order=2),
        quantity("used", "peak_utilization", units.percent, drop_order=1),
        SPARK,
        Column("trend", "trend"),
    ]
    return TableModel(columns, rows, len(memories))


def _processors(tables: Tables) -> TableModel:
    binned = tables.profile.processor_utilization("kind", SPARK_BINS, peaks=False).rows()
    series = grouped(binned, "kind", "side")
    rows = []
    for row in tables.rows("processor_overview", largest="utilization"):
        shares = [b["utilization"] for b in series.get((row["kind"], row["side"]), [])]
        if row["busy_ns"] or (row["kind"] != "external" and row["side"] == "device"):
            name = terms.processors(tables, row["kind"], row["side"])
            rows.append(row | {"name": name, "spark": _spark(shares, 1)})
    has_steps = any(row["steps_utilization"] is not None for row in rows)
    key = "steps_utilization" if has_steps else "utilization"
    columns = [
        Column("Processors", "name"),
        quantity("count", "processors"),
        quantity("busy in steps" if has_steps else "busy", key, units.percent),
        quantity("idlest", f"min_{key}", units.percent),
        quantity("busiest", f"max_{key}", units.percent),
        *[quantity("whole run", "utilization", units.percent, drop_order=5)] * has_steps,
        SPARK,
    ]
    return TableModel(columns, rows)


def _tasks(tables: Tables) -> TableModel:
    rows = [
        row | {"name": terms.running_task(tables, row["name"])}
        for row in tables.rows("task_totals", limit=MAX_TASKS)
    ]
    columns = [
        Column("Tasks", "name"),
        quantity("runs", "count"),
        quantity("busy", "running_ns", units.duration),
    ]
    if any(row["gpu_duration_ns"] for row in rows):
        columns.append(unless_zero("on GPU", "gpu_duration_ns"))
    return TableModel(columns, rows, len(tables["task_totals"]))


def _channels(tables: Tables) -> TableModel:
    rows = [row for row in tables.rows("channel_overview") if row["route"] != "partition"]
    columns = [
        Column(terms.word(tables, "channels").title(), "route", partial(terms.route, tables)),
        quantity("transfers", "transfers"),
        quantity("bytes", "bytes", units.size),
        quantity("while busy", "bytes_per_second", units.rate),
        Column("busiest", "busiest", terms.names(tables), drop_order=1),
    ]
    return TableModel(columns, rows)
