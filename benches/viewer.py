"""Prints how soon a run's site shows its timeline in Chromium, and how long a redraw takes."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import inputs
from measure import PROFVIEW
from playwright.sync_api import Browser, Page, sync_playwright

# The viewer marks its first whole frame, and measures every frame.
FIRST = "performance.getEntriesByName('timeline')[0]?.startTime"
WATCH = """() => {
    window.redraws = [];
    const note = (found) => redraws.push(...found.getEntries().map((one) => one.duration));
    new PerformanceObserver(note).observe({ type: "measure" });
}"""
DRAWN = """async () => {
    do await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    while (document.getElementById("timeline").ariaBusy === "true");
}"""
# Zooms in 4,096-fold, pans, scrolls and zooms out again.
TOUR = ["+"] * 12 + ["ArrowRight"] * 12 + ["ArrowDown"] * 12 + ["-"] * 12 + ["ArrowDown"] * 12


def visits(browser: Browser, address: str, count: int) -> Iterator[Page]:
    """The page with its timeline up, each time with nothing cached."""
    for _ in range(count):
        with browser.new_context(viewport={"width": 1600, "height": 1000}) as context:
            page = context.new_page()
            page.goto(address)
            page.wait_for_function(FIRST, polling=100)
            yield page


def redraws(page: Page) -> list[float]:
    """The milliseconds of each frame of a tour."""
    page.wait_for_timeout(2000)
    page.evaluate(WATCH)
    for key in TOUR:
        page.keyboard.press(key)
        page.evaluate(DRAWN)
    return sorted(page.evaluate("redraws"))


def measure(browser: Browser, logs: Path, repeats: int) -> None:
    """Make one run's site, and time it from `file://`."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*PROFVIEW, str(logs), "--archive", "-o", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        sizes = [path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()]
        address = Path(folder, "timeline.html").as_uri()
        firsts = [page.evaluate(FIRST) / 1000 for page in visits(browser, address, repeats)]
        (frames,) = map(redraws, visits(browser, address, 1))
    print(f"{logs.name}: {sum(sizes) / 1e6:.1f} MB in {len(sizes):,} files")
    print(f"first timeline  median {statistics.median(firsts):.2f} s, slowest {max(firsts):.2f} s")
    print(
        f"{len(frames):4} redraws    median {statistics.median(frames):.1f} ms, "
        f"95% within {frames[len(frames) * 95 // 100]:.1f} ms, slowest {frames[-1]:.1f} ms"
    )


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "runs", nargs="*", default=["large"], help=f"folders, or any of: {', '.join(inputs.NAMED)}"
    )
    parser.add_argument("--repeats", type=int, default=7, help="visits to take the median of")
    options = parser.parse_args()
    program = shutil.which("chromium") or sys.exit("chromium was not found on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        for run in options.runs:
            logs = inputs.NAMED[run]() if run in inputs.NAMED else Path(run)
            measure(browser, logs, options.repeats)


if __name__ == "__main__":
    main()
