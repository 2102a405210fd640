"""Records the sample programs again and again on a loaded machine, and counts those that fail.

A recording passes if the job exits with 0, prints what it prints unrecorded, and leaves a whole
profile with no warning.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from measure import PROFVIEW

PROGRAMS = Path(__file__).parents[1] / "sample_logs" / "programs"
JOBS = (("leak.py", "40"), ("mended.py", "40"), ("heat.py", "200", "20"), ("mixed.py",))
SETTINGS = {"LEGATE_AUTO_CONFIG": "0", "LEGATE_CONFIG": "--cpus 2 --gpus 0 --sysmem 512"}


def outcome(job: tuple[str, ...], *, is_recorded: bool) -> tuple[int, list[str], int]:
    """The exit code, the lines that are not Realm's, and the exit code of the strictest gate."""
    command = [os.environ["LEGATE_PYTHON"], str(PROGRAMS / job[0]), *job[1:]]
    with tempfile.TemporaryDirectory() as folder:

        def run(*words: str) -> subprocess.CompletedProcess[str]:
            variables = os.environ | SETTINGS
            return subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)

        done = run(*([*PROFVIEW, "record", "-o", "run", "--"] if is_recorded else []), *command)
        gate = ("run", "--json", "--strict", "--fail-on", "incomplete")
        code = run(*PROFVIEW, *gate).returncode if is_recorded else 0
    return done.returncode, [line for line in done.stdout.splitlines() if "}{" not in line], code


def main() -> None:
    """Run them, and exit with 1 if any fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="recordings to make")
    count = parser.parse_args().count
    if "LEGATE_PYTHON" not in os.environ:
        sys.exit("Set LEGATE_PYTHON to a Python with cuPyNumeric; see scripts/install-legate.")
    expected, failures = {job: outcome(job, is_recorded=False) for job in JOBS}, 0
    with ExitStack() as load:
        for _ in range(os.cpu_count() or 1):
            load.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for number in range(count):
            job = JOBS[number % len(JOBS)]
            if (found := outcome(job, is_recorded=True)) != expected[job]:
                failures += 1
                print(f"recording {number} of {job[0]}: {found}, not {expected[job]}", flush=True)
    print(f"{count - failures} of {count} recordings passed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
