"""Runs the job as a child, with helpers beside it, and waits for its end.

Between the job's start and its end this process writes nothing and has no threads, so neither the
disk nor a failed helper can keep it from passing a signal on or from ending as the job did.
"""

import math
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from profview.record import helpers, job_control, observer, signals, streams, variables
from profview.record.duration import Duration
from profview.record.folder import Recording
from profview.record.heap import preload
from profview.record.helpers import Helper
from profview.record.hook._profview_hook import losses, settings
from profview.record.launch import Launch
from profview.record.legion_programs import LegionPrograms
from profview.record.limits import JobExit, Limits
from profview.record.relay import PASSED_ON, SAVED, answer
from profview.record.threads.helper import tell_stopping, watch

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# However short `--grace` is, the helpers get this long to save the last evidence.
_MIN_SAVE_SECONDS, _SECONDS_AFTER_STOP = 10, 1
# The signal that ended the job may come again within this time, by way of a launcher.
_REPEAT_SECONDS = 0.2
_LAST_LOOK_SECONDS = 3


class Job:
    """The running job. The constructor starts it, or raises. All signals must be blocked."""

    def __init__(
        self, launch: Launch, recording: Recording, limits: Limits, *, with_heap: bool = False
    ) -> None:
        self._limits, scripts = limits, [*variables.scripts_of(launch)]
        programs = LegionPrograms.of(launch, scripts)
        added = variables.added(launch, recording, limits.grace, programs)
        user_settings = settings.user_settings(launch.environment, launch.command)
        self._streams = streams.start(recording, copies_terminal=programs.may_replace_terminal)
        self._observer: Helper | None = None
        self._watcher: Helper | None = None
        self._heap: Helper | None = None
        self._code: int | None = None
        self._stops: set[int] = set()
        self._duration: Duration | None = None
        # Streams whose helper has died, and could not yet be replaced.
        self._streams_without_helper: list[streams.Stream] = []
        try:
            with losses.warn_on_error("the memory samples and the program's files"):
                self._observer = helpers.start(partial(observer.observe, recording, user_settings))
            if sys.platform == "linux":
                with losses.warn_on_error("the threads' stacks"):
                    self._watcher = helpers.start(partial(watch, recording, limits.grace))
            if with_heap:
                environment = {**launch.environment, **added}
                self._heap, preloading = preload.start(recording, environment, "\n".join(scripts))
                added |= preloading
            job_ends = {
                number: stream.job_end
                for stream in self._streams
                for number in stream.numbers
                if stream.job_end is not None
            }
            reader = self._watcher and self._watcher.pid
            prepare = partial(self._start_forwarder, launch.command)
            self._pid = launch.start(added, job_ends, reader, prepare)
        except BaseException:
            for helper in filter(None, [*self._helpers(), self._watcher]):
                os.kill(helper.pid, signal.SIGKILL)
                os.waitpid(helper.pid, 0)
            raise

    def _start_forwarder(self, command: Sequence[str], pid: int) -> None:
        """The job waits for this, since its first act may be to signal its process group."""
        self._forwarder = signals.Forwarder(pid)
        with suppress(Exception):
            self._forwarder.start_witness(command)

    def wait(self) -> JobExit:
        """Pass signals on until the job has ended."""
        forwarder = self._forwarder
        seconds, grace, _ = self._limits
        duration = Duration(self._pid, seconds, grace) if seconds else None
        # Whatever fails from here on, as for a lack of memory, the job must not notice.
        with suppress(Exception):
            for stream in self._streams:
                stream.close_job_end()
        with suppress(Exception):
            _close_job_descriptors(
                {2, *(stream.numbers[0] for stream in self._streams if stream.has_substitute)}
            )
        while self._code is None or (duration and duration.is_up):
            try:
                if not self._poll(forwarder, duration):
                    break
            except Exception:
                time.sleep(0.1)
                with suppress(Exception):
                    self._reap(None)
        forwarder.close()
        self._reap(None)
        # A scheduler may have signalled the job just before it signalled us.
        late = iter(lambda: signals.receive(0), None)
        self._stops |= {each.number for each in late if each.sender != self._pid} & {*_STOPS}
        code = -signal.SIGKILL if self._code is None else self._code
        self._duration, is_time_up = duration, bool(duration and duration.is_up)
        # The `legate` launcher exits with the negative number of its program's signal.
        has_obeyed = any(code in (-stop, 128 + stop, 256 - stop) for stop in self._stops)
        has_obeyed |= signal.SIGTERM in self._stops and 0 <= code < 128
        # A scheduler kills a job that has not obeyed in time.
        was_stopped = has_obeyed or (signal.SIGTERM in self._stops and code == -signal.SIGKILL)
        stop = max(self._stops) if was_stopped else None
        return JobExit(code, is_time_up or was_stopped, is_time_up, stop)

    def _poll(self, forwarder: signals.Forwarder, duration: Duration | None) -> bool:
        """Wait briefly for a signal, and do what is due. False once `--duration` ended the job."""
        waits = [0.25, forwarder.forward() if self._code is None else None]
        waits.append(duration.seconds_left() if duration else None)
        received = signals.receive(min(wait for wait in waits if wait is not None))
        is_stopping = False
        if received and not received.is_for_us:
            is_from_outside = forwarder.take(received)
            if is_from_outside and received.number in {*_STOPS} - self._stops:
                self._stops.add(received.number)
                if self._observer and received.number == signal.SIGTERM:
                    self._observer.tell_terminated()
            is_stopping = is_from_outside and _is_stop(received.number)
        is_stopping |= bool(duration and not duration.is_up and duration.seconds_left() <= 0)
        if is_stopping and self._watcher:
            tell_stopping(self._watcher)
        self._reap(forwarder)
        job_control.give_terminal_to_job(self._pid)
        if duration and (self._code is None or duration.is_up):
            return duration.advance(has_root_ended=self._code is not None)
        return True

    def _reap(self, forwarder: signals.Forwarder | None) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, status = ended
                if os.WIFSTOPPED(status):
                    if forwarder and pid == self._pid:
                        forwarder.job_stopped(os.WSTOPSIG(status))
                elif pid == self._pid:
                    self._code = os.waitstatus_to_exitcode(status)
                else:
                    self._helper_exited(pid, status)
        for stream in self._streams_without_helper[:]:
            with suppress(OSError):
                stream.replace_helper()
                self._streams_without_helper.remove(stream)

    def _helper_exited(self, pid: int, status: int) -> None:
        for stream in self._streams:
            if stream.helper and stream.helper.pid == pid:
                if status and stream.has_substitute:
                    self._streams_without_helper.append(stream)
                else:
                    stream.close_source()
                    if stream.numbers[0] == 1:
                        _close_job_descriptors({2})

    def finish(self, write_report: Callable[[Callable[[], None]], None]) -> bool:
        """Wait for the job's last output and logs, and then call `write_report` in a helper.

        `write_report` must call its argument as soon as its first write to the disk is done, which
        shows that the disk does not hang. False if the disk took too long, or a signal ended the
        wait.
        """
        seconds, waiter = max(self._limits.grace, _MIN_SAVE_SECONDS), _HelperWaiter()
        for stream in self._streams:
            stream.close_source()
        for helper in filter(None, [*self._helpers(), self._watcher]):
            helper.tell_ended()
        # The reader of the output may be slow, and the job would have waited for it too.
        if not waiter.wait(self._helpers(), PASSED_ON):
            return False
        if self._duration:
            self._duration.explain()
        if not waiter.wait(self._helpers(), SAVED, seconds):
            return False
        # Its file is at most one look old, so a look that is stuck costs nothing.
        if self._watcher and not waiter.wait([self._watcher], SAVED, _LAST_LOOK_SECONDS):
            with suppress(OSError):
                os.killpg(self._watcher.pid, signal.SIGKILL)
        try:
            last = helpers.fork(lambda channel: write_report(partial(answer, channel, SAVED)), [2])
        except OSError:
            return False
        if not (waiter.wait([last], SAVED, seconds) and waiter.wait([last], b"")):
            os.kill(last.pid, signal.SIGKILL)
            return False
        return not os.waitpid(last.pid, 0)[1]

    def _helpers(self) -> list[Helper]:
        copiers = (stream.helper for stream in self._streams)
        return [*filter(None, [*copiers, self._observer, self._heap])]


class _HelperWaiter:
    """Waits for helpers after the job's end. A signal to stop leaves them only a little longer."""

    def __init__(self) -> None:
        self._began, self._deadline = time.monotonic(), math.inf

    def wait(self, waiting: Iterable[Helper], word: bytes, seconds: float = math.inf) -> bool:
        """Wait until each has answered `word` or has died. False if the time is up first."""
        channels = {helper.channel.fileno(): helper.channel for helper in waiting}
        deadline = time.monotonic() + seconds
        while channels:
            if (now := time.monotonic()) > min(deadline, self._deadline):
                return False
            for ready in helpers.readable(channels, 0.05):
                with suppress(OSError):
                    if channels[ready].recv(1) not in (word, b""):
                        continue
                del channels[ready]
            received = signals.receive(0)
            if received and _is_stop(received.number) and now - self._began > _REPEAT_SECONDS:
                self._deadline = min(self._deadline, now + _SECONDS_AFTER_STOP)
        return True


def _is_stop(number: int) -> bool:
    return number in _STOPS and signal.getsignal(number) != signal.SIG_IGN


def _close_job_descriptors(needed: set[int]) -> None:
    """Close what only the job needs, so that the far end of a pipe sees the job close it."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {*map(int, os.listdir("/dev/fd"))} - needed:
        with suppress(OSError):
            if os.get_inheritable(descriptor):
                os.dup2(null, descriptor, inheritable=False)
    os.close(null)
