"""What the kernel's control groups say of the job's memory: its limit, its peak and its kills.

A process that the kernel kills for its memory gets the same SIGKILL as from `kill -9`. Only the
count of such kills tells the two apart.
"""

import os
from contextlib import suppress
from typing import NamedTuple

_OWN_GROUPS, _ROOT = "/proc/self/cgroup", "/sys/fs/cgroup"
# The files with the limit, the peak and the count of kills, in versions 1 and 2.
_FILES = {
    "memory": ("memory.limit_in_bytes", "memory.max_usage_in_bytes", "memory.oom_control"),
    "": ("memory.max", "memory.peak", "memory.events"),
}
# Version 1 shows no limit as a number near the largest.
_NO_LIMIT = 1 << 60


class CgroupMemory(NamedTuple):
    """The memory of this process's control group. Each is None if the system does not tell."""

    limit: int | None = None
    """The tightest of its own limit and its ancestors', which is how Slurm caps a job."""
    peak: int | None = None
    """The most that the group with that limit has used."""
    kills: int | None = None
    """How many of its processes the kernel has killed for a lack of memory."""

    @classmethod
    def read(cls) -> "CgroupMemory":
        """The figures now."""
        # Not sysinfo's: its `Process::cgroup_limits` needs Rust 1.95, and reports no limit at all
        # where the memory controller is enabled for an ancestor but not for our own group.
        limits: list[tuple[int, int | None]] = []
        kills = None
        for line in _lines(_OWN_GROUPS):
            _, controllers, group = line.split(":", 2)
            if controllers not in _FILES:
                continue
            parts = group.split("/")
            for depth in range(len(parts), 0, -1):
                folder = os.path.join(_ROOT, controllers, *parts[:depth])
                limit, peak, events = (os.path.join(folder, name) for name in _FILES[controllers])
                if (most := _number(limit)) is not None and most < _NO_LIMIT:
                    limits.append((most, _number(peak)))
                kills = _number(events, "oom_kill ") if kills is None else kills
        tightest = min(limits, key=lambda pair: pair[0], default=(None, None))
        return cls(tightest[0], tightest[1], kills)

    def since(self, earlier: "CgroupMemory") -> "CgroupMemory":
        """These figures, with only the kills that came after `earlier`."""
        if self.kills is None or earlier.kills is None:
            return self._replace(kills=None)
        return self._replace(kills=max(0, self.kills - earlier.kills))


def _number(path: str, label: str = "") -> int | None:
    values = (line.removeprefix(label) for line in _lines(path) if line.startswith(label))
    return next((int(value) for value in values if value.isdigit()), None)


def _lines(path: str) -> list[str]:
    with suppress(OSError), open(path, encoding="ascii", errors="replace") as file:
        return file.read().splitlines()
    return []
