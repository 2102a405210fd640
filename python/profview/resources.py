"""How many threads and how much memory this process may use."""

import os
import resource

from profview import _core
from profview.cgroup import CgroupMemory
from profview.errors import UsageError
from profview.units import parse_size

# Each thread holds a file open, and login nodes pair hundreds of cores with few descriptors.
MAX_DEFAULT_THREADS = 64
MAX_THREADS = 1024
# The allocator reserves this much address space for each thread, which counts under `ulimit`.
_THREAD_BYTES = 128 << 20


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
    limits = [2**62, _core.free_memory(), CgroupMemory.read().limit, *ulimits()]
    return min(limit for limit in limits if limit is not None)


def ulimits() -> list[int]:
    """The bytes that we may fill under each `ulimit` on memory that is set."""
    soft = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    # A growing column briefly needs twice its size in address space.
    return [limit // 2 for limit in soft if limit != resource.RLIM_INFINITY]
