"""Finds where this Python keeps its stack frames, so that `stacks` can read those of the job.

CPython's structures are private, and change with each release. But the collector runs in the same
Python as the job. So it blocks a thread of its own in a known function, and searches its own memory
for the pointers that lead to that function's frame and code. Their offsets hold for the job too. If
the search fails there are no samples, and so never wrong ones.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import threading
from collections.abc import Iterator
from operator import methodcaller
from types import CodeType, FrameType
from typing import Any, NamedTuple

WORD = struct.Struct("P")
INTEGER = struct.Struct("i")
# The start of a frame, which has all the fields that are needed.
FRAME_BYTES = 128
# Python 3.14 keeps flags in the low bits of some pointers.
POINTER_MASK = ~3
LINE_TABLE = "co_linetable" if sys.version_info >= (3, 10) else "co_lnotab"
FUNCTION_NAME = "co_qualname" if sys.version_info >= (3, 11) else "co_name"
_THREAD_BYTES = 256


class Layout(NamedTuple):
    """The offsets of fields, in bytes."""

    innermost: tuple[int, ...]
    """The pointers to follow from a thread's state to its innermost frame."""
    code: int
    caller: int
    position: int
    file: int
    function: int
    line_table: int
    first_line: int


def read(memory: int, address: int, size: int) -> bytes:
    """Bytes from a process's /proc/PID/mem. OSError where there are none."""
    data = os.pread(memory, size, address) if 0 < address < 1 << 62 else b""
    if len(data) < size:
        raise OSError("the memory is not mapped")
    return data


def position(frame: bytes, at: int, code: int) -> int:
    """The offset in the bytecode of `code` that the field `at` of a frame stands for."""
    if sys.version_info >= (3, 11):
        return int(WORD.unpack_from(frame, at)[0]) - code - CodeType.__basicsize__
    return int(INTEGER.unpack_from(frame, at)[0]) * (2 if sys.version_info >= (3, 10) else 1)


def find_layout() -> Layout:
    """The layout of this Python. LookupError if it is not understood."""
    is_waiting, may_leave = threading.Lock(), threading.Lock()
    found: list[tuple[int, FrameType]] = []

    def inner() -> None:
        get = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
        found.append((get(), sys._getframe()))
        # One instruction does both, so the frame no longer changes once it is known to be there.
        any(map(methodcaller("__call__"), (is_waiting.release, may_leave.acquire)))

    def outer() -> None:
        for _ in range(1):
            inner()

    is_waiting.acquire()
    may_leave.acquire()
    memory = os.open("/proc/self/mem", os.O_RDONLY)
    try:
        threading.Thread(target=outer, daemon=True).start()
        is_waiting.acquire()
        for fields in _frame_fields(memory, *found[0]):
            return Layout(*fields, *_code_fields(memory))
        raise LookupError("this Python's frames are not understood")
    finally:
        may_leave.release()
        os.close(memory)


def _pointers(memory: int, address: int, size: int) -> dict[int, int]:
    """The words at an address by their offsets, or none if it is no address."""
    try:
        words = WORD.iter_unpack(read(memory, address, size))
    except OSError:
        return {}
    return {at * WORD.size: word & POINTER_MASK for at, (word,) in enumerate(words)}


def _frame_fields(
    memory: int, state: int, frame: FrameType
) -> Iterator[tuple[tuple[int, ...], int, int, int]]:
    """Each way to lead from a thread's `state` to `frame` and its caller, the shortest first."""
    assert frame.f_back
    known = frame, frame.f_back
    direct = {(at,): word for at, word in _pointers(memory, state, _THREAD_BYTES).items()}
    indirect = {
        (*path, at): word
        for path, address in direct.items()
        for at, word in _pointers(memory, address, 4 * WORD.size).items()
    }
    for path, address in (*direct.items(), *indirect.items()):
        fields = _pointers(memory, address, FRAME_BYTES)
        for code in (at for at in fields if fields[at] == id(frame.f_code)):
            for caller, outer in fields.items():
                if _pointers(memory, outer, FRAME_BYTES).get(code) != id(known[1].f_code):
                    continue
                pairs = [*zip((read(memory, at, FRAME_BYTES) for at in (address, outer)), known)]
                for at in range(0, FRAME_BYTES - WORD.size + 1, INTEGER.size):
                    if all(position(raw, at, id(its.f_code)) == its.f_lasti for raw, its in pairs):
                        yield path, code, caller, at


def _code_fields(memory: int) -> tuple[int, int, int, int]:
    marks: dict[str, Any] = {FUNCTION_NAME: "a name of its own", "co_firstlineno": 0x1234567}
    code = find_layout.__code__.replace(**marks)
    raw = read(memory, id(code), CodeType.__basicsize__)
    parts = code.co_filename, getattr(code, FUNCTION_NAME), getattr(code, LINE_TABLE)
    file, function, line_table = (raw.index(WORD.pack(id(part))) for part in parts)
    return file, function, line_table, raw.index(INTEGER.pack(code.co_firstlineno))
