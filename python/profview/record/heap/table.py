"""Reads the memory in which a process keeps its samples: `struct table` in `sampler.h`.

The process is not stopped, and may have written over that memory. So every number is bounded, and
a stack is taken only if its slot had the same id before and after it was read.
"""

import mmap
import struct
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from profview.record.threads.source_lines import Line

_SLOTS, _NATIVE_FRAMES, _PYTHON_FRAMES, _NAME_BYTES = 1 << 14, 64, 32, 1 << 20
_WORD, _LAYOUT, _SAMPLE = struct.Struct("Q"), struct.Struct("13Q"), struct.Struct("3Q")
_STACK, _NAME_SIZES = struct.Struct(f"{_NATIVE_FRAMES + _PYTHON_FRAMES}Q"), struct.Struct("4H")
_HAS_PYTHON_AT, _LAYOUT_AT = _WORD.size, 2 * _WORD.size
_REUSE, _REUSE_AT = struct.Struct("2Q"), _LAYOUT_AT + _LAYOUT.size
_SAMPLES_AT = _REUSE_AT + _REUSE.size
_STACKS_AT = _SAMPLES_AT + _SLOTS * _SAMPLE.size
_NAMES_AT = _STACKS_AT + _SLOTS * _STACK.size
_MAX_WEIGHT = 1 << 48
_ENCODINGS = {1: "latin-1", 2: "utf-16", 4: "utf-32"}


class Sample(NamedTuple):
    """A block that is alive, or the last block of a slot that is free."""

    slot: int
    stack_id: int
    size: int
    weight: int
    """The bytes that it stands for, which are 0 if it has been freed."""


class Stack(NamedTuple):
    """Both have the innermost frame first."""

    return_addresses: list[int]
    python: list[Line]


class Table:
    """One process's samples. They can still be read after it has died."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, _NAMES_AT + _NAME_BYTES)

    def close(self) -> None:
        """Give the memory back."""
        self._memory.close()

    def tell_python_layout(self, layout: Sequence[int]) -> None:
        """Have the process add its Python frames to the samples from now on."""
        _LAYOUT.pack_into(self._memory, _LAYOUT_AT, *layout)
        _WORD.pack_into(self._memory, _HAS_PYTHON_AT, 1)

    def take_reuse(self) -> tuple[int, int] | None:
        """The most older memory that it has used again since the last call, and its pages' size."""
        reused, page = _REUSE.unpack_from(self._memory, _REUSE_AT)
        if not 0 < reused < _MAX_WEIGHT:
            return None
        _WORD.pack_into(self._memory, _REUSE_AT, 0)
        return reused, page

    def samples(self) -> Iterator[Sample]:
        """The slots, as they are at this moment."""
        used = min(_WORD.unpack_from(self._memory)[0], _SLOTS)
        copy = self._memory[_SAMPLES_AT : _SAMPLES_AT + used * _SAMPLE.size]
        for slot, (stack_id, size, weight) in enumerate(_SAMPLE.iter_unpack(copy)):
            if stack_id and size and weight < _MAX_WEIGHT:
                yield Sample(slot, stack_id, size, weight)

    def stack(self, sample: Sample) -> Stack | None:
        """None if the slot has gone to another block."""
        words = _STACK.unpack_from(self._memory, _STACKS_AT + sample.slot * _STACK.size)
        [stack_id] = _WORD.unpack_from(self._memory, _SAMPLES_AT + sample.slot * _SAMPLE.size)
        if stack_id != sample.stack_id:
            return None
        native, python = words[:_NATIVE_FRAMES], words[_NATIVE_FRAMES:]
        return Stack([*takewhile(bool, native)], [*map(self._line, takewhile(bool, python))])

    def _line(self, word: int) -> Line:
        names, number = divmod(word, 1 << 32)
        at = _NAMES_AT + min(max(names - 1, 0), _NAME_BYTES - _NAME_SIZES.size)
        file_bytes, file_width, bytes_, width = _NAME_SIZES.unpack_from(self._memory, at)
        file_at = at + _NAME_SIZES.size
        file = self._text(file_at, file_bytes, file_width)
        return Line(file, self._text(file_at + file_bytes, bytes_, width), number)

    def _text(self, at: int, size: int, width: int) -> str:
        return self._memory[at : at + size].decode(_ENCODINGS.get(width, "ascii"), "replace")
