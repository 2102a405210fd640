"""Compares each figure that `legion_prof statistics` prints with ours: `agree.py RUN_FOLDER...`."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import logs_in, peer

import profview

Key = tuple[str, str]
COLUMNS = ["count", "total_ns", "running_ns", "mean_ns", "deviation_ns", "min_ns", "max_ns"]
# Each kind of heading, whose group is the name, and our category for it.
HEADINGS = {
    r"GPU Kernel for Task (.*) Variant .*": "gpu",
    r"Task (.*) Variant .*": "task",
    r"(?:Meta-Task|Runtime Call) (.*)": "runtime",
    r"(Profiler) Response": "runtime",
    r"Mapper Call (.*?)(?: for mapper .*)?": "mapper",
}


def theirs(program: str, logs: list[Path]) -> Iterator[tuple[Key, list[tuple[float, float]]]]:
    """Each of the peer's entries: its figures in nanoseconds, with how far each is rounded."""
    text = subprocess.run(
        [program, "statistics", *logs], capture_output=True, check=True, text=True
    ).stdout
    for heading, body in re.findall(r" +(.*)\n( +Invocations: .*\n(?:.*\n){6})", text):
        count, *times = re.findall(r": ([\d.]+)(?:e(\d+))?", body)
        figures = [
            (float(f"{digits}e{int(power or 0) + 3}"), 10.0 ** int(power or 0))
            for digits, power in times
        ]
        key = next(
            (category, found[1])
            for pattern, category in HEADINGS.items()
            if (found := re.fullmatch(pattern, heading))
        )
        yield key, [(float(count[0]), 0.0), *figures]


def compare(program: str, folder: Path) -> bool:
    """Print what differs, and say whether nothing does but the External Thread."""
    logs = logs_in(folder)
    ours = profview.load(logs).statistics_by("mapper").rows(named=True)
    ours = [row for row in ours if row["category"] != "application"]
    equal, unmatched = 0, []
    for key, figures in theirs(program, logs):
        for row in ours:
            pairs = zip(COLUMNS, figures, strict=True)
            if key == (row["category"], row["name"]) and all(
                abs(row[name] - value) <= slack for name, (value, slack) in pairs
            ):
                ours.remove(row)
                equal += 1
                break
        else:
            unmatched += [(key, [value for value, _ in figures])] * (key[1] != "External Thread")
    print(
        f"{folder.name}: {equal} entries are equal; "
        f"{len(unmatched)} of theirs and {len(ours)} of ours are not"
    )
    for entry in unmatched:
        print("  theirs", *entry)
    for row in ours:
        print("  ours  ", (row["category"], row["name"]), [row[name] for name in COLUMNS])
    return not (unmatched or ours)


if __name__ == "__main__":
    found = peer() or sys.exit("legion_prof was not found in LEGION_PROF or on the PATH")
    agreed = [compare(found, Path(folder)) for folder in sys.argv[1:]]
    sys.exit(not all(agreed))
