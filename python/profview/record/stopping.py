"""Ends a job: first by asking, and after the grace time by force."""

import os
import signal
import time
from pathlib import Path

import psutil

from profview.record import processes
from profview.record.losses import say

# Signals that come closer together than this are one, which took several ways.
_ECHO_SECONDS = 1
# How long to wait for a process that does not die, as in a hung driver or file system.
_KILL_SECONDS = 5


class Stopping:
    """How far the ending of the job with the first process `root` has come."""

    def __init__(self, root: int, grace: float, folder: Path) -> None:
        self._root, self._grace, self._folder = root, grace, folder
        self._asked: float | None = None
        self.was_signalled = False
        self._told: set[psutil.Process] = set()
        # The first process with its signal, which waits until these ranks of Legate have ended.
        self._owed: tuple[list[psutil.Process], int] | None = None
        self._ranks: list[psutil.Process] = []
        self._has_insisted = False
        self._killed: float | None = None

    @property
    def has_begun(self) -> bool:
        """Whether the job was asked to end."""
        return self._asked is not None

    def ask(self, number: int, *, has_reached_job: bool) -> None:
        """Pass on a signal that ends the job. A second Ctrl-C kills it."""
        if self._asked is not None:
            if number == signal.SIGINT and time.monotonic() - self._asked > _ECHO_SECONDS:
                self._kill("at the second Ctrl-C")
            return
        self._asked, self.was_signalled = time.monotonic(), True
        tree = processes.descendants()
        if not has_reached_job:
            self._owed = [process for process in tree if process.pid == self._root], number
        elif number == signal.SIGTERM:
            self._told.update(filter(processes.is_in_our_group, tree))
        if any(processes.name(process) in processes.MPI_LAUNCHERS for process in tree):
            # The launcher would kill its ranks before they have written their profiles.
            self._ranks = [process for process in tree if self._runs_legate(process)]
            self._tell(self._ranks, signal.SIGTERM if number == signal.SIGHUP else number)
        self.advance()

    def sweep(self) -> None:
        """Ask the processes that outlive the first one to end."""
        if self._asked is None:
            self._asked = time.monotonic()
        self._insist()

    def advance(self) -> bool:
        """Take the step that is due. False once there is none left to take."""
        # A launcher that is told, or that loses a rank, kills those that still write.
        awaits_ranks = any(rank.is_running() for rank in self._ranks)
        if self._owed and not awaits_ranks:
            self._tell(*self._owed)
            self._owed = None
        if self._asked is not None:
            waited = time.monotonic() - self._asked
            if self._killed is not None or waited >= self._grace:
                self._kill(f"{self._grace:g} s after it was asked to end")
            elif waited >= self._grace / 2 and not awaits_ranks:
                self._insist()
        return self._killed is None or time.monotonic() - self._killed < _KILL_SECONDS

    def _insist(self) -> None:
        """Reach the processes to which no parent has passed the signal."""
        if not self._has_insisted:
            self._has_insisted = True
            self._tell(processes.descendants(), signal.SIGTERM)

    def _tell(self, tree: list[psutil.Process], number: int) -> None:
        processes.send({*tree} - self._told, number)
        if number == signal.SIGTERM:
            self._told.update(tree)

    def _kill(self, when: str) -> None:
        if self._killed is None:
            self._killed = time.monotonic()
            say(f"warning: the job was killed {when}, so a profile of it is cut short")
        processes.send(processes.descendants(), signal.SIGKILL)

    def _runs_legate(self, process: psutil.Process) -> bool:
        return any(self._folder.glob(f"lines_*_{os.uname().nodename}_{process.pid}.csv"))
