"""Prints what `profview record` costs a Legate program, against `--profile` alone.

The program times its own loop. The whole command also has the recorder's start and the report.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import PROFVIEW

PROGRAM = """
import sys, time
import cupynumeric as cn

size, steps = map(int, sys.argv[1:])
state = cn.ones(size)
float(cn.sqrt(state * 0.5 + 1.0).sum())
start = time.perf_counter()
for step in range(steps):
    state = cn.sqrt(state * 0.5 + 1.0)
float(state.sum())
print("seconds", time.perf_counter() - start)
"""
# The elements of an array, the steps, and the most that recording may add to the loop.
LOADS = {"large arrays": (2**24, 100, 0.05), "small launches": (1000, 2000, 0.20)}
CONFIG = "--cpus 1 --gpus 0 --sysmem 2048"


def once(size: int, steps: int, *, is_recorded: bool) -> tuple[float, float]:
    """The seconds of the loop, and of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "loop.py").write_text(PROGRAM)
        job = [os.environ["LEGATE_PYTHON"], "loop.py", str(size), str(steps)]
        config = CONFIG if is_recorded else f"{CONFIG} --profile"
        start = time.perf_counter()
        done = subprocess.run(
            [*PROFVIEW, "record", "--", *job] if is_recorded else job,
            cwd=folder,
            env=os.environ | {"LEGATE_AUTO_CONFIG": "0", "LEGATE_CONFIG": config},
            capture_output=True,
            text=True,
            check=True,
        )
        whole = time.perf_counter() - start
    return float(done.stdout.rpartition("seconds")[2].split()[0]), whole


def main() -> None:
    """Run the benchmark, and exit with 1 if recording costs a loop more than it may."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="runs to take the median of")
    parser.add_argument("--only", default="", help="measure the loads with this word")
    options = parser.parse_args()
    if "LEGATE_PYTHON" not in os.environ:
        sys.exit("Set LEGATE_PYTHON to a Python with cuPyNumeric; see scripts/install-legate.")
    print(f"{'':30} {'--profile':>10} {'record':>10} {'more by':>8}")
    has_passed = True
    for name, (size, steps, most) in LOADS.items():
        if options.only not in name:
            continue
        runs: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
        for repeat in range(options.repeats):
            # Each goes first in turn, so that noise falls on both alike.
            for is_recorded in (repeat % 2 == 1, repeat % 2 == 0):
                runs[is_recorded].append(once(size, steps, is_recorded=is_recorded))
        for at, part in enumerate(("loop", "whole command")):
            plain, recorded = (statistics.median(run[at] for run in runs[key]) for key in runs)
            more = recorded / plain - 1
            print(f"{f'{name}, {part}':30} {plain:8.2f} s {recorded:8.2f} s {more:8.1%}")
            has_passed &= part != "loop" or more <= most
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
