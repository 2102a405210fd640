"""Prints the size of a run's `profview.html`, and how soon Chromium shows its verdict."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import PROFVIEW
from playwright.sync_api import Browser, sync_playwright

# The verdict is there once the page has been painted and its script has drawn the strip.
SHOWN = """() => {
    const names = ["first-contentful-paint", "verdict"];
    const marks = names.map((name) => performance.getEntriesByName(name)[0]);
    return marks.every(Boolean) && Math.max(...marks.map((mark) => mark.startTime));
}"""


def seconds_to_verdict(browser: Browser, page_file: Path) -> float:
    """One visit from `file://`, with nothing cached."""
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.goto(page_file.as_uri())
        return float(page.wait_for_function(SHOWN).json_value()) / 1000


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="folders of logs")
    parser.add_argument("--repeats", type=int, default=7, help="visits to take the median of")
    options = parser.parse_args()
    program = shutil.which("chromium") or sys.exit("chromium was not found on the PATH")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=program)
        page_file = Path(folder, "profview.html")
        for run in options.runs:
            subprocess.run([*PROFVIEW, run, "-o", page_file], check=True, stdout=subprocess.DEVNULL)
            times = [seconds_to_verdict(browser, page_file) for _ in range(options.repeats)]
            print(
                f"{run}: {page_file.stat().st_size / 1e6:.1f} MB, verdict after "
                f"{statistics.median(times):.2f} s, slowest {max(times):.2f} s"
            )


if __name__ == "__main__":
    main()
