"""Makes Ctrl-Z, `fg` and `bg` work on the job, though the shell knows only the recorder's pid."""

import os
import signal
from contextlib import suppress

import psutil


def stop_like_job(number: int) -> None:
    """Stop with the signal that has stopped the job, until we are continued."""
    if number == signal.SIGSTOP:
        os.kill(os.getpid(), number)
        return
    handler = signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])
    signal.signal(number, handler)


def has_own_group(job: int) -> bool:
    """Whether the job has left our process group, which it would lead if it were not recorded.

    `timeout`, for example, makes itself a group leader. Unrecorded, it is one already, so it must
    go on getting the signals and the terminal of the group that it has left.
    """
    with suppress(OSError):
        return os.getpgid(job) == job and os.getpgrp() == os.getpid()
    return False


def give_terminal_to_job(job: int) -> bool:
    """Put the job's own group in the foreground, if it stopped because it needs the terminal."""
    with suppress(OSError, psutil.Error):
        if has_own_group(job) and _foreground() == os.getpgrp():
            members = [job, *(child.pid for child in psutil.Process(job).children(recursive=True))]
            if any(map(_is_stopped, members)):
                _foreground(job)
                os.killpg(job, signal.SIGCONT)
                return True
    return False


def take_terminal_back(job: int) -> None:
    """Undo `give_terminal_to_job`."""
    with suppress(OSError):
        if _foreground() == job:
            _foreground(os.getpgrp())


def _foreground(new_group: int | None = None) -> int:
    with open("/dev/tty", "rb", buffering=0) as terminal:
        if new_group:
            os.tcsetpgrp(terminal.fileno(), new_group)
        return os.tcgetpgrp(terminal.fileno())


class StopMirror:
    """Stops the job when the recorder gets SIGSTOP. That cannot be caught, so a helper polls."""

    def __init__(self, recorder: int, job: int) -> None:
        self._recorder, self._job, self._were_stopped = recorder, job, False
        # Whether the recorder stops because the job has, and not the other way round.
        self.follows_job = False

    def mirror(self) -> None:
        """Stop the job after the recorder, and continue the recorder after the job."""
        with suppress(OSError):
            if not _is_stopped(self._recorder):
                self._were_stopped = False
            elif _is_stopped(self._job):
                self._were_stopped = True
            elif self._were_stopped or self.follows_job:
                os.kill(self._recorder, signal.SIGCONT)
            else:
                os.kill(self._job, signal.SIGSTOP)
                # If the recorder has been continued meanwhile, it may have told the job too early.
                if not _is_stopped(self._recorder):
                    os.kill(self._job, signal.SIGCONT)


def _is_stopped(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False
