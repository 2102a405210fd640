"""A process that reads the Python stacks of all threads of other processes, for the recorder.

It runs in the same Python as they do, and needs nothing from them. Like `interpreter`, it finds the
offsets of CPython's private fields by searching its own memory for values that it knows. Another
process has the same static variables at the same distance from the start of the same file.

A stack alone does not tell a loop that counts its steps from one that only waits. So each frame
comes with a checksum of its variables. No value leaves this process.
"""

from __future__ import annotations

import ctypes
import json
import os
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from . import HELPER_NAME
from .interpreter import FRAME_BYTES, INTEGER, POINTER_MASK, WORD, Layout, find_layout, read
from .stacks import Frame, StackReader

__all__ = ["main"]

_MAX_THREADS, _MAX_FRAMES, _MAX_VARIABLES = 4096, 200, 64
# After an object's count and type comes a number's value or a container's length, in so many bytes.
_TYPE, _VALUE = WORD.size, 2 * WORD.size
_VALUE_BYTES = {float: 8, int: WORD.size + 4, list: WORD.size, dict: 2 * WORD.size}
_DICTIONARY_KEYS, _MAX_KEYS_BYTES = 4 * WORD.size, 64 << 10


class _Fields(NamedTuple):
    """The offsets of fields, in bytes."""

    interpreter: int
    """In the runtime."""
    first_thread: int
    """In the interpreter."""
    next_thread: int
    pthread: int
    """In a thread's state."""
    tid: int
    """In the C library's record of a thread."""
    locals: int
    globals: int
    """In a frame."""
    local_count: int
    """In a code object."""


def _call(name: str, *arguments: int) -> int:
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
    return int(signature((name, ctypes.pythonapi))(*arguments))


def _runtime() -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))


def _word(memory: int, address: int) -> int:
    return int(WORD.unpack(read(memory, address, WORD.size))[0]) & POINTER_MASK


def _frames(memory: int, layout: Layout, state: int) -> Iterator[int]:
    """The addresses of a thread's frames."""
    for offset in layout.innermost:
        state = _word(memory, state + offset)
    while state:
        yield state
        state = _word(memory, state + layout.caller)


def _find_fields(layout: Layout) -> _Fields:
    is_waiting, forever, marker = threading.Event(), threading.Lock(), object()

    def wait(_first: object, waiting: threading.Event, lock: threading.Lock) -> None:
        waiting.set()
        lock.acquire()

    def find(address: int, value: bytes) -> int:
        return os.pread(memory, 16 << 10, address).index(value)

    def find_pointer(address: int, target: int) -> int:
        words = range(0, FRAME_BYTES * 4, WORD.size)
        return next(at for at in words if _word(memory, address + at) == target)

    forever.acquire()
    thread = threading.Thread(target=wait, args=(marker, is_waiting, forever), daemon=True)
    thread.start()
    is_waiting.wait()
    memory = os.open("/proc/self/mem", os.O_RDONLY)
    interpreter = _call("PyInterpreterState_Head")
    state = _call("PyInterpreterState_ThreadHead", interpreter)
    while _word(memory, next(_frames(memory, layout, state)) + layout.code) != id(wait.__code__):
        time.sleep(0.001)
    frame = next(_frames(memory, layout, state))
    names = tuple(f"v{number}" for number in range(0x123))
    many = compile(f"lambda: ({','.join(f'({name}:=0)' for name in names)})", "", "eval")
    [code] = (each for each in many.co_consts if isinstance(each, CodeType))
    return _Fields(
        interpreter=find(_runtime(), WORD.pack(interpreter)),
        first_thread=find(interpreter, WORD.pack(state)),
        next_thread=find(state, WORD.pack(_call("PyThreadState_Next", state))),
        pthread=find(state, WORD.pack(thread.ident)),
        tid=find(thread.ident or 0, INTEGER.pack(thread.native_id)),
        locals=find_pointer(frame, id(marker)),
        globals=find_pointer(frame, id(globals())),
        local_count=find(id(code), INTEGER.pack(len(names))),
    )


def _loaded(pid: int | str) -> list[tuple[range, tuple[bytes, ...]]]:
    """The addresses of each part of a file that a process has loaded, and which part that is."""
    rows = (line.split() for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines())
    return [(range(*(int(end, 16) for end in row[0].split(b"-"))), (*row[1:5],)) for row in rows]


class _Process:
    """Another process of this Python."""

    def __init__(self, pid: int, layout: Layout, fields: _Fields) -> None:
        self._layout, self._fields = layout, fields
        own, part = next(each for each in _loaded("self") if id(CodeType) in each[0])
        theirs = next((addresses for addresses, its in _loaded(pid) if its == part), None)
        if theirs is None:
            raise LookupError("its Python is another than the file of that name")
        moved = theirs.start - own.start
        self._runtime, self._code_type = _runtime() + moved, id(CodeType) + moved
        self._value_bytes = {id(kind) + moved: size for kind, size in _VALUE_BYTES.items()}
        self.memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        self._reader = StackReader(self.memory, layout, self._code_type)

    def is_alive(self) -> bool:
        """False once it has ended, or has started another program."""
        with suppress(OSError):
            return bool(read(self.memory, self._runtime, 1))
        return False

    def stacks(self) -> Iterator[tuple[int, tuple[Frame, ...], list[int]]]:
        """For each thread that is in Python: its id, its frames and their checksums."""
        memory, fields = self.memory, self._fields
        with suppress(OSError):
            interpreter = _word(memory, self._runtime + fields.interpreter)
            state = _word(memory, interpreter + fields.first_thread)
            for _ in range(_MAX_THREADS):
                with suppress(OSError, ValueError, LookupError):
                    pthread = _word(memory, state + fields.pthread)
                    [tid] = INTEGER.unpack(read(memory, pthread + fields.tid, INTEGER.size))
                    if frames := (self._reader.stack(state) or ())[:_MAX_FRAMES]:
                        sums = [*map(self._checksum, frames, self._python_frames(state))]
                        if len(sums) == len(frames):
                            yield tid, frames, sums
                if not (state := _word(memory, state + fields.next_thread)):
                    break

    def _python_frames(self, state: int) -> Iterator[int]:
        """The addresses of the frames that `StackReader.stack` gives."""
        for _, frame in zip(range(2 * _MAX_FRAMES), _frames(self.memory, self._layout, state)):
            if self._reader.is_python(_word(self.memory, frame + self._layout.code)):
                yield frame

    def _checksum(self, frame: Frame, address: int) -> int:
        memory, fields = self.memory, self._fields
        if frame.function == "<module>":
            return self._dictionary_checksum(_word(memory, address + fields.globals))
        code = _word(memory, address + self._layout.code)
        [count] = INTEGER.unpack(read(memory, code + fields.local_count, INTEGER.size))
        size = WORD.size * min(max(count, 0), _MAX_VARIABLES)
        pointers = read(memory, address + fields.locals, size)
        checksum = zlib.crc32(pointers)
        # A new number often takes the place in memory of the one before the last.
        for (pointer,) in WORD.iter_unpack(pointers):
            with suppress(OSError):
                raw = read(memory, pointer & POINTER_MASK, 2 * _VALUE)
                size = self._value_bytes.get(WORD.unpack_from(raw, _TYPE)[0], 0)
                checksum = zlib.crc32(raw[_VALUE : _VALUE + size], checksum)
        return checksum

    def _dictionary_checksum(self, address: int) -> int:
        """Before Python 3.13 a dictionary counts its changes. Later, its entries have to tell."""
        head = read(self.memory, address + _VALUE, 2 * WORD.size)
        if sys.version_info < (3, 13):
            return zlib.crc32(head)
        keys = _word(self.memory, address + _DICTIONARY_KEYS)
        index_bytes = 1 << read(self.memory, keys + WORD.size + 1, 1)[0]
        [entries] = WORD.unpack(read(self.memory, keys + 3 * WORD.size, WORD.size))
        size = min(2 * WORD.size * entries, _MAX_KEYS_BYTES)
        return zlib.crc32(head + read(self.memory, keys + 4 * WORD.size + index_bytes, size))


def main() -> None:
    """Answer each line `PID ROUNDS` with a line of JSON: the stacks, or why there are none."""
    with suppress(OSError):
        Path("/proc/self/comm").write_text(HELPER_NAME)
    layout = find_layout()
    while threading.active_count() > 1:
        time.sleep(0.001)
    fields, known = _find_fields(layout), dict[int, _Process]()
    for line in sys.stdin:
        pid, rounds = map(int, line.split())
        if pid not in known or not known[pid].is_alive():
            for gone in [each for each in known if not known[each].is_alive()]:
                os.close(known.pop(gone).memory)
        try:
            if pid not in known:
                known[pid] = _Process(pid, layout, fields)
            stacks: list[object] = []
            for turn in range(rounds):
                time.sleep(0.001 * bool(turn))
                stacks += known[pid].stacks()
            print(json.dumps(stacks), flush=True)
        except (OSError, LookupError) as error:
            print(json.dumps(getattr(error, "strerror", None) or str(error)), flush=True)
