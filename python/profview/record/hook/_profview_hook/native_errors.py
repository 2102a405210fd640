"""Keeps what native code prints on standard error, where that is the user's terminal.

The recorder cannot copy that terminal, so it would miss a failed assertion, Legate's fatal errors
and Realm's backtrace. All of them go through C's `stderr` stream. That stream alone is pointed at a
pipe to the collector, which prints it on the terminal. Descriptor 2 stays the terminal, for Python
and for the processes that the program starts.
"""

from __future__ import annotations

import ctypes
import os
from contextlib import suppress


class _File(ctypes.Structure):
    """The start of glibc's `FILE`, whose layout is part of its binary interface."""

    _fields_ = (("flags", ctypes.c_int), ("pointers", ctypes.c_void_p * 13), ("fd", ctypes.c_int))


def go_to_terminal() -> bool:
    """Whether they go to the user's terminal, through a stream that can be redirected."""
    with suppress(OSError, ValueError):
        os.tcgetpgrp(2)  # Only the controlling terminal answers.
        return int(_stream().fd) == 2
    return False


def redirect(pipe: int) -> None:
    """Send them to `pipe`, in this process alone."""
    stream = _stream()
    stream.fd = pipe
    os.register_at_fork(after_in_child=lambda: setattr(stream, "fd", 2))


def _stream() -> _File:
    """ValueError with any C library but glibc."""
    return _File.in_dll(ctypes.CDLL(None), "_IO_2_1_stderr_")
