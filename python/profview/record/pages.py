"""What a process's memory is made of, which tells a leak from what only looks like one.

Only Linux tells this. Elsewhere, every size here is None.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

HEADER = (
    *("code_bytes", "virtual_bytes", "data_bytes", "file_bytes", "shared_bytes"),
    *("proportional_bytes", "threads"),
)
# Walking the processes' page tables takes at most this share of one core.
_CPU_SHARE = 0.01
# A process is not walked if less than this share of its pages can be shared.
_MIN_SHARED = 0.1
# The kernel's flag for a process that has been forked and has started no program of its own.
_FORKED_WITHOUT_EXEC = 0x40


class Pages(NamedTuple):
    """Sizes from `/proc/PID/status`, in bytes, and the number of threads."""

    resident: int | None
    code: int | None
    virtual: int | None
    data: int | None
    file: int | None
    shared: int | None
    threads: int | None


def read(pid: int) -> Pages:
    """The sizes of a process, all of one moment."""
    sizes = _sizes(f"/proc/{pid}/status")
    names = ("VmRSS", "VmLib", "VmSize", "VmData", "RssFile", "RssShmem", "Threads")
    return Pages(*map(sizes.get, names))


class ProportionalSizes:
    """Each process's resident size with a page that N processes share counted as 1/N, or PSS.

    To tell that, the kernel walks the page tables, which takes about 10 ms for each GiB and can
    hold up the process's own `mmap`. So it is asked seldom, and only where sharing matters.
    """

    def __init__(self, *, has_other_ranks: bool) -> None:
        self._has_other_ranks, self._due = has_other_ranks, 0.0

    def read(self, job: Mapping[int, Pages]) -> dict[int, int | None]:
        """The sizes by pid. There are none until a measurement is due."""
        if time.monotonic() < self._due:
            return {}
        cpu, sizes = time.thread_time(), dict[int, int | None]()
        is_alone = len(job) == 1 and not self._has_other_ranks
        has_forks = any(map(_is_fork, job))
        for pid, pages in job.items():
            shareable = (pages.file or 0) + (pages.shared or 0)
            may_share = has_forks or shareable >= _MIN_SHARED * (pages.resident or 0)
            is_walked = may_share and not is_alone
            sizes[pid] = _proportional(pid) if is_walked else pages.resident
        self._due = time.monotonic() + (time.thread_time() - cpu) / _CPU_SHARE
        return sizes


def _proportional(pid: int) -> int | None:
    return _sizes(f"/proc/{pid}/smaps_rollup").get("Pss")


def _sizes(path: str) -> dict[str, int]:
    with suppress(OSError):
        lines = re.findall(r"^(\w+):\s*(\d+)( kB)?$", Path(path).read_text("latin-1"), re.MULTILINE)
        return {name: int(size) * (1024 if unit else 1) for name, size, unit in lines}
    return {}


def _is_fork(pid: int) -> bool:
    with suppress(OSError, IndexError):
        flags = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC)
    return False
