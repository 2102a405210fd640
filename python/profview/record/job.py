"""Runs the job, as its parent, until the last of its processes has ended."""

import math
import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from profview.record import hook, processes
from profview.record.evidence import Evidence
from profview.record.folder import Share
from profview.record.hook._profview_hook import FOLDER_VARIABLE, settings
from profview.record.hook._profview_hook.start import UNSET_VARIABLE
from profview.record.losses import at_the_cost_of, say
from profview.record.stopping import Stopping
from profview.record.streams import Stream

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Schedulers send these ahead of a time limit, and what follows is the job's own affair.
_NOTICES = (signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
# How long to wait for a signal that the front passed on to arrive here by itself too.
_ECHO_SECONDS = 0.05
# How long the job's other processes have to follow the first one unasked.
_LINGER_SECONDS = 1


class Job(NamedTuple):
    """What to run, and for how many seconds."""

    command: Sequence[str]
    duration: float | None
    grace: float


class Ending(NamedTuple):
    """How a job ended."""

    code: int
    """Negative for a signal."""
    is_time_up: bool = False
    """Whether `--duration` ended it."""


def heeded() -> list[signal.Signals]:
    """The signals to pass on. Those that `nohup` or a shell ignores, the job goes on ignoring."""
    return [each for each in (*_STOPS, *_NOTICES) if signal.getsignal(each) != signal.SIG_IGN]


def run(job: Job, share: Share, front: int) -> Ending:
    """Record `job`. The pipe `front` brings the signals that were sent to the command."""
    processes.adopt_orphans()
    with at_the_cost_of("signs of life"):
        share.mark_started()
    variables, elsewhere = _settings(job, share)
    streams = [Stream(1, share.file("stdout", ".txt")), Stream(2, share.file("stderr", ".txt"))]
    signals = _Signals(front)
    # Descriptors stay open, since some MPI libraries reach their launcher through one.
    child = subprocess.Popen(
        job.command,
        env=os.environ | variables,
        stdout=streams[0].inlet,
        stderr=streams[1].inlet,
        close_fds=False,
    )
    for stream in streams:
        stream.start()
    evidence = Evidence(share, elsewhere)
    evidence.start()
    stopping = Stopping(child.pid, job.grace, share.path)
    ending = _watch(job, child.pid, stopping, signals, streams)
    child.returncode = ending.code
    for stream in streams:
        # A slow reader is waited for, but not beyond a signal.
        while not stream.has_drained(0.2) and not {*_STOPS} & signals.wait(0).keys():
            pass
    evidence.finish()
    with at_the_cost_of("the job's exit code"):
        share.mark_ended(ending.code, stopped=stopping.was_signalled)
    return ending


def _settings(job: Job, share: Share) -> tuple[dict[str, str], list[str]]:
    """The variables to set for the job, and the logs that it writes outside the folder."""
    paths = [str(Path(hook.__file__).parent), os.environ.get("PYTHONPATH")]
    variables = {
        FOLDER_VARIABLE: str(share.path),
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
    }
    with at_the_cost_of(f"a profile, for {settings.LEGATE} or {settings.LEGION} cannot be read"):
        added, elsewhere = settings.for_any(os.environ, job.command, str(share.path))
        if settings.LEGATE not in os.environ:
            added[UNSET_VARIABLE] = added[settings.LEGATE]
        return variables | added, elsewhere
    return variables, []


class _Signals:
    """The signals that came to this process, and those that came to the front."""

    def __init__(self, front: int) -> None:
        self._own, inlet = os.pipe()
        os.set_blocking(inlet, False)
        signal.set_wakeup_fd(inlet, warn_on_full_buffer=False)
        self._front: int | None = front
        handled = [*heeded(), signal.SIGCHLD, signal.SIGWINCH]
        for number in handled:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)

    def wait(self, seconds: float) -> dict[int, bool]:
        """Each new signal, and whether it came both ways, as one to the process group does."""
        own, passed = self._read(seconds)
        if (own | passed) - {signal.SIGCHLD, signal.SIGWINCH}:
            time.sleep(_ECHO_SECONDS)
            more_own, more_passed = self._read(0)
            own, passed = own | more_own, passed | more_passed
        return {number: number in own and number in passed for number in own | passed}

    def _read(self, seconds: float) -> tuple[set[int], set[int]]:
        pipes = [self._own] if self._front is None else [self._own, self._front]
        ready = select.select(pipes, [], [], seconds)[0]
        own = {*os.read(self._own, 4096)} if self._own in ready else set()
        if self._front is None or self._front not in ready:
            return own, set()
        if not (passed := {*os.read(self._front, 4096)}):
            # Whoever killed the command meant to end the job.
            self._front, passed = None, {signal.SIGTERM}
        return own, passed


def _watch(
    job: Job, root: int, stopping: Stopping, signals: _Signals, streams: list[Stream]
) -> Ending:
    began, code, ended, is_time_up = time.monotonic(), None, 0.0, False
    while True:
        codes, any_left = processes.reap()
        now = time.monotonic()
        if code is None and root in codes:
            code, ended = codes[root], now
        if not any_left or not stopping.advance():
            return Ending(-signal.SIGKILL if code is None else code, is_time_up)
        if code is not None and (stopping.has_begun or now - ended > _LINGER_SECONDS):
            if not stopping.has_begun:
                say("the command has ended, so the processes that it left are asked to")
            stopping.sweep()
        elif code is None and now - began >= (job.duration or math.inf) and not stopping.has_begun:
            is_time_up = True
            say(f"{job.duration:g} s are recorded, so the job is asked to end")
            stopping.ask(signal.SIGTERM, has_reached_job=False)
        for number, has_reached_job in signals.wait(0.1).items():
            if number in _STOPS:
                stopping.ask(number, has_reached_job=has_reached_job)
            elif number in _NOTICES and code is None and not has_reached_job:
                with suppress(OSError):
                    os.kill(root, number)
            elif number == signal.SIGWINCH:
                for stream in streams:
                    stream.resize()
