"""Samples how long the job's threads ran and waited for a core, and how busy those cores were."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

HEADER = (
    *("first_ns", "last_ns", "host", "pid", "cores"),
    *("ran_ns", "waited_ns", "busy_ns", "stolen_ns"),
)
# Reading every thread's counters takes at most this share of one core.
_CPU_SHARE = 0.01
Row = tuple[object, ...]


class _Counts(NamedTuple):
    """Two times that only grow, in nanoseconds."""

    used: int
    """How long a thread has run, or a core has run anything."""
    lost: int
    """How long a thread has waited for a core, or a hypervisor has taken a core."""


def sample_interval(elapsed: float) -> float:
    """The seconds until the next sample."""
    return min(max(elapsed / 40, 0.18), 60)


class CoreSampler:
    """Gives a row for each process that has run since the last sample. Only Linux tells that."""

    def __init__(self, host: str) -> None:
        self._host, self._began = host.replace(",", "?"), time.monotonic()
        self._due, self._last_ns = self._began, 0
        self._cores: dict[int, _Counts] = {}
        self._threads: dict[int, dict[int, _Counts]] = {}

    def rows(self, pids: Iterable[int]) -> dict[int, Row]:
        """The row of each of `pids` that has one. There are none until a sample is due."""
        started, cpu = time.monotonic(), time.thread_time()
        if started < self._due or not (cores := _core_counts()):
            return {}
        now, rows = time.time_ns(), dict[int, Row]()
        before, self._threads = self._threads, {}
        for pid in pids:
            with suppress(OSError):
                threads, allowed = _thread_counts(pid)
                self._threads[pid] = threads
                ran, waited = _growth(threads, before.get(pid, threads), threads)
                if ran and allowed and now > self._last_ns:
                    where = (self._last_ns, now, self._host, pid, _ranges(allowed))
                    rows[pid] = (*where, ran, waited, *_growth(cores, self._cores, allowed))
        self._cores, self._last_ns = cores, now
        cost = time.thread_time() - cpu
        self._due = started + max(sample_interval(started - self._began), cost / _CPU_SHARE)
        return rows


def _growth(now: dict[int, _Counts], before: dict[int, _Counts], keys: Iterable[int]) -> _Counts:
    pairs = [(now[key], before.get(key, _Counts(0, 0))) for key in keys if key in now]
    used = sum(max(0, new.used - old.used) for new, old in pairs)
    return _Counts(used, sum(max(0, new.lost - old.lost) for new, old in pairs))


def _thread_counts(pid: int) -> tuple[dict[int, _Counts], set[int]]:
    """Each thread's counts, and the cores on which any of them may run."""
    counts, allowed = {}, set[int]()
    for name in os.listdir(f"/proc/{pid}/task"):
        with suppress(OSError, ValueError):
            ran, waited, _ = map(
                int, Path(f"/proc/{pid}/task/{name}/schedstat").read_bytes().split()
            )
            counts[int(name)] = _Counts(ran, waited)
            allowed |= os.sched_getaffinity(int(name))
    return counts, allowed


def _core_counts() -> dict[int, _Counts]:
    counts = {}
    with suppress(OSError, ValueError):
        tick_ns = 10**9 // os.sysconf("SC_CLK_TCK")
        for name, *ticks in map(bytes.split, Path("/proc/stat").read_bytes().splitlines()):
            if name.startswith(b"cpu") and name != b"cpu":
                user, nice, system, _, _, irq, soft_irq, stolen = map(int, ticks[:8])
                busy = user + nice + system + irq + soft_irq
                counts[int(name[3:])] = _Counts(busy * tick_ns, stolen * tick_ns)
    return counts


def _ranges(cores: set[int]) -> str:
    """Such as "0-3 8"."""
    runs = groupby(enumerate(sorted(cores)), lambda pair: pair[1] - pair[0])
    lists = ([core for _, core in run] for _, run in runs)
    return " ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in lists)
