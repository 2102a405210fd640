"""Tells one run of an inner loop from the next.

In `for epoch: for batch: train()` no launch shows where an epoch ends. So the recorder states, for
each inner loop around a launch, whether the program has entered it an odd number of times. The loop
has been entered again if its function has been called again or, where the outer loop is in the same
function, if a variable has changed that only the outer loop sets.

No frame and no value is kept, since that would keep the program's arrays. Under a debugger, or
anything else that follows each call, frames are left alone.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from inspect import CO_OPTIMIZED
from types import CodeType, FrameType
from typing import NamedTuple

# A function that uses one of these may rely on its dictionary of locals.
_USE_LOCALS = frozenset(("locals", "vars", "exec", "eval", "f_locals"))


def _even(*_: object) -> None:
    """Marks a frame as its `f_trace`. It is only called if a tracer starts, and does nothing."""


def _odd(*_: object) -> None:
    """As `_even`, for every other call of a function."""


class Entries:
    """Of one loop. `names` are those variables, or None if it is its function's outermost loop."""

    def __init__(self, code: CodeType, names: Sequence[str] | None) -> None:
        self._is_in_function = bool(code.co_flags & CO_OPTIMIZED)
        may_read = not self._is_in_function or _USE_LOCALS.isdisjoint(code.co_names)
        self._names = names if may_read or names is None else ()
        self._is_odd = False
        self._addresses: list[int] = []

    def digit(self, frame: FrameType) -> str:
        """`0` or `1`, which flips with each entry, or `?` if nothing shows those."""
        if self._names is None:
            # Python uses a frame's address again, so each gets a mark.
            if frame.f_trace is None:
                self._is_odd = not self._is_odd
                frame.f_trace = _odd if self._is_odd else _even
            return "1" if frame.f_trace is _odd else "0"
        if not self._names:
            return "?"
        values = frame.f_locals if self._is_in_function else frame.f_globals
        try:
            addresses = [*map(id, map(values.get, self._names))]
        finally:
            # Before 3.13 that is a copy which the frame keeps, with every array in it. Its
            # references are the frame's, `values` and the argument, unless the program has it too.
            if self._is_in_function and type(values) is dict and sys.getrefcount(values) == 3:
                values.clear()
        if addresses != self._addresses:
            self._is_odd, self._addresses = not self._is_odd, addresses
        return "1" if self._is_odd else "0"


class InnerLoop(NamedTuple):
    depth: int
    """How far out from the call its frame is."""
    entries: Entries


def odd_loops(loops: Sequence[InnerLoop], skipped: int) -> str:
    """A digit for each of `loops`, whose depths count from `skipped` frames out from the caller."""
    digits = ""
    if sys.gettrace() is None and sys.getprofile() is None:
        for depth, entries in loops:
            digits += entries.digit(sys._getframe(skipped + 1 + depth))
    return digits
