"""Prints what `profview record` costs a Legate program, against `--profile` and against neither.

The program times its own loop. The whole command also has the recorder's start and the report.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from operator import truediv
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
# The elements of an array, the steps, and the most that recording may add to `--profile`.
LOADS = {"large arrays": (2**24, 100, 0.03), "small launches": (1000, 5000, 0.10)}
CONFIG = "--cpus 1 --gpus 0 --sysmem 2048"
WAYS = ("unprofiled", "--profile", "record")


def run_job(program: str, arguments: list[str], config: str, way: str) -> tuple[str, float]:
    """What a program prints when it is run in one of the `WAYS`, and the seconds that it takes."""
    if "LEGATE_PYTHON" not in os.environ:
        sys.exit("Set LEGATE_PYTHON to a Python with cuPyNumeric; see scripts/install-legate.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "loop.py").write_text(program)
        job = [os.environ["LEGATE_PYTHON"], "loop.py", *arguments]
        config = f"{config} --profile" if way == "--profile" else config
        start = time.perf_counter()
        done = subprocess.run(
            [*PROFVIEW, "record", "--", *job] if way == "record" else job,
            cwd=folder,
            env=os.environ | {"LEGATE_AUTO_CONFIG": "0", "LEGATE_CONFIG": config},
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout, time.perf_counter() - start


def once(size: int, steps: int, way: str) -> tuple[float, float]:
    """The seconds of the loop, and of the whole command."""
    printed, whole = run_job(PROGRAM, [str(size), str(steps)], CONFIG, way)
    return float(printed.rpartition("seconds")[2].split()[0]), whole


def main() -> None:
    """Run the benchmark, and exit with 1 if recording costs a loop more than it may."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9, help="runs to take the median of")
    parser.add_argument("--only", default="", help="measure the loads with this word")
    options = parser.parse_args()
    print(f"{'':30}", *(f"{way:>10}" for way in WAYS), " record over the first, the second")
    has_passed = True
    for name, (size, steps, most) in LOADS.items():
        if options.only not in name:
            continue
        runs: dict[str, list[tuple[float, float]]] = {way: [] for way in WAYS}
        for repeat in range(options.repeats):
            # Each goes first in turn, so that noise falls on all alike.
            for way in (*WAYS[repeat % 3 :], *WAYS[: repeat % 3]):
                runs[way].append(once(size, steps, way))
        for at, part in enumerate(("loop", "whole command")):
            *others, recorded = ([run[at] for run in runs[way]] for way in WAYS)
            medians = (f"{statistics.median(times):8.2f} s" for times in (*others, recorded))
            # Runs next to each other meet the same noise, so this is the median of their ratios.
            more = [statistics.median(map(truediv, recorded, times)) - 1 for times in others]
            print(f"{f'{name}, {part}':30}", *medians, *(f"{share:+12.1%}" for share in more))
            has_passed &= part != "loop" or more[1] <= most
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
