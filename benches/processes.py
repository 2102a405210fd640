"""Prints how long each command takes on recordings of ever more processes."""

import argparse
import tempfile
from pathlib import Path

from measure import PROFVIEW, Case, run_all

HEADER = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes\n"
START_NS, SAMPLES, PROCESSES_PER_RANK = 1_790_000_000 * 10**9, 8, 4
COMMANDS: tuple[list[str], ...] = ([], ["--json"], ["memory"], ["--archive"], ["export"])


def write_samples(folder: Path, processes: int, *, by_rank: bool) -> None:
    """Samples of `processes` that all leak, in one file or in one for each rank."""
    folder.mkdir()
    per_file = PROCESSES_PER_RANK if by_rank else processes
    for first in range(0, processes, per_file):
        rows = (
            f"{START_NS + at * 20 * 10**9},host,,{pid + 1},app,,resident,{(at + 1) << 26},\n"
            for pid in range(first, first + per_file)
            for at in range(SAMPLES)
        )
        (folder / f"memory_{first}.csv").write_text(HEADER + "".join(rows))


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[6_000, 24_000, 96_000])
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
    options = parser.parse_args()
    print(f"{'':24}", *(f"{' '.join(words) or 'summary':>10}" for words in COMMANDS))
    for by_rank in (False, True):
        for count in options.counts:
            with tempfile.TemporaryDirectory() as scratch:
                write_samples(folder := Path(scratch, "run"), count, by_rank=by_rank)
                cases = [Case("", [*PROFVIEW, *words, folder]) for words in COMMANDS]
                run_all(cases, options.repeats, 20)
            times = (case.failure or f"{case.median:8.2f} s" for case in cases)
            print(f"{count:7,} {'by rank' if by_rank else 'in one file':16}", *times, flush=True)


if __name__ == "__main__":
    main()
