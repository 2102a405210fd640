"""The job's processes, which are all that descend from this one."""

import ctypes
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
# Launchers that answer SIGTERM by killing their ranks, at once or a second later.
MPI_LAUNCHERS = frozenset(
    {"mpirun", "mpiexec", "orterun", "orted", "prterun", "prte", "prted", "srun"}
    | {"mpirun.openmpi", "mpiexec.openmpi", "mpirun.mpich", "mpiexec.hydra", "hydra_pmi_proxy"}
)


def adopt_orphans() -> None:
    """Become the parent of each descendant that loses its own, so that none gets out of sight."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def descendants() -> list[psutil.Process]:
    """Every process below this one, with those that have ended and are not yet waited for."""
    return psutil.Process().children(recursive=True)


def name(process: psutil.Process) -> str:
    """Its name, or "" if it is gone."""
    with suppress(psutil.Error):
        return process.name()
    return ""


def is_in_our_group(process: psutil.Process) -> bool:
    """Whether a signal to our process group reaches it."""
    with suppress(OSError):
        return os.getpgid(process.pid) == os.getpgrp()
    return False


def send(processes: Iterable[psutil.Process], number: int) -> None:
    """Send a signal to each that is still there."""
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def reap() -> tuple[dict[int, int], bool]:
    """The exit code of each child that has ended, and whether any child is left."""
    codes = {}
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return codes, False
    return codes, True


def have_ended(seconds: float) -> bool:
    """Whether every child is gone, after waiting at most `seconds`."""
    deadline = time.monotonic() + seconds
    while reap()[1]:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
