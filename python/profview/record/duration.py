"""Ends a job when `--duration` asks for that: first with SIGTERM, after the grace time by force."""

import os
import signal
import time

import psutil

from profview.record import processes
from profview.record.messages import say

# The hook lets a Legate process die when its own grace time is over, and that is to come first.
_MARGIN_SECONDS = 0.5
# A launcher ends by itself when its ranks have, and Open MPI's crashes if it gets SIGTERM then.
_LAUNCHER_SECONDS = 5
# How long to wait for a process that does not die, as in a hung driver or file system.
_KILL_SECONDS = 5


class Duration:
    """The time limit of the job whose first process is `root`."""

    def __init__(self, root: int, seconds: float, grace: float) -> None:
        self._root, self._seconds, self._grace = root, seconds, grace
        self._end = time.monotonic() + seconds
        self._terminated: set[psutil.Process] = set()
        self._ranks: list[psutil.Process] = []
        self._quiet_until = 0.0
        self._tree = processes.Tree(os.getpid())
        self.is_up = self._has_killed = False

    def seconds_left(self) -> float:
        """Until `advance` is next due."""
        return 0.1 if self.is_up else self._end - time.monotonic()

    def advance(self, *, has_root_ended: bool = False) -> bool:
        """Send the signals that are due. False once the time is up and the whole job has ended."""
        if (late := time.monotonic() - self._end) < 0:
            return True
        tree = self._tree.update()
        if not self.is_up:
            self.is_up = True
            if any(processes.name(process) in processes.MPI_LAUNCHERS for process in tree.job):
                # The launcher would kill its ranks before they have written their profiles.
                self._ranks = [each for each in tree.job if each.pid in tree.collectors.values()]
                self._terminate(self._ranks)
        if late > self._grace + _MARGIN_SECONDS:
            self._has_killed |= bool(tree.job)
            processes.send(tree.job, signal.SIGKILL)
        elif any(rank in tree.job for rank in self._ranks):
            self._quiet_until = late + _LAUNCHER_SECONDS
        elif late >= self._quiet_until:
            root = [process for process in tree.job if process.pid == self._root]
            # A script need not pass the signal on to its programs.
            self._terminate(root if root and late < self._grace / 2 else tree.job)
        return (bool(tree.job) or not has_root_ended) and late < self._grace + _KILL_SECONDS

    def explain(self) -> None:
        """Say what was done, once the job's own output is over."""
        if self.is_up:
            say(f"the duration of {self._seconds:g} s is over, so the job was asked to end")
        if self._has_killed:
            say(f"warning: the job was killed {self._grace:g} s after it was asked to end")

    def _terminate(self, chosen: list[psutil.Process]) -> None:
        processes.send({*chosen} - self._terminated, signal.SIGTERM)
        self._terminated.update(chosen)
