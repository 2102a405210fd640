"""How the time of a step changes with the size of the machine, and what it is lost to.

The average processor spends a step in tasks or idle, so a step is the sum of its parts: one for
each task, and one for each cause of idle time. With perfect scaling every part would keep its time
(weak) or shrink with the size (strong). What a part takes beyond that is its excess, and the
excesses add up to all that the run loses.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from profview import units
from profview.errors import UsageError
from profview.reporters import terms
from profview.tables import Row, Tables

MODES = ("strong", "weak")
SIZES = ("processors", "nodes")
# Less data is the runtime's own, and says nothing about the size of the problem.
MIN_DATA_BYTES = 2**20


class Part(NamedTuple):
    """A part of a step: `busy` in the task `name`, or `idle` for the cause `name`."""

    state: str
    name: str


class Measured(NamedTuple):
    """All that is kept of a run, so that only one is in memory at a time."""

    name: str
    nodes: int
    processors: int
    kind: str
    steps: int | None
    """How many steps were timed. With None, all the work counts as one."""
    step_ns: float
    parts: dict[Part, float]
    places: dict[Part, str]
    """For a cause of idle time, the line or task that has most of it."""
    data_bytes: int
    process: str
    causes: dict[str, str]
    """What reports call a node, and each cause of idle time."""

    @property
    def work_ns(self) -> float:
        """The time in tasks in one step, summed over the processors."""
        busy = (time for part, time in self.parts.items() if part.state == "busy")
        return self.processors * sum(busy)


class Scaled(NamedTuple):
    """The comparison of some runs, the smallest first."""

    mode: str
    reason: str
    by: str
    runs: list[Row]
    parts: list[Row]
    process: str
    causes: dict[str, str]
    """As in `Measured`."""


def measure(name: str, tables: Tables) -> Measured:
    """The parts of one run's average step."""
    if not tables.row("run")["complete"]:
        raise UsageError(f"{name} is incomplete, so its times cannot be compared; leave it out")
    main = next((row for row in tables.rows("efficiency") if row["is_main"]), None)
    if main is None:
        raise UsageError(
            f"{name} has too little work to time: scaling needs Legion's profile of at least "
            "50 ms of steps, or 200 ms of other work"
        )
    has_steps = any(row["steps_ns"] is not None for row in tables.rows("wall_time"))
    steps = tables["steps"].column("warm_up").count(False) if has_steps else None
    share = 1 / (main["processors"] * (steps or 1))
    parts: dict[Part, float] = Counter()  # type: ignore[assignment]
    places: dict[Part, Counter[str]] = {}
    for row in tables.where("task_loads", "kind", main["kind"]):
        parts[Part("busy", row["task"])] += share * row["busy_ns"]
    for row in tables.where("idle", "kind", main["kind"]):
        part = Part("idle", row["cause"])
        parts[part] += share * row["duration_ns"]
        if place := row["source"] or row["task"]:
            places.setdefault(part, Counter())[terms.name(tables, place)] += row["duration_ns"]
    memories = tables.rows("memory_overview")
    return Measured(
        name=name,
        nodes=tables.row("run")["nodes_expected"],
        processors=main["processors"],
        kind=main["kind"],
        steps=steps,
        step_ns=main["duration_ns"] / (steps or 1),
        parts=dict(parts),
        places={part: times.most_common(1)[0][0] for part, times in places.items()},
        data_bytes=sum(
            row["peak_bytes"] or 0 for row in memories if row["capacity_model"] == "static"
        ),
        process=terms.process(tables),
        causes=terms.idle_causes(tables),
    )


def check_choices(count: int, mode: str | None, by: str) -> None:
    """Raise unless `count` runs can be compared in this way."""
    if mode not in (None, *MODES):
        raise UsageError(f"the mode is strong or weak, not {mode!r}")
    if by not in SIZES:
        raise UsageError(f"a run's size is counted in processors or nodes, not {by!r}")
    if count < 2:
        raise UsageError("scaling compares runs of different sizes, so it needs two or more")


def compare(measured: Iterable[Measured], mode: str | None, by: str) -> Scaled:
    """Each run against the smallest."""
    runs = sorted(measured, key=lambda run: _size(run, by))
    _check_comparable(runs, by)
    base = runs[0]
    guess, evidence = _guess_mode(base, runs[-1], by)
    if mode is None:
        mode, reason = guess, f"It is taken to be {guess}, because {evidence}."
    else:
        doubt = "" if mode == guess else f" The runs look {guess}, because {evidence}."
        reason = f"You chose {mode} scaling.{doubt}"
    rows, parts = [], []
    for run in runs:
        growth = _size(run, by) / _size(base, by)
        ideal = 1 / growth if mode == "strong" else 1
        efficiency = ideal * base.step_ns / run.step_ns
        rows.append(
            {
                "run": run.name,
                "nodes": run.nodes,
                "processors": run.processors,
                "kind": run.kind,
                "steps": run.steps,
                "step_ns": round(run.step_ns),
                "ideal_step_ns": round(ideal * base.step_ns),
                "speedup": efficiency * growth,
                "efficiency": efficiency,
            }
        )
        own: list[Row] = [
            {
                "run": run.name,
                "state": part.state,
                "name": part.name,
                "place": run.places.get(part),
                "step_ns": round(run.parts.get(part, 0)),
                "excess_ns": round(run.parts.get(part, 0) - ideal * base.parts.get(part, 0)),
            }
            for part in base.parts | run.parts
        ]
        parts += sorted(own, key=lambda row: (-row["excess_ns"], -row["step_ns"]))
    return Scaled(mode, reason, by, rows, parts, base.process, base.causes)


def _size(run: Measured, by: str) -> int:
    return run.nodes if by == "nodes" else run.processors


def _noun(run: Measured, by: str) -> str:
    return run.process if by == "nodes" else "processor"


def _check_comparable(runs: Sequence[Measured], by: str) -> None:
    base = runs[0]
    if twice := [name for name, count in Counter(run.name for run in runs).items() if count > 1]:
        raise UsageError(f"{twice[0]} is given twice")
    tasks = {part for part in base.parts if part.state == "busy"}
    for run in runs[1:]:
        if not tasks & run.parts.keys():
            raise UsageError(
                f"{base.name} and {run.name} have no task in common, so they are not one program"
            )
        if run.kind != base.kind:
            raise UsageError(
                f"{base.name} works on {units.kind(base.kind)}s and {run.name} on "
                f"{units.kind(run.kind)}s; compare those with `profview diff`"
            )
        if (run.steps is None) != (base.steps is None):
            stepless = run if run.steps is None else base
            raise UsageError(
                f"{stepless.name} has no loop of at least 50 ms, and other runs have, so their "
                "steps cannot be compared; run it for more steps, or leave it out"
            )
    if _size(runs[-1], by) == _size(base, by):
        other = next(size for size in SIZES if size != by)
        differs = len({_size(run, other) for run in runs}) > 1
        raise UsageError(
            f"every run has {units.count(_size(base, by), _noun(base, by))}; "
            + (
                f"compare them by {_noun(base, other)}s (--by {other})"
                if differs
                else "use `profview diff`"
            )
        )


def _guess_mode(smallest: Measured, largest: Measured, by: str) -> tuple[str, str]:
    """Strong or weak, and the evidence.

    Under weak scaling the work grows with the machine. So does the time in tasks that slow each
    other down, but then the data stays as it was. The line is drawn midway, on a log scale.
    """
    growth = _size(largest, by) / _size(smallest, by)
    work = largest.work_ns / max(smallest.work_ns, 1)
    where = f"on {growth:.3g}x the {_noun(smallest, by)}s"
    said = f"{where} the tasks take {work:.2f}x the time in all"
    if work < math.sqrt(growth):
        return "strong", said
    if smallest.data_bytes < MIN_DATA_BYTES:
        return "weak", said
    data = largest.data_bytes / smallest.data_bytes
    if data < math.sqrt(growth):
        return "strong", f"{where} the data is {data:.2f}x as large"
    return "weak", f"{said}, and the data is {data:.2f}x as large"
