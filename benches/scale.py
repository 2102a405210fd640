"""Measures profview alone: `scale.py [growth|leak|wide|capped|rates|rmm|errors|site]...`."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import inputs
from measure import PROFVIEW, Case, logs_in, run_all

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
    for command in (["--json"], ["--archive"], ["critical-path"]):
        once, tenfold = cases = [
            Case(f"{command[0]}, {run.name[-4:].strip('-')}", [*PROFVIEW, *command, *logs_in(run)])
            for run in runs
        ]
        report(cases)
        print(
            f"  grows {tenfold.median / once.median:.1f} times in time, "
            f"{tenfold.peak_bytes / once.peak_bytes:.1f} in memory"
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
    """How fast one Dask worker converts, and how fast the result is then opened."""
    from distributed import Client

    run = inputs.NAMED["ten"]()
    settings = {
        "n_workers": 1,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with tempfile.TemporaryDirectory(dir=inputs.HOME) as folder, Client(**settings) as client:  # type: ignore[no-untyped-call]
        cluster = ["--scheduler", client.scheduler.address, "--shared-folder", folder]
        both, opening = (
            Case("one worker converts, then --json", [*PROFVIEW, run, "--json", *cluster]),
            Case("--json from that folder", [*PROFVIEW, folder, "--json"]),
        )
        report([both, opening], 1)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*"))
        print(f"  the folder has {size / 1e6:.0f} MB")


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


def site() -> None:
    """The large run's site in Chromium: its first view, and a zoom from the whole run inwards."""
    import shutil

    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        subprocess.run(
            [*PROFVIEW, inputs.large(), "--archive", "-o", folder], check=True, capture_output=True
        )
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1600, "height": 1000}
        )
        loaded = list[Path]()
        page.on("request", lambda request: loaded.append(Path(request.url.removeprefix("file://"))))
        page.goto(Path(folder, "index.html").as_uri())
        page.wait_for_selector(".js-plotly-plot")
        first = page.evaluate("performance.getEntriesByName('timeline')[0].startTime")
        size = sum(path.stat().st_size for path in loaded if path.name != "plotly.min.js")
        print(f"first timeline after {first:.0f} ms, with {size / 1e6:.2f} MB besides Plotly")
        page.wait_for_function("!document.querySelector('.figure:not(.js-plotly-plot)')")
        page.mouse.move(900, 600)
        frames = []
        for _ in range(60):
            page.mouse.wheel(0, -60)
            page.wait_for_timeout(100)
            frames.append(page.evaluate("performance.getEntriesByName('frame')[0].duration"))
        print(
            f"a redraw takes {statistics.median(frames):.1f} ms; "
            f"the slowest of {len(frames)} took {max(frames):.1f}"
        )


if __name__ == "__main__":
    measures = {
        measure.__name__: measure
        for measure in (growth, leak, wide, capped, rates, rmm, errors, site)
    }
    for name in sys.argv[1:] or measures:
        measures[name]()
