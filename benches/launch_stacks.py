"""Prints what a recorded call stack adds to a launch, and exits with 1 if that is 30 µs or more.

A launch takes hundreds of microseconds, and varies by more than a stack costs. So this times a call
that does all that `a * 2.0` does in the recorder, with real arrays and Legate's own scopes and
decorator, and launches nothing. Each call has new frames, which is the costliest case.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

MOST_MICROSECONDS, CALLS, REPEATS = 30, 500, 21
DEPTHS = (1, 10, 40, 900)
HOOK = Path(__file__).parents[1] / "python/profview/record/hook"
CONFIG = "--cpus 1 --gpus 0 --sysmem 256 --provenance"
# An operator, the ufunc below it, and the two methods of the runtime that a launch may pass.
LIBRARY = """
def inner(*arguments): pass
def operator(array, scalar):
    ufunc(array, scalar)
    method(), method()
    return result
"""


def microseconds(call: Callable[..., Any], array: Any, depth: int) -> float:
    """The mean time of `call` under `depth` frames, with the time of those."""

    def descend(levels: int) -> Any:
        return descend(levels - 1) if levels else call(array, 2.0)

    start = time.perf_counter()
    for _ in range(CALLS):
        descend(depth - 1)
    return (time.perf_counter() - start) / CALLS * 1e6


def measure() -> None:
    """Runs in Legate's Python."""
    core, cn, hook = map(
        import_module, ("legate.core", "cupynumeric", "_profview_hook.launch_stacks")
    )

    def operator(track: Callable[[Any], Any], wrap: Callable[[Any], Any]) -> Any:
        names: dict[str, Any] = {"__name__": "cupynumeric.bench", "result": cn.ones(1 << 16)}
        exec(LIBRARY, names)
        names |= {"ufunc": track(names["inner"]), "method": wrap(names["inner"])}
        return track(names["operator"])

    stacks, track, array = hook.LaunchStacks(core.Scope), core.track_provenance(), cn.ones(1 << 16)
    plain = operator(track, lambda function: function)
    recorded = operator(lambda it: stacks.track(it, track), lambda it: stacks.wrap(it, None))
    print(f"{'frames':>6} {'Legate alone':>14} {'added':>10}")
    worst = 0.0
    for depth in DEPTHS:
        pairs = [
            [microseconds(it, array, depth) for it in (plain, recorded)] for _ in range(REPEATS)
        ]
        added = statistics.median(ours - theirs for theirs, ours in pairs)
        print(f"{depth:6} {statistics.median(it[0] for it in pairs):11.1f} µs {added:7.1f} µs")
        worst = max(worst, added)
    if worst >= MOST_MICROSECONDS:
        sys.exit(f"A stack adds {worst:.0f} µs to a launch.")


if __name__ == "__main__":
    if sys.argv[1:] == ["measure"]:
        measure()
    elif python := os.environ.get("LEGATE_PYTHON"):
        variables = {"LEGATE_AUTO_CONFIG": "0", "LEGATE_CONFIG": CONFIG, "PYTHONPATH": str(HOOK)}
        job = [python, "-B", __file__, "measure"]
        sys.exit(subprocess.run(job, env=os.environ | variables, check=False).returncode)
    else:
        sys.exit("Set LEGATE_PYTHON to a Python with cuPyNumeric; see scripts/install-legate.")
