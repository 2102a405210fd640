"""A thread that writes files and keeps time for the main thread, and runs no Python code.

The job must not wait for the recording's disk, and a signal would interrupt its system calls. So a
thread sleeps and writes instead. But a thread that runs Python code, or only allocates a tuple, can
start the garbage collector, which would run the program's finalizers there. Legate does not survive
that. So the main thread builds each piece of work as an iterator over calls of C functions, and
this thread only exhausts those. It has no frame, is not in `threading.enumerate()`, and takes no
signal.

When the time has come, it asks the interpreter for a *pending call*. The main thread makes that
between two instructions, as it would call a signal handler.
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
from itertools import chain, starmap, tee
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


class TimerThread:
    """The constructor starts it. It does its work in order."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Iterable[Any] | None] = SimpleQueue()
        self._alarm, self._done = _thread.allocate_lock(), _thread.allocate_lock()
        self._alarm.acquire()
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

    def call_after(self, seconds: float, call: partial[None]) -> None:
        """Sleep, and then make a call from `pending_call`."""
        self._work.put(_call(self._alarm.acquire, True, seconds))
        self._work.put(_call(call.func, *call.args))

    def stop(self) -> None:
        """Cut its sleep short, and wait a little for it to end."""
        self._work.put(_call(self._done.release))
        self._work.put(None)
        self._alarm.release()
        if self._done.acquire(True, _WRITE_SECONDS) and self._ids:
            deadline = time.monotonic() + _EXIT_SECONDS
            while os.path.exists(f"/proc/self/task/{self._ids[0]}") and time.monotonic() < deadline:
                time.sleep(1e-5)
