"""What Dask's driver spends on a summary: `driver.py SCHEDULER SHARED_FOLDER LOGS`."""

import resource
import sys
import time
from pathlib import Path

import psutil
from distributed import Client

from profview.read.logs import open_run
from profview.reporters.summary import summary


def size(paths: list[Path]) -> float:
    """The megabytes under `paths`."""
    return sum(file.stat().st_size for path in paths for file in path.rglob("*")) / 1e6


def main() -> None:
    """Open the run as `--json` does, in a process that is already connected."""
    address, folder, logs = sys.argv[1:]
    with Client(address) as client:  # type: ignore[no-untyped-call]
        before = psutil.Process().memory_info().rss
        wall, cpu = time.perf_counter(), time.process_time()
        tables = open_run([logs], {"client": client, "shared_folder": folder}, "metrics")
        records = summary(tables)["counts"]["records"]
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        unit = 1 if sys.platform == "darwin" else 1024
        growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit - before
        working = size(list(Path(folder).glob(".profview-work-*")))
        print(f"  {records / 1e6:.1f} million records in {wall:.1f} s")
        print(f"  the driver took {cpu:.2f} s of CPU time, and grew by {growth / 1e6:.0f} MB")
        print(f"  {working:.0f} MB of working files")


if __name__ == "__main__":
    main()
