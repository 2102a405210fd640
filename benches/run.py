"""Prints profview's wall time and peak memory beside `legion_prof` and bare decompression.

With `--against COMMIT` it also runs that commit's profview, and exits with 1 if today's is slower.
"""

import argparse
import compileall
import os
import sys
from pathlib import Path

import earlier
import inputs
from measure import PROFVIEW, ROOT, Case, logs_in, peer, run_all, tool

from profview.record.layout import is_recording

LOAD = "import profview, sys; r = profview.load(sys.argv[1:]); [r.table(t) for t in r.table_names]"
# A command has become slower if even its fastest run takes this many times the earlier median.
SLOWER = 1.05

# For each of the peer's commands, ours that answer the same question, as arguments of Python.
CONTESTS: dict[str, dict[str, list[str]]] = {
    "statistics": {
        "summary and page": PROFVIEW[1:],
        "--json": [*PROFVIEW[1:], "--json"],
        "load, every table": ["-c", LOAD],
        "statistics": [*PROFVIEW[1:], "statistics"],
        "critical-path": [*PROFVIEW[1:], "critical-path"],
        "what-if": [*PROFVIEW[1:], "what-if"],
    },
    "archive": {"--archive": [*PROFVIEW[1:], "--archive"]},
}


def figures(case: Case, floor: Case) -> str:
    """A command's own part of its row."""
    if case.failure:
        return f"{case.name:22} failed with {case.failure}"
    text = f"{case.name:22} {case.median:8.3f} s {case.peak_bytes / 1e6:6.0f} MB"
    return f"{text} {case.median / floor.median:9.1f}"


def print_row(ours: Case, theirs: Case | None, before: Case | None, floor: Case) -> bool:
    """Print one of our commands, and say whether it worked and is no slower than `before`."""
    text, is_slower = figures(ours, floor), False
    if not ours.failure and theirs and not theirs.failure:
        text += f" {theirs.median / ours.median:9.1f} {theirs.peak_bytes / ours.peak_bytes:9.1f}"
    print(text)
    if ours.written_files > 1:
        print(f"  wrote {ours.written_bytes / 1e6:.1f} MB in {ours.written_files:,} files")
    if before:
        text = figures(before, floor)
        if not (ours.failure or before.failure):
            is_slower = min(ours.seconds) > SLOWER * before.median
            text += f"  now {ours.median / before.median - 1:+.0%} time"
            text += f", {ours.peak_bytes / before.peak_bytes - 1:+.0%} memory"
        print(text + "  SLOWER" * is_slower)
    return not (ours.failure or is_slower)


def compare(folder: Path, options: argparse.Namespace, earlier_python: Path | None) -> bool:
    """Measure one run. False if one of our own commands failed or has become slower."""
    logs, program = logs_in(folder), peer()
    given = [folder.resolve()] if is_recording(folder) else logs
    floor = Case("bare decompression", [tool("inflate"), *logs])
    groups, cases = [], [floor]
    for command, contenders in CONTESTS.items():
        theirs = Case(f"legion_prof {command}", [program, command, *logs]) if program else None
        pairs = [
            (
                Case(name, [sys.executable, *arguments, *given]),
                Case(f"  at {options.against}", [earlier_python, *arguments, *given])
                if earlier_python
                else None,
            )
            for name, arguments in contenders.items()
            if any(word in name for word in options.only)
        ]
        if pairs:
            groups.append((theirs, pairs))
            cases += filter(None, [theirs, *(case for pair in pairs for case in pair)])
    run_all(cases, options.repeats, options.patience)

    size = sum(path.stat().st_size for path in logs)
    print(f"\n{folder.name}: {len(logs):,} files, {size / 1e6:,.0f} MB; {os.cpu_count()} cores")
    print(f"{'':22} {'wall':>10} {'peak':>9} × inflate faster by leaner by")
    print(figures(floor, floor))
    passed = []
    for theirs, pairs in groups:
        if theirs:
            print(figures(theirs, floor))
        passed += [print_row(ours, theirs, before, floor) for ours, before in pairs]
    return all(passed)


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "runs", nargs="*", default=["large"], help=f"folders, or any of: {', '.join(inputs.NAMED)}"
    )
    parser.add_argument("--against", metavar="COMMIT", help="also measure this commit")
    parser.add_argument("--only", nargs="+", default=[""], help="measure rows with these words")
    parser.add_argument("--repeats", type=int, default=7, help="runs to take the median of")
    parser.add_argument("--patience", type=float, default=20, help="seconds to spend on a row")
    options = parser.parse_args()
    if not peer():
        print("legion_prof was not found in LEGION_PROF or on the PATH, so it is left out.")
    # An installed package has its bytecode, which Python may be told not to write for a checkout.
    compileall.compile_dir(ROOT / "python", quiet=1)
    earlier_python = earlier.python_of(options.against) if options.against else None
    folders = [inputs.NAMED[run]() if run in inputs.NAMED else Path(run) for run in options.runs]
    passed = [compare(folder, options, earlier_python) for folder in folders]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
