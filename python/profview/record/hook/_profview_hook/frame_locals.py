"""Reads the local variables of a function's frame, and leaves the frame as it was.

Before Python 3.13, `frame.f_locals` copies them into a dict that the frame keeps. An array would
then outlive its `del`, and a loop over `locals()` would find its dict changed. So on those
releases, whose layouts are final, the frame's own slots are read instead. Each read is one call of
C code, in which no other thread can run, so the frame may be another thread's.
"""

from __future__ import annotations

import ctypes
import sys
from types import CellType, FrameType
from typing import Any

_WORD = ctypes.sizeof(ctypes.c_void_p)
# The frame object ends with the first slot. From 3.11 on, a running frame has its slots elsewhere:
# its fourth word points to 9 words of other fields, and then the slots.
_FIRST_SLOT, _DATA, _FIELDS = FrameType.__basicsize__ - _WORD, 3 * _WORD, 9
_Slots, _Addresses = ctypes.POINTER(ctypes.py_object), ctypes.POINTER(ctypes.c_void_p)
_IS_FUNCTION = 1


def _slots(frame: FrameType, kind: Any) -> tuple[Any, int]:
    """A pointer that leads to the frame's slots, and the index of the first."""
    if sys.version_info >= (3, 11):
        return kind.from_address(id(frame) + _DATA), _FIELDS
    return kind(kind._type_.from_address(id(frame) + _FIRST_SLOT)), 0


def _has_known_layout(known: object) -> bool:
    addresses, first = _slots(sys._getframe(), _Addresses)
    return bool(addresses[first] == id(known))


_CAN_READ_SLOTS = sys.version_info < (3, 13) and _WORD == 8 and _has_known_layout(object())


def frame_locals(frame: FrameType) -> list[tuple[str, Any]]:
    """The variables that have a value. A module's or a class's frame has none of its own."""
    code = frame.f_code
    if not code.co_flags & _IS_FUNCTION:
        return []
    if sys.version_info >= (3, 13):
        return [(name, value) for name, value in frame.f_locals.items() if type(name) is str]
    if not _CAN_READ_SLOTS:
        return []
    cells = code.co_cellvars
    if sys.version_info >= (3, 11):
        cells = tuple(name for name in cells if name not in code.co_varnames)
    slots, first = _slots(frame, _Slots)
    found = []
    for at, name in enumerate((*code.co_varnames, *cells, *code.co_freevars), first):
        try:
            value = slots[at]
            found.append((name, value.cell_contents if type(value) is CellType else value))
        except ValueError:  # The slot or its cell is empty.
            pass
    return found
