"""Records one start of Legate, from inside the job's process.

The job does as little as it can. It starts a collector, gives Legion's profile and Realm's log a
pipe each to that process, and lets it read its memory for samples. So the job never waits for the
recording's disk, and no write of Legion's can fail.
"""

from __future__ import annotations

import _thread
import atexit
import ctypes
import fcntl
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from types import CodeType, ModuleType

from . import (
    FLAGS_VARIABLE,
    GRACE_SECONDS,
    GRACE_VARIABLE,
    losses,
    native_errors,
    settings,
    signals,
)
from .last_call import LastCall
from .launch_stacks import LaunchStacks
from .losses import warn_on_error
from .messages import READY, SAVE, SHUTTING_DOWN, SIGNALLED, Setup
from .ranks import launch_of

_PIPE_BYTES = 1 << 20
# How long the job waits for its collector to start, and at its exit for the last of its logs.
_START_SECONDS, _SAVE_SECONDS = 10, 2
_COLLECTOR = "import sys; sys.path[0] = sys.argv[1]; from _profview_hook.collector import *; main()"


@contextmanager
def recorded(folder: str, began: float, core: ModuleType) -> Iterator[None]:
    """Around the import of `legate.core`, which starts the runtime."""
    losses.store_in(Path(folder))
    collector = None
    with warn_on_error("the profile, the log and the line samples of a Legate program"):
        collector = _Collector(folder, began)
    with _variables(collector.variables if collector else {}):
        shutdown = signals.SignalShutdown(collector.save) if collector else None
        yield
    if not (collector and shutdown):
        return
    with warn_on_error("the call stacks of launches"):
        if collector.has_profile:
            LaunchStacks(core.Scope).install(core)
    with warn_on_error("the profile of a Legate program"):
        runtime = core.get_legate_runtime()
        collector.redirect_profile(runtime.node_id, runtime.node_count)
        last_call = None
        if runtime.node_count > 1:
            launch = launch_of(os.environ, os.getpid())
            last_call = LastCall(Path(folder), launch, runtime.node_id, runtime.node_count)
            last_call.count_calls(core)
        if collector.has_profile:
            with warn_on_error("the end of the profile, if a signal ends the job"):
                shutdown.handle(core, collector.signalled, last_call, collector.grace)


@contextmanager
def _variables(added: dict[str, str]) -> Iterator[None]:
    """Add to Legate's variables while it reads them, and not for the processes that it starts."""
    before = {name: os.environ.get(name) for name in (settings.LEGATE, settings.LEGION)}
    for name, value in before.items():
        # Of a repeated flag Legion takes the last, so the user's come last.
        if flags := " ".join(filter(None, (added.get(name), value))):
            os.environ[name] = flags
        else:
            os.unsetenv(name)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if inherited := os.environ.get(FLAGS_VARIABLE):
            os.putenv(settings.LEGION, f"{inherited} {before[settings.LEGION] or ''}".strip())


class _Collector:
    """The job's connection to its collector process, which the constructor starts."""

    def __init__(self, folder: str, began: float) -> None:
        user_settings = settings.user_settings(os.environ)
        self.grace = float(os.environ.get(GRACE_VARIABLE, GRACE_SECONDS))
        self.has_profile = bool(user_settings.profile) or not user_settings.decides_profile
        self._pid = os.getpid()
        self._socket, far_end = socket.socketpair()
        (profile, self._profile), (log, log_write_end) = _pipe(), _pipe()
        # The collector holds one end of this pipe for as long as it lives.
        alive_pipe, held = os.pipe()
        with ExitStack() as passed, ExitStack() as on_failure:
            passed.enter_context(far_end)
            passed.callback(os.close, held)
            on_failure.enter_context(self._socket)
            self._scratch = _scratch_folder()
            on_failure.callback(shutil.rmtree, self._scratch, ignore_errors=True)
            for pipe in (profile, log):
                _discard_after(alive_pipe, pipe)
            errors = terminal = self._errors = None
            if native_errors.go_to_terminal():
                (errors, self._errors), terminal = _pipe(), os.dup(2)
                passed.callback(os.close, terminal)
                _discard_after(alive_pipe, errors, partial(os.write, 2))
            memory = None
            with suppress(OSError):
                memory = os.open("/proc/self/mem", os.O_RDONLY)
                passed.callback(os.close, memory)
            setup = Setup(
                *(folder, self._scratch, os.getcwd(), self._pid, began, self.grace),
                *(far_end.fileno(), profile, log, memory, _thread_state(), id(CodeType)),
                *(sys.version, user_settings.profile, user_settings.log, user_settings.decides_log),
                *(errors, terminal),
            )
            optional = filter(None, [memory, errors, terminal])
            _spawn(setup, [far_end.fileno(), held, profile, log, *optional])
            far_end.close()
            if self._answer(_START_SECONDS) != READY:
                raise OSError("its collector did not start")
            on_failure.pop_all()
        legion = []
        self.variables = {}
        if not user_settings.decides_profile:
            self.variables[settings.LEGATE] = "--profile"
            streams = settings.legate_may_stream(sys.modules.get("legate"))
            streams &= not user_settings.decides_buffering
            legion.append(settings.profile_flags(self._scratch, "%", streams=streams))
        if not user_settings.decides_log and os.path.exists(f"/dev/fd/{log_write_end}"):
            legion.append(settings.log_flags(log_write_end))
        self.variables[settings.LEGION] = " ".join(legion)

    def redirect_profile(self, node: int, nodes: int) -> None:
        """Swap the file in which Legion began its profile for the pipe to the collector."""
        with suppress(FileNotFoundError):
            begun = os.stat(os.path.join(self._scratch, str(node)))
            for descriptor in map(int, os.listdir("/dev/fd")):
                with suppress(OSError):
                    if os.path.samestat(os.fstat(descriptor), begun):
                        os.dup2(self._profile, descriptor, inheritable=False)
        self._send(b"%d %d" % (node, nodes))
        if self._errors:
            native_errors.redirect(self._errors)
        atexit.register(self._send, SHUTTING_DOWN)

    def signalled(self) -> None:
        """Say that the process would be dead by now, and so has nothing more to print."""
        self._send(SIGNALLED)

    def save(self) -> None:
        """Wait a little for the logs, since a launcher kills what a rank leaves behind."""
        if self._send(SAVE):
            self._answer(_SAVE_SECONDS)

    def _send(self, message: bytes) -> bool:
        with suppress(OSError):
            # A forked child has no collector of its own.
            if os.getpid() == self._pid:
                return bool(self._socket.send(message + b"\n", getattr(socket, "MSG_NOSIGNAL", 0)))
        return False

    def _answer(self, seconds: float) -> bytes:
        waiting = select.poll()
        waiting.register(self._socket, select.POLLIN)
        with suppress(OSError):
            return self._socket.recv(1) if waiting.poll(seconds * 1000) else b""
        return b""


def _pipe() -> tuple[int, int]:
    read_end, write_end = os.pipe()
    with suppress(OSError, AttributeError):
        fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return read_end, write_end


def _scratch_folder() -> str:
    """A private folder on this host, for the first few KB of the profile.

    Legion puts the node's number in the file's name, so it cannot be given a pipe from the start.
    """
    for parent in ("/dev/shm", "/tmp"):
        with suppress(OSError):
            if shutil.disk_usage(parent).free > _PIPE_BYTES:
                return tempfile.mkdtemp(prefix="profview-", dir=parent)
    raise OSError("neither /dev/shm nor /tmp has room")


def _discard_after(alive_pipe: int, pipe: int, take: Callable[[bytes], int] = len) -> None:
    """Have a thread empty `pipe` into `take` if the collector dies, so that no write blocks.

    The thread must run no Python code. That could start the garbage collector, which would free
    the program's arrays off the main thread, and Legate does not survive that. So its whole work
    is one call of built-in functions.
    """
    reads = (iter(partial(os.read, source, 1 << 16), b"") for source in (alive_pipe, pipe))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        _thread.start_new_thread(deque[int](maxlen=0).extend, (map(take, chain(*reads)),))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _thread_state() -> int:
    """The address of the interpreter's record of this thread."""
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
    return int(get())


def _spawn(setup: Setup, descriptors: list[int]) -> None:
    """Start the collector in this Python. It detaches at once, and so is no child of the job."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name == "PYTHONHOME" or not name.startswith(("PYTHON", "LD_PRELOAD"))
    }
    hook = str(Path(__file__).parents[1])
    subprocess.run(
        [sys.executable, "-S", "-B", "-c", _COLLECTOR, hook, str(setup.pid)],
        input=json.dumps(setup).encode(),
        stderr=subprocess.DEVNULL,
        env=environment,
        pass_fds=descriptors,
        start_new_session=True,
        timeout=_START_SECONDS,
        check=False,
    )
