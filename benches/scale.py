"""Measures profview alone: `scale.py [growth|nodes|leak|wide|capped|rates|rmm|errors]...`."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import inputs
from measure import PROFVIEW, ROOT, Case, logs_in, run_all

CAP_KIB = 2 * 10**9 // 1024


def report(cases: Sequence[Case], repeats: int = 5) -> None:
    """Run the cases, and print a line for each."""
    run_all(cases, repeats, patience=20)
    for case in cases:
        print(
            f"{case.name:44} {case.median:8.2f} s {case.peak_bytes / 1e6:7.0f} MB",
            case.failure or "",
        )


def limited(limit: str, *arguments: str | Path) -> list[str | Path]:
    """Our command under a `ulimit`."""
    return ["bash", "-c", f'ulimit {limit} && exec "$@"', "-", *PROFVIEW, *arguments]


def growth() -> None:
    """Time and memory at ten times the records."""
    runs = [inputs.stretched(inputs.large(), repeats) for repeats in (1, 10)]
    for command in (["--json"], ["--archive"], ["critical-path"], ["what-if"]):
        once, tenfold = cases = [
            Case(f"{command[0]}, {run.name[-4:].strip('-')}", [*PROFVIEW, *command, *logs_in(run)])
            for run in runs
        ]
        report(cases)
        print(
            f"  grows {tenfold.median / once.median:.1f} times in time, "
            f"{tenfold.peak_bytes / once.peak_bytes:.1f} in memory"
        )


def nodes() -> None:
    """Time and memory at ten times the nodes."""
    runs = [inputs.large(), inputs.stretched(inputs.large(), copies=10)]
    for flags in (["--json"], []):
        few, many = cases = [
            Case(
                f"{len(logs_in(run))} nodes, {flags or 'page'}", [*PROFVIEW, *flags, *logs_in(run)]
            )
            for run in runs
        ]
        report(cases)
        print(
            f"  grows {many.median / few.median:.1f} times in time, "
            f"{many.peak_bytes / few.peak_bytes:.1f} in memory"
        )


def leak() -> None:
    """One line that leaks 50,000 instances, and then four times as many."""
    for runtime in ("legion", "legate"):
        few, many = cases = [
            Case(
                f"{runtime}, {steps:,} leaked instances",
                [*PROFVIEW, "--json", inputs.leaking(runtime, steps)],
            )
            for steps in (50_000, 200_000)
        ]
        report(cases)
        print(f"  grows {many.median / few.median:.1f} times in time; 4 is linear")


def wide() -> None:
    """4,096 nodes, each of which copies to about 250 others, with 256 open files."""
    run = inputs.stretched(
        inputs.SAMPLES / "legion2603-ring-4n", repeats=10, copies=1024, scatter=True
    )
    report(
        [
            Case(f"4,096 nodes, {flags or 'page'}", limited("-n 256", run, *flags.split()))
            for flags in ("--json", "", "--archive")
        ],
        1,
    )


def capped() -> None:
    """5 GB of plain logs, with 2 GB of address space."""
    run = inputs.stretched(inputs.large(), repeats=11, copies=4, plain=True)
    print(f"{sum(path.stat().st_size for path in logs_in(run)) / 1e9:.1f} GB of plain logs")
    with tempfile.TemporaryDirectory(dir=inputs.HOME) as folder:
        stored = Path(folder, "stored")
        commands: list[list[str | Path]] = [
            ["export", run, "-o", stored],
            ["--json", stored],
            ["memory", stored],
            ["--archive", stored],
        ]
        report(
            [
                Case(f"{command[0]} under the cap", limited(f"-v {CAP_KIB}", *command))
                for command in commands
            ],
            1,
        )


def rates() -> None:
    """What one Dask worker gets through, and what the driver needs, on 40 nodes.

    They are those of the large run, and then those of a leak at two lengths.
    """
    from distributed import Client

    leaks = (inputs.leaking("legion", steps) for steps in (50_000, 150_000))
    runs = [inputs.stretched(inputs.large(), copies=10)]
    runs += [inputs.stretched(leak, copies=40) for leak in leaks]
    settings = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with tempfile.TemporaryDirectory(dir=inputs.HOME) as folder, Client(**settings) as client:  # type: ignore[no-untyped-call]
        driver, address = ROOT / "benches" / "driver.py", client.scheduler.address
        for number, run in enumerate(runs):
            print(run.name, flush=True)
            shared = Path(folder, str(number))
            subprocess.run([sys.executable, driver, address, shared, run], check=True)


def rmm() -> None:
    """Ten million rows of RMM's."""
    report(
        [
            Case(
                f"{inputs.RMM_ROWS:,} RMM rows, {flags or 'page'}",
                [*PROFVIEW, inputs.rmm(), *flags.split()],
            )
            for flags in ("--json", "")
        ]
    )


def errors() -> None:
    """A job's output with many reports in it."""
    path = inputs.job_output()
    name = f"{path.stat().st_size / 1e6:.0f} MB of a job's output, --json"
    report([Case(name, [*PROFVIEW, path, "--json"])])


if __name__ == "__main__":
    measures = {
        measure.__name__: measure
        for measure in (growth, nodes, leak, wide, capped, rates, rmm, errors)
    }
    for name in sys.argv[1:] or measures:
        measures[name]()
