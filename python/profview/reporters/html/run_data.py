"""What the timeline viewer takes from a run's tables: its steps, colours, words and caveats."""

import json
from itertools import pairwise
from typing import Any

from profview.reporters import terms
from profview.reporters.html.render import deflated
from profview.reporters.plots import colours
from profview.reporters.plots.layout import caveat
from profview.tables import Row, Tables


def data_script(name: str, value: Any) -> str:
    """A script that hands `value` to the viewer, in the form that the core writes them."""
    packed = deflated(json.dumps([value, []]).encode() + b"\n")
    return f'profviewData("{name}",["{packed.decode()}"]);\n'


def script(tables: Tables) -> str:
    """The data script `run`."""
    facts = {
        "isPartial": caveat(tables) is not None,
        "hasClock": tables.row("run")["duration_ns"] is not None,
        "ownCode": terms.time_parts(tables)["own_code"],
        "colours": [(name, int(rgb[1:], 16)) for name, rgb in colours.of_run(tables).items()],
        "steps": _steps(tables),
    }
    return data_script("run", facts)


def _steps(tables: Tables) -> Row | None:
    """A run may have a million steps, so each takes only two small numbers."""
    if not len(steps := tables["steps"]):
        return None
    totals = tables.row("step_totals")
    causes = zip(*map(steps.column, ("slow", "source", "function", "task")), strict=True)
    return {
        "first": totals["first"],
        "warmUp": totals["warm_up_steps"],
        "median": totals["median_ns"],
        "gaps": [start - before for before, start in pairwise([0, *steps.column("start_ns")])],
        "lengths": steps.column("duration_ns"),
        "slow": [(at, cause) for at, (is_slow, *cause) in enumerate(causes) if is_slow],
    }
