"""Prints what `profview record --heap` adds to `profview record`, in the job's own CPU time.

The loops do nothing but allocate, so they show the most that it can cost.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from operator import truediv
from pathlib import Path

from measure import PROFVIEW

C_PROGRAM = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long size, count;

static void *churn(void *unused) {
    void *volatile ring[64] = {0};
    for (long at = 0; at < count; at++) {
        free(ring[at % 64]);
        ring[at % 64] = memset(malloc(size + at % 256), 1, size);
    }
    return unused;
}

int main(int argc, char **argv) {
    size = atol(argv[1]), count = atol(argv[2]);
    pthread_t threads[2];
    for (int at = 0; at < 2; at++) pthread_create(&threads[at], NULL, churn, NULL);
    for (int at = 0; at < 2; at++) pthread_join(threads[at], NULL);
    printf("%f\n", (double)clock() / CLOCKS_PER_SEC);
}
"""
NUMPY_PROGRAM = """
import time
import numpy as np

state, start = np.ones(10_000), time.process_time()
for step in range(50_000):
    state = np.sqrt(state * 0.5 + 1.0)
print(time.process_time() - start)
"""
LOADS = {
    "2 threads, blocks of 150 bytes": ["./churn", "16", "25000000"],
    "2 threads, blocks of 100 KB": ["./churn", "100000", "100000"],
    "NumPy, arrays of 80 KB": [sys.executable, "loop.py"],
}


def once(folder: str, job: list[str], flags: list[str]) -> tuple[float, int]:
    """The job's CPU seconds, and the bytes that the heap's samples take on disk."""
    with tempfile.TemporaryDirectory() as recording:
        command = [*PROFVIEW, "record", "-o", recording, *flags, "--", *job]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        sizes = [path.stat().st_size for path in Path(recording).glob("heap.jsonl")]
        if flags and not sizes:
            sys.exit(f"The heap was not sampled: {done.stderr}")
        return float(done.stdout), sum(sizes)


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9, help="runs to take the median of")
    repeats = parser.parse_args().repeats
    print(f"{'':32}{'record':>9}{'--heap':>9}{'added':>8}{'disk':>10}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "churn.c").write_text(C_PROGRAM)
        Path(folder, "loop.py").write_text(NUMPY_PROGRAM)
        compiler = ["cc", "-g", "-O2", "-pthread", "churn.c", "-o", "churn"]
        subprocess.run(compiler, cwd=folder, check=True)
        for name, job in LOADS.items():
            plain, sampled, disk = [], [], 0
            for _ in range(repeats):
                plain.append(once(folder, job, [])[0])
                seconds, disk = once(folder, job, ["--heap"])
                sampled.append(seconds)
            # Runs next to each other meet the same noise, so this is the median of their ratios.
            added = statistics.median(map(truediv, sampled, plain)) - 1
            times = (f"{statistics.median(runs):7.2f} s" for runs in (plain, sampled))
            print(f"{name:32}", *times, f"{added:+8.1%}", f"{disk / 1024:6.0f} KiB", sep="")


if __name__ == "__main__":
    main()
