"""Prints profview's wall time and peak memory beside `legion_prof` and bare decompression."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import inputs
from measure import PROFVIEW, Case, logs_in, peer, run_all, tool

LOAD = "import profview, sys; r = profview.load(sys.argv[1:]); [r.table(t) for t in r.table_names]"

# For each of the peer's commands, ours that answer the same question.
CONTESTS: dict[str, dict[str, Sequence[str]]] = {
    "statistics": {
        "profview": PROFVIEW,
        "profview --json": [*PROFVIEW, "--json"],
        "load, every table": [sys.executable, "-c", LOAD],
        "profview statistics": [*PROFVIEW, "statistics"],
        "profview critical-path": [*PROFVIEW, "critical-path"],
        "profview what-if": [*PROFVIEW, "what-if"],
    },
    "archive": {"profview --archive": [*PROFVIEW, "--archive"]},
}


def line(case: Case, theirs: Case | None, floor: Case) -> str:
    """One row of the report."""
    if case.failure:
        return f"{case.name:26} failed with {case.failure}"
    text = f"{case.name:26} {case.median:8.3f} s {case.peak_bytes / 1e6:7.0f} MB"
    text += f" {case.median / floor.median:9.1f}"
    if theirs and not theirs.failure and case is not theirs:
        text += f" {theirs.median / case.median:9.1f} {theirs.peak_bytes / case.peak_bytes:12.1f}"
    if case.written_files > 1:
        text = f"{text:81} wrote {case.written_bytes / 1e6:.1f} MB in {case.written_files:,} files"
    return text


def compare(folder: Path, options: argparse.Namespace) -> bool:
    """Measure one run. False if one of our own commands failed."""
    logs, program = logs_in(folder), peer()
    floor = Case("bare decompression", [tool("inflate"), *logs])
    groups = []
    for command, contenders in CONTESTS.items():
        names = [name for name in contenders if any(word in name for word in options.only)]
        theirs = Case(f"legion_prof {command}", [program, command, *logs]) if program else None
        if names:
            groups.append((theirs, [Case(name, [*contenders[name], *logs]) for name in names]))
    cases = [floor, *(case for theirs, ours in groups for case in (theirs, *ours) if case)]
    run_all(cases, options.repeats, options.patience)

    size = sum(path.stat().st_size for path in logs)
    print(f"\n{folder.name}: {len(logs):,} files, {size / 1e6:,.0f} MB; {os.cpu_count()} cores")
    print(f"{'':26} {'wall':>10} {'peak':>10} × inflate faster by less memory by")
    print(line(floor, None, floor))
    for theirs, ours in groups:
        print(*(line(case, theirs, floor) for case in (theirs, *ours) if case), sep="\n")
    return not any(case.failure for _, ours in groups for case in ours)


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "runs", nargs="*", default=["large"], help=f"folders, or any of: {', '.join(inputs.NAMED)}"
    )
    parser.add_argument("--only", nargs="+", default=[""], help="measure rows with these words")
    parser.add_argument("--repeats", type=int, default=7, help="runs to take the median of")
    parser.add_argument("--patience", type=float, default=20, help="seconds to spend on a row")
    options = parser.parse_args()
    if not peer():
        print("legion_prof was not found in LEGION_PROF or on the PATH, so it is left out.")
    folders = [inputs.NAMED[run]() if run in inputs.NAMED else Path(run) for run in options.runs]
    passed = [compare(folder, options) for folder in folders]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
