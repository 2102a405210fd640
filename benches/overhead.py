"""Prints how much of the overhead of launches is left without the profiler.

Findings scale their savings by that share, which differs between `--profile` and a recording.
"""

import argparse
import statistics

from record import WAYS, run_job

PROGRAM = """
import time
import cupynumeric as cn

def arithmetic(grid, at):
    grid[...] = cn.sqrt(grid * 0.5 + 1.0)

def pieces(grid, at):
    grid[at % 8, 0] = 0.5 * (grid[1, at % 8] + grid[at % 8, 1])

def reads(grid, at):
    if grid[at % 8, 0] < grid.sum():
        grid += 1.0

grid = cn.ones((30, 30))
for body in (arithmetic, pieces, reads):
    for turns in (10, 300):
        start = time.perf_counter()
        for at in range(turns):
            body(grid, at)
        float(grid.sum())
    print("seconds", body.__name__, time.perf_counter() - start)
"""


def once(config: str, way: str) -> dict[str, float]:
    """The seconds of each loop."""
    printed, _ = run_job(PROGRAM, [], config, way)
    rows = [line.split() for line in printed.splitlines() if line.startswith("seconds")]
    return {name: float(seconds) for _, name, seconds in rows}


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="runs to take the median of")
    parser.add_argument("--config", default="--cpus 2 --gpus 0 --sysmem 512", help="Legate's flags")
    options = parser.parse_args()
    rounds = [[once(options.config, way) for way in WAYS] for _ in range(options.repeats)]
    print(f"{'':12}", *(f"{way:>10}" for way in WAYS), " the first over the second, the third")
    for name in rounds[0][0]:
        plain, *others = (statistics.median(runs[at][name] for runs in rounds) for at in range(3))
        times = (f"{seconds:8.2f} s" for seconds in (plain, *others))
        print(f"{name:12}", *times, *(f"{plain / seconds:12.0%}" for seconds in others))


if __name__ == "__main__":
    main()
