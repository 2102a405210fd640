"""The process beside each Legate process, which takes its profile, its log and its samples.

The main thread empties the pipes and samples the stack, and never touches the recording's disk. A
second thread writes. If that one falls too far behind, the evidence is cut short, and the job
never waits. The process outlives a crash of the job, and so keeps its last message.
"""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from . import HELPER_NAME, losses
from .files import write_all
from .interpreter import find_layout
from .lines import LineSamples
from .messages import READY, SAVE, SHUTTING_DOWN, SIGNALLED, Setup
from .realm_log import RealmLog
from .stacks import StackReader
from .start_files import Backlog, StartFiles

__all__ = ["main"]

# The tests set a higher rate of samples.
_PERIOD_SECONDS = 1 / float(os.environ.get("PROFVIEW_SAMPLES_PER_SECOND", 200))
# A sample whose reading was interrupted for this long has no usable time.
_LATE_NS = 20_000_000
_WRITE_SECONDS = 0.25
# A read of this size means that the job writes fast, and would soon fill a small pipe.
_BURST_BYTES = 32 << 10


def main() -> None:
    """Detach from the job, and collect until it has ended."""
    setup = Setup(*json.loads(sys.stdin.buffer.read()))
    # A scheduler signals every process of a job, and the last records come after that.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with suppress(OSError):
        Path("/proc/self/comm").write_text(HELPER_NAME)
    if os.fork():
        os._exit(0)
    try:
        os.chdir("/")
        losses.store_in(Path(setup.recording))
        _Collector(setup).run()
    finally:
        shutil.rmtree(setup.scratch, ignore_errors=True)
        os._exit(0)


class _Collector:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._log = setup, RealmLog()
        self._profile, self._log_lines = Backlog(), Backlog()
        self._samples = LineSamples(Path(setup.recording), setup.directory, setup.began)
        self._files = StartFiles(setup, self._profile, self._log_lines, self._samples)
        self._profile_start: list[BinaryIO] | None = None
        self._reader: StackReader | None = None
        self._is_sampling, self._is_printing = False, True
        # During the job's shutdown, and until this time, it may be made to wait for the disk.
        self._may_block_until = 0.0
        self._wake, self._is_over, self._owes_answer = threading.Event(), False, False
        self._sources = select.poll()
        for descriptor in (setup.socket, setup.profile_pipe, setup.log_pipe, setup.error_pipe):
            if descriptor is not None:
                self._sources.register(descriptor, select.POLLIN)

    def run(self) -> None:
        threading.stack_size(1 << 20)
        writer = threading.Thread(target=self._write, daemon=True)
        writer.start()
        os.write(self._setup.socket, READY)
        self._reader = self._stack_reader()
        while self._poll():
            pass
        self._drain()
        self._take_profile_start()
        os.close(1)
        self._is_over = True
        self._wake.set()
        writer.join()

    def _stack_reader(self) -> StackReader | None:
        try:
            if self._setup.memory is None or self._setup.python != sys.version:
                raise LookupError("the job's memory cannot be read here")
            return StackReader(self._setup.memory, find_layout(), self._setup.code_type)
        except (OSError, LookupError, ValueError, RuntimeError) as error:
            self._files.without_samples = losses.cause_of(error)
        return None

    def _poll(self) -> bool:
        """Sample once, and take what the job has sent. False once it has ended.

        It sleeps instead of waiting for the pipes, so that the job's writes wake nobody.
        """
        began = time.monotonic()
        if self._reader and self._is_sampling:
            now, stack = time.time_ns(), self._reader.stack(self._setup.thread_state)
            if stack is not None and time.time_ns() - now < _LATE_NS:
                self._samples.add(now, stack)
        cost = time.monotonic() - began
        has_message = self._drain()
        if not has_message:
            # A deep stack is sampled less often, so that this takes at most 20% of a core.
            time.sleep(max(_PERIOD_SECONDS - cost, min(4 * cost, 4 * _PERIOD_SECONDS)))
            return _is_alive(self._setup.pid)
        try:
            messages = os.read(self._setup.socket, 4096).splitlines()
        except OSError:
            return False
        for message in messages:
            self._handle_message(message)
        return bool(messages)

    def _handle_message(self, message: bytes) -> None:
        if message in (SHUTTING_DOWN, SIGNALLED):
            self._is_sampling, self._is_printing = False, message == SHUTTING_DOWN
            self._may_block_until = time.monotonic() + self._setup.grace
        elif message == SAVE:
            self._drain()
            self._take_profile_start()
            self._owes_answer = True
            self._wake.set()
        else:
            node, nodes = map(int, message.split())
            self._files.node, self._is_sampling = (node, nodes), True
            self._open_profile_start()

    def _drain(self) -> bool:
        """Empty the pipes. True if a message waits."""
        setup, wait_ms = self._setup, 0
        while True:
            ready, size = {descriptor for descriptor, _ in self._sources.poll(wait_ms)}, 0
            if setup.profile_pipe in ready and (data := os.read(setup.profile_pipe, 1 << 20)):
                self._take_profile_start()
                # At its shutdown Legion writes faster than most disks, and the work is done.
                while self._profile.is_half_full and time.monotonic() < self._may_block_until:
                    self._wake.set()
                    time.sleep(0.005)
                self._profile.add(data)
                size = len(data)
            if setup.log_pipe in ready and (data := os.read(setup.log_pipe, 1 << 20)):
                lines, printed = self._log.split(data)
                self._log_lines.add(lines)
                with suppress(OSError):
                    write_all(1, printed if self._is_printing else b"")
                size = max(size, len(data))
            if setup.error_pipe in ready:
                size = max(size, self._pass_on_errors())
            if size < _BURST_BYTES and not (size and self._may_block_until):
                return setup.socket in ready
            wait_ms = 2 if self._may_block_until else 0

    def _pass_on_errors(self) -> int:
        """Print and keep what native code has written for the terminal, and return its size."""
        assert self._setup.error_pipe is not None
        assert self._setup.terminal is not None
        data = os.read(self._setup.error_pipe, 1 << 20)
        if self._is_printing:
            self._files.errors.add(data)
            with suppress(OSError):
                write_all(self._setup.terminal, data)
        return len(data)

    def _take_profile_start(self) -> None:
        """What Legion wrote before it had the pipe. It is whole once the pipe has data."""
        self._open_profile_start()
        while self._profile_start:
            with self._profile_start.pop() as file:
                self._profile.add(file.read())

    def _open_profile_start(self) -> None:
        """Hold that file open and delete it, so that it is not left behind whoever is killed."""
        if self._profile_start is None:
            self._profile_start = []
            with suppress(OSError):
                self._profile_start += [
                    path.open("rb") for path in Path(self._setup.scratch).iterdir()
                ]
            shutil.rmtree(self._setup.scratch, ignore_errors=True)

    def _write(self) -> None:
        while True:
            self._wake.wait(_WRITE_SECONDS)
            self._wake.clear()
            is_over, owes_answer = self._is_over, self._owes_answer
            with losses.warn_on_error("the logs of a Legate program"):
                self._files.write(is_last=is_over or owes_answer)
            if owes_answer:
                self._owes_answer = False
                with suppress(OSError):
                    os.write(self._setup.socket, READY)
            if is_over:
                return


def _is_alive(pid: int) -> bool:
    """A child that the job has forked keeps the socket open after the job's end."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True
