"""The sentences and tables of a comparison across sizes."""

from profview import units
from profview.reporters.scaling import Scaled
from profview.reporters.table_model import Column, TableModel, quantity
from profview.tables import Row

# A smaller loss is within the noise between two runs.
MIN_LOSS = 0.05
# A part is listed if its excess is this much of the step.
MIN_EXCESS = 0.01
_MEANINGS = {
    "strong": "the problem stays the same, so a step should get shorter in proportion",
    "weak": "the problem grows with the machine, so a step should keep its time",
}


def unit(scaled: Scaled) -> str:
    """What is timed."""
    return "step" if scaled.runs[0]["steps"] else "run"


def size_name(scaled: Scaled) -> str:
    """What the size is counted in: "GPUs"."""
    return (
        f"{scaled.process}s" if scaled.by == "nodes" else f"{units.kind(scaled.runs[0]['kind'])}s"
    )


def label(scaled: Scaled, part: Row, *, with_place: bool = True) -> str:
    """A part of a step in words."""
    if part["state"] == "busy":
        return f"running {part['name']}"
    place = f" ({part['place']})" if with_place and part["place"] else ""
    return f"idle for {scaled.causes[part['name']]}{place}"


def assumption(scaled: Scaled) -> str:
    """Which kind of scaling the figures are of, and why."""
    other = "weak" if scaled.mode == "strong" else "strong"
    text = f"{_MEANINGS[scaled.mode]}. {scaled.reason}"
    if scaled.reason.startswith("It is taken"):
        text += f" If it is not, pass --mode {other}."
    if not scaled.runs[0]["steps"]:
        text += " No loop was found, so all the work counts as one step."
    return text


def growing(scaled: Scaled, run: Row) -> list[Row]:
    """The parts of a run that take longer than perfect scaling allows, the worst first."""
    if run["efficiency"] > 1 - MIN_LOSS:
        return []
    least = MIN_EXCESS * run["step_ns"]
    return [row for row in scaled.parts if row["run"] == run["run"] and row["excess_ns"] >= least]


def verdict(scaled: Scaled) -> str:
    """How the largest run does, and what it loses most to."""
    run = scaled.runs[-1]
    where = f"On {run[scaled.by]:,} {size_name(scaled)}"
    text = f"{where} the efficiency is {run['efficiency']:.0%}"
    parts = growing(scaled, run)
    if not parts:
        return f"{text}, so the program scales well up to there."
    lost = run["step_ns"] - run["ideal_step_ns"]
    return (
        f"{text}: a {unit(scaled)} takes {units.duration(lost)} longer than with perfect scaling. "
        f"The part that grows most is the time {label(scaled, parts[0])}, "
        f"by {units.duration(parts[0]['excess_ns'])}."
    )


def runs_table(scaled: Scaled) -> TableModel:
    """A row for each run."""
    kind = units.kind(scaled.runs[0]["kind"])
    columns = [
        Column("Run", "run"),
        quantity(f"{scaled.process}s", "nodes", drop_order=scaled.by != "nodes"),
        quantity(f"{kind}s", "processors", drop_order=scaled.by == "nodes"),
        quantity(f"time per {unit(scaled)}", "step_ns", units.duration),
        quantity("speed-up", "speedup", lambda speedup: f"{speedup:,.2f}"),
        quantity("efficiency", "efficiency", "{:.0%}".format),
    ]
    return TableModel(columns, scaled.runs)


def parts_table(scaled: Scaled, top: int) -> TableModel:
    """What grows in the largest run, on its average processor."""
    base, last = scaled.runs[0], scaled.runs[-1]
    before = {
        (row["state"], row["name"]): row["step_ns"]
        for row in scaled.parts
        if row["run"] == base["run"]
    }
    rows = [
        row | {"label": label(scaled, row), "before_ns": before.get((row["state"], row["name"]), 0)}
        for row in growing(scaled, last)
    ]
    columns = [
        Column(f"What grows, in each {unit(scaled)}", "label"),
        quantity(f"on {base[scaled.by]:,}", "before_ns", units.duration, drop_order=1),
        quantity(f"on {last[scaled.by]:,}", "step_ns", units.duration),
        quantity("above ideal", "excess_ns", units.duration),
    ]
    return TableModel(columns, rows[:top], len(rows))
