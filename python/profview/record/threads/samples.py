"""Has the kernel copy the registers and the stack of a running thread, as `perf record` does.

/proc tells where a blocked thread is, but of a running one it says only "running", and a rank that
waits in MPI runs. The kernel takes these copies in a timer's interrupt, which the thread cannot
notice. The timer turns itself off after a few samples, whatever becomes of this process.
"""

import ctypes
import fcntl
import mmap
import os
import struct
from typing import NamedTuple

COUNT = 7
_STACK_BYTES, _BUFFER_BYTES, _PERIOD_NS = 16 << 10, 128 << 10, 700_000
_PERF_EVENT_OPEN, _CLOSE_ON_EXEC, _ENABLE_FOR = 298, 8, 0x2402
# The registers of x86-64 that are asked for, by DWARF's numbers in the kernel's order.
_REGISTERS, _REGISTER_MASK = (0, 3, 2, 1, 4, 5, 6, 7, 16, *range(8, 16)), 0xFF01FF
_SOFTWARE, _TASK_CLOCK, _REGISTERS_AND_STACK = 1, 1, 3 << 12
_DISABLED, _USER_CODE_ONLY = 1, 3 << 5
_ATTRIBUTES = struct.pack(
    "<IIQQQ8xQ32xQI20x",
    *(_SOFTWARE, 112, _TASK_CLOCK, _PERIOD_NS, _REGISTERS_AND_STACK),
    *(_DISABLED | _USER_CODE_ONLY, _REGISTER_MASK, _STACK_BYTES),
)
_RECORD, _SAMPLE, _WRITTEN_AT = struct.Struct("<I2xH"), 9, 1024
_VALUES, _WORD = struct.Struct(f"<{len(_REGISTERS)}Q"), struct.Struct("<Q")
_64_BIT = 2


class Sample(NamedTuple):
    """A thread at one moment."""

    registers: dict[int, int]
    """By DWARF's numbers. Only those that are known."""
    stack: bytes
    """From the stack pointer up. Whatever lies beyond this has to be read from the process."""


class Sampler:
    """Takes COUNT samples of the thread `tid`, as it runs. OSError if the system forbids that."""

    def __init__(self, tid: int) -> None:
        numbers = map(ctypes.c_long, (tid, -1, -1, _CLOSE_ON_EXEC))
        call = ctypes.CDLL(None, use_errno=True).syscall
        if (event := call(ctypes.c_long(_PERF_EVENT_OPEN), _ATTRIBUTES, *numbers)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        try:
            self._buffer = mmap.mmap(event, mmap.PAGESIZE + _BUFFER_BYTES)
            fcntl.ioctl(event, _ENABLE_FOR, COUNT)
        finally:
            os.close(event)

    @property
    def count(self) -> int:
        """How many samples there are by now."""
        return int(_WORD.unpack_from(self._buffer, _WRITTEN_AT)[0]) // _STACK_BYTES

    def finish(self) -> list[Sample]:
        """Stop, and give the samples."""
        with self._buffer:
            [size] = _WORD.unpack_from(self._buffer, _WRITTEN_AT)
            data = self._buffer[mmap.PAGESIZE : mmap.PAGESIZE + size]
        at, samples = 0, []
        while at < len(data):
            kind, size = _RECORD.unpack_from(data, at)
            body, at = data[at + _RECORD.size : at + size], at + max(size, _RECORD.size)
            if kind == _SAMPLE and _WORD.unpack_from(body)[0] == _64_BIT:
                values = _VALUES.unpack_from(body, _WORD.size)
                [copied] = _WORD.unpack(body[-_WORD.size :])
                stack = body[2 * _WORD.size + _VALUES.size :][:copied]
                samples.append(Sample(dict(zip(_REGISTERS, values, strict=True)), stack))
        return samples
