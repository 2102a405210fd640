"""Passes each signal on to the job, exactly once.

The job shares the recorder's process group, so that Ctrl-C, job control and the terminal work as
they always do. A signal that is sent to the group, or to every process of a batch job, therefore
reaches the job by itself. One that is sent to the recorder's pid does not, and must be passed on.
The two look the same when they arrive.

The witness tells them apart. It is an extra process in the same group, whose pid nobody knows. If
it got the signal too, so did the job. It also notices SIGSTOP, which the recorder cannot catch.

A signal from the job itself was meant either for its group or for its parent, and the second kind
goes on to the recorder's parent. A mistake there could end the user's batch script. So it goes on
only if the witness answers that the job has never sent that signal to the group.
"""

import os
import signal
import socket
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from profview.record import helpers, job_control

ALL = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
WITNESS_NAME = "signal-witness"
# A scheduler signals the processes of a job one by one, so the witness gets this long.
_DELAY_SECONDS = 0.05
# What the witness got is matched with what the recorder got within this time.
_MATCH_SECONDS = 0.5
# The system merges a signal with an equal one that is still pending, as this does.
_MERGE_SECONDS = 0.002
_FIRST_REAL_TIME = 32
# Asks the witness, and tells it that the recorder is about to stop because the job has.
_STOPPING = b"s"


class Received(NamedTuple):
    """A signal that came to this process."""

    number: int
    sender: int
    """A pid, or 0 for the kernel and where the system does not tell."""
    time: float
    is_for_us: bool = False
    """Whether it is the kernel's news of a child, or of a write of ours that failed."""


def receive(seconds: float) -> Received | None:
    """The next signal, all of which must be blocked, after waiting at most `seconds` for one."""
    if not hasattr(signal, "sigtimedwait"):  # macOS
        if not (pending := signal.sigpending()):
            time.sleep(min(seconds, 0.02))
            return None
        number = signal.sigwait(pending)
        return Received(number, 0, time.monotonic(), number in (signal.SIGCHLD, signal.SIGPIPE))
    if not (info := signal.sigtimedwait(ALL, max(seconds, 0))):
        return None
    is_sent = info.si_code <= 0
    is_for_us = info.si_pid == os.getpid() if is_sent else info.si_signo == signal.SIGCHLD
    return Received(info.si_signo, info.si_pid if is_sent else 0, time.monotonic(), is_for_us)


class Forwarder:
    """Forwards to the process `job` what is given to `take`."""

    def __init__(self, job: int) -> None:
        self._job = job
        self._waiting = deque[tuple[Received, bool]]()
        self._witnessed: list[tuple[int, float]] = []
        self._sent_to_group_by_job: set[int] = set()
        self._witness: helpers.Helper | None = None
        self._unanswered, self._answers = 0, b""

    def start_witness(self, command: Sequence[str]) -> None:
        """Without one, a signal to the process group may reach the job twice."""
        self._witness = helpers.fork(lambda channel: _witness(channel, self._job, command))
        self._witness.channel.settimeout(1)

    def take(self, received: Received) -> bool:
        """Note a signal, which `forward` passes on when it is due. True if it is from outside."""
        number, sender, now, _ = received
        if self._witness and sender == self._witness.pid:
            return False
        is_from_job = self._is_of_job(sender)
        last = self._waiting[-1][0] if self._waiting else None
        is_repeat = last and last[:2] == received[:2] and now - last.time < _MERGE_SECONDS
        if not is_repeat or number >= _FIRST_REAL_TIME:
            self._waiting.append((received, is_from_job))
            self._ask_witness()
        return not is_from_job

    def forward(self) -> float | None:
        """Pass on the signals that are due. Returns the seconds until the next is."""
        while self._waiting:
            received, is_from_job = self._waiting[0]
            if (wait := received.time + _DELAY_SECONDS - time.monotonic()) > 0:
                return wait
            self._waiting.popleft()
            with suppress(OSError):
                self._deliver(received, is_from_job)
        return None

    def _deliver(self, received: Received, is_from_job: bool) -> None:
        if received.sender == self._job:
            if self._ask_witness() and received.number not in self._sent_to_group_by_job:
                os.kill(os.getppid(), received.number)
        elif self._was_witnessed(received):
            if job_control.has_own_group(self._job) and not is_from_job:
                os.killpg(self._job, received.number)
        else:
            os.kill(self._job, received.number)

    def job_stopped(self, number: int) -> None:
        """Stop too, so that the shell takes over. The witness continues us with the job."""
        coming = {*signal.sigpending(), *(each[0].number for each in self._waiting)}
        if signal.SIGCONT in coming or (number == signal.SIGSTOP and not self._witness):
            return
        if number in (signal.SIGTTIN, signal.SIGTTOU) and job_control.give_terminal_to_job(
            self._job
        ):
            return
        self._waiting = deque(each for each in self._waiting if each[0].number != number)
        self._ask_witness(_STOPPING)
        job_control.stop_like_job(number)
        self._ask_witness()

    def close(self) -> None:
        """End the witness, now that the job has ended."""
        if self._witness:
            self._witness.channel.close()
        job_control.take_terminal_back(self._job)

    def _is_of_job(self, sender: int) -> bool:
        with suppress(psutil.Error):
            return sender == self._job or (
                sender > 0 and psutil.Process() in psutil.Process(sender).parents()
            )
        return False

    def _was_witnessed(self, received: Received) -> bool:
        self._ask_witness()
        if not self._witness:
            # Only the terminal's signals are known to have reached the group.
            return not received.sender and received.number in (signal.SIGINT, signal.SIGQUIT)
        self._witnessed = [
            each for each in self._witnessed if each[1] > received.time - _MATCH_SECONDS
        ]
        match = next((each for each in self._witnessed if each[0] == received.number), None)
        if match:
            self._witnessed.remove(match)
        return match is not None

    def _ask_witness(self, word: bytes = b"?") -> bool:
        """Note what the witness has got. False if it has not told all of that."""
        if not self._witness:
            return False
        try:
            self._witness.channel.sendall(word)
            self._unanswered += 1
            while self._unanswered:
                if not (more := self._witness.channel.recv(1 << 16)):
                    raise ConnectionError
                self._answers += more
                self._unanswered -= more.count(b"\n")
        except TimeoutError:
            return False  # Its answer comes with the next.
        except OSError:
            self._witness = None
            return False
        for number, sender, when in (each.split(b":") for each in self._answers.split()):
            if int(sender) == self._job:
                self._sent_to_group_by_job.add(int(number))
            else:
                self._witnessed.append((int(number), float(when)))
        self._answers = b""
        return True


def _witness(channel: socket.socket, job: int, command: Sequence[str]) -> None:
    # The same `pkill -f` finds it as finds the job, and `pkill profview` does not.
    helpers.name_process(WITNESS_NAME, command)
    stops, seen = job_control.StopMirror(os.getppid(), job), deque[Received](maxlen=100_000)
    while True:
        is_asked = helpers.readable([channel.fileno()], 0.1)
        seen += iter(lambda: receive(0), None)
        if not is_asked:
            stops.mirror()
        elif word := channel.recv(1):
            stops.follows_job = word == _STOPPING
            answer = " ".join(f"{each.number}:{each.sender}:{each.time}" for each in seen)
            seen.clear()
            with suppress(OSError):
                channel.sendall(f"{answer}\n".encode())
        else:
            return
