"""The job's processes: all that descend from the recorder, except its own helpers."""

from collections.abc import Iterable
from contextlib import suppress

import psutil

from profview.record.hook._profview_hook import HELPER_NAME
from profview.record.signals import WITNESS_NAME

# The helpers that look at threads and at the heap. What they run is not the job's either.
THREADS_NAME = "profview-stacks"
# Launchers that answer SIGTERM by killing their ranks, at once or a second later.
MPI_LAUNCHERS = frozenset(
    {"mpirun", "mpiexec", "orterun", "orted", "prterun", "prte", "prted", "srun"}
    | {"mpirun.openmpi", "mpiexec.openmpi", "mpirun.mpich", "mpiexec.hydra", "hydra_pmi_proxy"}
)


class Tree:
    """What descends from the process `recorder`, as of the last `update`.

    A host has thousands of processes, and this is asked ten times a second. So it looks only once
    at the parents of each: a process that is not ours never becomes so.
    """

    def __init__(self, recorder: int) -> None:
        self._recorder = recorder
        self._known: dict[int, psutil.Process | None] = {}
        self.job: list[psutil.Process] = []
        # Each collector, with the pid of the Legate process that it serves.
        self.collectors: dict[psutil.Process, int] = {}

    def update(self) -> "Tree":
        """Look again."""
        pids = psutil.pids()
        for pid in pids:
            self._learn(pid)
        self._known = {pid: self._known[pid] for pid in pids if pid in self._known}
        self.job, self.collectors = [], {}
        for process in [*filter(None, self._known.values())]:
            with suppress(psutil.Error):
                self._add(process)
        return self

    def _learn(self, pid: int) -> None:
        """Find out whether `pid` is ours, unless that is known."""
        unknown: list[psutil.Process] = []
        try:
            while pid and pid != self._recorder and pid not in self._known:
                unknown.append(psutil.Process(pid))
                pid = unknown[-1].ppid()
        except psutil.NoSuchProcess:
            return
        except psutil.AccessDenied:
            pid = 0
        parent = self._known.get(pid)
        is_ours = pid == self._recorder or bool(parent)
        for process in reversed(unknown):
            is_ours = is_ours and not (parent and name(parent) == THREADS_NAME)
            self._known[process.pid] = process if is_ours else None
            parent = process

    def _add(self, process: psutil.Process) -> None:
        if not process.is_running():  # Another process has its pid by now.
            del self._known[process.pid]
            return
        # A process counts as a zombie from the end of its first thread on.
        if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
            return
        if process.name() not in (HELPER_NAME, WITNESS_NAME, THREADS_NAME):
            self.job.append(process)
        elif "_profview_hook.collector" in "".join((words := process.cmdline())[-3:-2]):
            self.collectors[process] = int(words[-1])


def name(process: psutil.Process) -> str:
    """Its name, or "" if it is gone."""
    with suppress(psutil.Error):
        return process.name()
    return ""


def send(processes: Iterable[psutil.Process], number: int) -> None:
    """Send a signal to each that is still there."""
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
