"""How many threads and how much memory this process may use."""

import os
import resource
from contextlib import suppress

from profview import _core
from profview.errors import UsageError
from profview.units import parse_size

# Each thread holds a file open, and login nodes pair hundreds of cores with few descriptors.
MAX_DEFAULT_THREADS = 64
MAX_THREADS = 1024
# The allocator reserves this much address space for each thread, which counts under `ulimit`.
_THREAD_BYTES = 128 << 20

_OWN_CGROUPS = "/proc/self/cgroup"
_CGROUP_ROOT = "/sys/fs/cgroup"


def threads(requested: int | None) -> int:
    """The number of threads to use: as asked, or one for each core that we may use."""
    if requested is None:
        room = (max(1, limit // _THREAD_BYTES) for limit in ulimits())
        return min(_core.cores(), MAX_DEFAULT_THREADS, *room)
    if not 1 <= requested <= MAX_THREADS:
        raise UsageError(f"the number of threads must be from 1 to {MAX_THREADS}")
    return requested


def available_bytes() -> int:
    """`PROFVIEW_MEMORY_LIMIT`, or else the tightest of the machine's, the job's and `ulimit`'s."""
    if chosen := os.environ.get("PROFVIEW_MEMORY_LIMIT"):
        return parse_size(chosen)
    limits = [2**62, _core.free_memory(), *_cgroup_limits(), *ulimits()]
    return min(limit for limit in limits if limit is not None)


def _cgroup_limits() -> list[int]:
    """The limits of our control group and its ancestors, which is how Slurm caps a job."""
    # Not sysinfo's: its `Process::cgroup_limits` needs Rust 1.95, and reports no limit at all
    # where the memory controller is enabled for an ancestor but not for our own group.
    limits = []
    for line in _lines(_OWN_CGROUPS):
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            parts = group.split("/")
            for depth in range(1, len(parts) + 1):
                values = _lines(os.path.join(_CGROUP_ROOT, controllers, *parts[:depth], name))
                limits += [int(value) for value in values if value.isdigit()]
    return limits


def _lines(path: str) -> list[str]:
    with suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
        return file.read().splitlines()
    return []


def ulimits() -> list[int]:
    """The bytes that we may fill under each `ulimit` on memory that is set."""
    soft = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    # A growing column briefly needs twice its size in address space.
    return [limit // 2 for limit in soft if limit != resource.RLIM_INFINITY]
