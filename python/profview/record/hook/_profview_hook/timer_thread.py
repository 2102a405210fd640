"""A thread that writes files and keeps time for the main thread, and runs no Python code.

The job must not wait for the recording's disk, and a signal would interrupt its system calls. So a
thread sleeps and writes instead. But a thread that runs Python code, or only allocates a tuple, can
start the garbage collector, which would run the program's finalizers there. Legate does not survive
that. So the main thread builds each piece of work as an iterator over calls of C functions, and
this thread only exhausts those. It has no frame, is not in `threading.enumerate()`, and takes no
signal.

When the time has come, it asks the interpreter for a *pending call*. The main thread makes that
between two instructions, as it would call a signal handler. A main thread that waits for the
program's other threads makes none. Only then does this thread run Python code itself, since in such
a program a finalizer may already run on any thread.
"""

from __future__ import annotations

import _thread
import ctypes
import os
import signal
import sys
import time
from _queue import SimpleQueue
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, compress, starmap, takewhile, tee
from operator import contains, gt, not_
from typing import Any

from . import TIMER_NAME

_PR_SET_NAME = 15
# How long a stop waits for the disk, and then for the system to forget the thread.
_WRITE_SECONDS, _EXIT_SECONDS = 2, 0.05

_LIBC = ctypes.CDLL(None)
_OPEN = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)(("open", _LIBC))
_WRITE = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t)(("write", _LIBC))
_ADD_PENDING_CALL = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
    ("Py_AddPendingCall", ctypes.pythonapi)
)


def pending_call(target: object) -> partial[None]:
    """A C function that has the main thread evaluate `bool(target)` soon, which must be false.

    A callback of ctypes would swallow an exception, such as the program's KeyboardInterrupt.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(target))
    is_true = ctypes.cast(ctypes.pythonapi.PyObject_IsTrue, ctypes.c_void_p).value
    return partial(_ADD_PENDING_CALL, is_true, id(target))


def _call(function: Callable[..., Any], *arguments: object) -> Iterable[Any]:
    return starmap(function, [arguments])


def on_main_thread(call: partial[None]) -> Iterable[Any]:
    """The work that makes a call from `pending_call`."""
    return _call(call.func, *call.args)


def among_threads(function: Callable[[], None], usual_count: int) -> Iterable[Any]:
    """The work that calls `function` if more than so many threads run by then, and no Legate."""
    has_threads = map(gt, _call(_thread._count), [usual_count])
    has_legate = map(contains, [sys.modules], ["legate.core"])
    return starmap(function, compress([()], map(gt, has_threads, has_legate)))


class TimerThread:
    """The constructor starts it. It does its work in order."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Iterable[Any] | None] = SimpleQueue()
        self._alarms: list[_thread.LockType] = []
        self._done = _thread.allocate_lock()
        self._done.acquire()
        self._ids: list[int] = []
        if sys.platform == "linux":
            self._work.put(_call(_LIBC.prctl, _PR_SET_NAME, TIMER_NAME.encode(), 0, 0, 0))
            self._work.put(map(self._ids.append, _call(_thread.get_native_id)))
        work = chain.from_iterable(iter(self._work.get, None))
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(deque[Any](maxlen=0).extend, (work,))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def write(self, path: str, flags: int, data: bytes) -> None:
        """Write to a private file, if that works. No descriptor stays open for the job to close."""
        flags |= os.O_WRONLY | os.O_CREAT | os.O_CLOEXEC
        to_write, to_close = tee(_call(_OPEN, os.fsencode(path), flags, 0o600))
        # `zip` has one tuple, where `map` would make a new one for the call.
        self._work.put(starmap(_WRITE, zip(to_write, [data], [len(data)])))  # noqa: RUF058
        self._work.put(starmap(_LIBC.close, zip(to_close)))  # noqa: RUF058

    def schedule(self, *steps: tuple[float, Iterable[Any]]) -> None:
        """In place of the steps that are left, sleep for each step's seconds and do its work."""
        self._cancel()
        alarm = _thread.allocate_lock()
        alarm.acquire()
        self._alarms.append(alarm)
        sleeps = starmap(alarm.acquire, [(True, seconds) for seconds, _ in steps])
        self._work.put(zip(takewhile(not_, sleeps), chain(*[work for _, work in steps])))

    def _cancel(self) -> None:
        alarms, self._alarms = self._alarms, []
        for alarm in alarms:
            alarm.release()

    def stop(self) -> None:
        """Cut its sleep short, and wait a little for it to end."""
        self._work.put(_call(self._done.release))
        self._work.put(None)
        self._cancel()
        if self._done.acquire(True, _WRITE_SECONDS) and self._ids:
            deadline = time.monotonic() + _EXIT_SECONDS
            while os.path.exists(f"/proc/self/task/{self._ids[0]}") and time.monotonic() < deadline:
                time.sleep(1e-5)
