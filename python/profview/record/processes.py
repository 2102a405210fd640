"""The job's processes: all that descend from the recorder, except its own helpers."""

from collections.abc import Iterable
from contextlib import suppress

import psutil

from profview.record.hook._profview_hook import HELPER_NAME
from profview.record.signals import WITNESS_NAME

# Launchers that answer SIGTERM by killing their ranks, at once or a second later.
MPI_LAUNCHERS = frozenset(
    {"mpirun", "mpiexec", "orterun", "orted", "prterun", "prte", "prted", "srun"}
    | {"mpirun.openmpi", "mpiexec.openmpi", "mpirun.mpich", "mpiexec.hydra", "hydra_pmi_proxy"}
)


class Tree:
    """What descends from the process `recorder`, at one moment."""

    def __init__(self, recorder: int) -> None:
        self.job: list[psutil.Process] = []
        # Each collector, with the pid of the Legate process that it serves.
        self.collectors: dict[psutil.Process, int] = {}
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(recorder).children(recursive=True):
                with suppress(psutil.Error):
                    self._add(process)

    def _add(self, process: psutil.Process) -> None:
        if process.status() == psutil.STATUS_ZOMBIE:
            return
        if process.name() not in (HELPER_NAME, WITNESS_NAME):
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
