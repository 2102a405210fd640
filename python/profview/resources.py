"""How many threads and how much memory this process may use."""

import os
from contextlib import suppress

from profview.errors import UsageError
from profview.units import parse_size

# Each thread holds a file open, and login nodes pair hundreds of cores with few descriptors.
MOST_DEFAULT_THREADS = 64
MOST_THREADS = 1024


def threads(requested: int | None) -> int:
    """The number of threads to use: as asked, or one for each core that we may run on."""
    if requested is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, MOST_DEFAULT_THREADS)
    if not 1 <= requested <= MOST_THREADS:
        raise UsageError(f"the number of threads must be from 1 to {MOST_THREADS}")
    return requested


def available_bytes() -> int:
    """`PROFVIEW_MEMORY_LIMIT`, or else the tightest of the machine's, the job's and `ulimit`'s."""
    if chosen := os.environ.get("PROFVIEW_MEMORY_LIMIT"):
        return parse_size(chosen)
    return min(2**62, *_machine(), *_control_groups(), *_ulimits())


def _lines(path: str) -> list[str]:
    with suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
        return file.read().splitlines()
    return []


def _machine() -> list[int]:
    for line in _lines("/proc/meminfo"):
        if line.startswith("MemAvailable:"):
            return [int(line.split()[1]) * 1024]
    with suppress(AttributeError, ValueError, OSError):
        return [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    return [2**62]


def _control_groups() -> list[int]:
    """The limits of our control group and its ancestors, which is how Slurm caps a job."""
    limits = []
    for line in _lines("/proc/self/cgroup"):
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            parts = group.split("/")
            for depth in range(1, len(parts) + 1):
                values = _lines(os.path.join("/sys/fs/cgroup", controllers, *parts[:depth], name))
                limits += [int(value) for value in values if value.isdigit()]
    return limits


def _ulimits() -> list[int]:
    lines = _lines("/proc/self/limits")
    soft = [line.split()[3] for line in lines if line.startswith(("Max address", "Max data"))]
    # A growing column briefly needs twice its size in address space.
    return [int(value) // 2 for value in soft if value.isdigit()]
