"""Times whole processes, and finds the programs to compare."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROFVIEW = [sys.executable, "-m", "profview"]


@dataclass
class Case:
    """A command, and what its runs cost."""

    name: str
    command: Sequence[str | Path]
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    written_bytes: int = 0
    written_files: int = 0
    failure: str | None = None

    @property
    def median(self) -> float:
        """The median wall time."""
        return statistics.median(self.seconds)

    def run(self) -> None:
        """Run the command once, in an empty folder."""
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
            start = time.perf_counter()
            child = subprocess.Popen(
                self.command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors
            )
            _, status, usage = os.wait4(child.pid, 0)
            self.seconds.append(time.perf_counter() - start)
            child.returncode = os.waitstatus_to_exitcode(status)
            unit = 1 if sys.platform == "darwin" else 1024
            self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * unit)
            sizes = [path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()]
            self.written_bytes, self.written_files = sum(sizes), len(sizes)
            if child.returncode:
                errors.seek(0)
                said = " ".join(errors.read(200).decode(errors="replace").split())
                self.failure = f"exit {child.returncode}: {said}"


def run_all(cases: Sequence[Case], repeats: int, patience: float) -> None:
    """Run the cases in turn, so that noise falls on all alike.

    A case that has used `patience` seconds is not repeated.
    """
    for _ in range(repeats):
        for case in cases:
            if not case.failure and sum(case.seconds) < patience:
                case.run()


def logs_in(folder: Path) -> list[Path]:
    """A run's log files, in order of node."""
    paths = (path.resolve() for path in folder.iterdir() if path.suffix in (".gz", ".prof"))
    return sorted(paths, key=lambda path: (len(path.name), path.name))


def peer() -> str | None:
    """Where `legion_prof` is installed."""
    found = shutil.which(os.environ.get("LEGION_PROF") or "legion_prof")
    return found and os.path.abspath(found)


def tool(name: str) -> Path:
    """One of the programs in `tools/`, built if need be."""
    target = ROOT / "target"
    build = ["cargo", "build", "--quiet", "--release", "--package", "bench-tools", "--bin", name]
    subprocess.run([*build, "--target-dir", str(target)], cwd=ROOT, check=True)
    return target / "release" / name
