"""Says where in the program's loops and branches a call lies.

The order of launches alone cannot tell an inner loop from a branch: `for t: (for 10: B); X` and
`for t: B; if t % 10 == 9: X` launch the same. The bytecode can. A loop is the range that a jump
backwards spans, and a branch is the range that a jump forwards skips. Each function is read once,
and each point of it once for each stack, so a call that has been seen before costs nothing more.
"""

from __future__ import annotations

import dis
import sys
from bisect import bisect_right
from collections.abc import Sequence
from types import CodeType
from typing import Any, NamedTuple

# Each can double the distinct texts of a call.
_MAX_LOOP_FRAMES = 3
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_EXITS = ("RETURN_VALUE", "RETURN_CONST")
_NEVER_GO_ON = (*_EXITS, "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_ABSOLUTE")


class Level(NamedTuple):
    """A loop or a call on the way to a launch. docs/reference/formats.md describes the fields."""

    function: int
    offset: int
    is_loop: int
    branch_start: int
    branch_stop: int


class _Range(NamedTuple):
    """Offsets in the bytecode, with both ends."""

    first: int
    last: int


class Function:
    """The loops and branches of one code object."""

    def __init__(self, code: CodeType) -> None:
        self._line, self._size = code.co_firstlineno, len(code.co_code)
        instructions = list(dis.get_instructions(code))
        self._offsets = [one.offset for one in instructions]
        reached = _reached(instructions)
        self._moved = _handlers_in_place(code, self._offsets, {one.offset for one in reached})
        self._turns = {one.offset for one in reached if one.opname == "FOR_ITER"}
        self._yields = [one.offset for one in reached if one.opname == "YIELD_VALUE"]
        self._jumps = [
            (one.offset, self._size if one.opname in _EXITS else one.argval)
            for one in reached
            if (one.opcode in _JUMPS or one.opname in _EXITS) and "INTERRUPT" not in one.opname
        ]
        self._loops = _merged([_Range(to, at) for at, to in self._jumps if to <= at])

    def _instruction(self, offset: int) -> int:
        # A frame that is in a call may point into the cache behind the instruction.
        return self._offsets[bisect_right(self._offsets, offset) - 1]

    def is_at_next_turn(self, offset: int) -> bool:
        """Whether a `for` loop asks for its next value there."""
        return self._instruction(offset) in self._turns

    def levels(self, offset: int, feeds_a_loop: bool) -> list[Level]:
        """The loops around an instruction, the outermost first, and then the instruction.

        If this is a generator that feeds a `for` loop, its loops that yield turn with that loop.
        """
        start = self._instruction(offset)
        offset = self._moved.get(start, start)
        levels, around = [], None
        for loop in self._loops:
            is_fed = feeds_a_loop and any(loop.first <= at <= loop.last for at in self._yields)
            if loop.first <= offset <= loop.last:
                if not is_fed:
                    branch = self._branch(loop, around)
                    levels.append(Level(self._line, loop.first, 1, *branch))
                around = loop
        is_handler = start in self._moved
        branch = (
            (offset, offset + 1) if is_handler else self._branch(_Range(offset, offset), around)
        )
        return [*levels, Level(self._line, offset, 0, *branch)]

    def _branch(self, part: _Range, loop: _Range | None) -> tuple[int, int]:
        """What is skipped whenever a turn of `loop`, or a call, skips `part`. (0, 0) if none does."""
        first, last = loop or (0, self._size)
        starts, stops = [], []
        for at, to in self._jumps:
            # `continue` skips the rest of the turn. A jump out of the loop ends it.
            is_continue = loop is not None and first <= to <= at and self._loop_of(to, at) == loop
            stop = last if is_continue else to
            if first <= at < part.first and part.last < stop <= last:
                starts.append(at)
                stops.append(stop)
        return (max(starts), min(stops)) if starts else (0, 0)

    def _loop_of(self, first: int, last: int) -> _Range:
        return [loop for loop in self._loops if loop.first <= first and last <= loop.last][-1]


def _reached(instructions: list[dis.Instruction]) -> list[dis.Instruction]:
    """The instructions that run without an exception. A handler's jump back is no loop."""
    index = {one.offset: at for at, one in enumerate(instructions)}
    found, pending = set(), [0]
    while pending:
        if (at := pending.pop()) not in found and at < len(instructions):
            found.add(at)
            one = instructions[at]
            if one.opcode in _JUMPS:
                pending.append(index[one.argval])
            if one.opname not in _NEVER_GO_ON and not one.opname.startswith("JUMP_BACKWARD"):
                pending.append(at + 1)
    return [instructions[at] for at in sorted(found)]


def _handlers_in_place(code: CodeType, offsets: list[int], reached: set[int]) -> dict[int, int]:
    """For each instruction of a handler, the last one that it guards. From 3.12 on, handlers lie at
    the end of their function, outside the loop that they are in."""
    moved: dict[int, int] = {}
    ends = {}
    for entry in getattr(dis.Bytecode(code), "exception_entries", ()):
        ends[entry.target] = offsets[bisect_right(offsets, entry.end - 1) - 1]
    end = 0
    for offset in offsets:
        if offset not in reached:
            end = moved[offset] = moved.get(ends[offset], ends[offset]) if offset in ends else end
    return moved


def _merged(jumps: list[_Range]) -> list[_Range]:
    """The loops of some jumps backwards, outer ones first. `continue` gives a loop several."""
    loops: list[_Range] = []
    for jump in sorted(jumps, key=lambda jump: jump.last):
        overlaps = [loop for loop in loops if loop.first <= jump.first <= loop.last]
        loops = [loop for loop in loops if loop not in overlaps]
        loops.append(_Range(min(loop.first for loop in (jump, *overlaps)), jump.last))
    return sorted(loops)


class Position(NamedTuple):
    """Where a call lies."""

    levels: Sequence[Level] = ()
    loop_frames: Sequence[int] = ()
    """How far out from the call the outermost frames are that have loops around it."""


def _even(*_: object) -> None:
    """Marks a frame as its `f_trace`. That is never called unless a tracer starts, and does nothing."""


def _odd(*_: object) -> None:
    """As `_even`, for every other call of a function."""


class Positions:
    """Keeps each function that it has read. The caller keeps their code alive."""

    def __init__(self) -> None:
        self._functions: dict[int, Function] = {}
        self._last_marks: dict[int, object] = {}

    def of(self, frames: Sequence[tuple[CodeType, int]], depths: range) -> Position:
        """The position in some `depths` of a stack, given each frame's code and offset."""
        levels, loop_frames, feeds_a_loop = [], [], False
        for depth in reversed(depths):
            code, offset = frames[depth]
            if not (function := self._functions.get(id(code))):
                function = self._functions[id(code)] = Function(code)
            own = function.levels(offset, feeds_a_loop)
            levels += own
            if len(own) > 1:
                loop_frames.append(depth)
            feeds_a_loop = function.is_at_next_turn(offset)
        return Position(levels, loop_frames[:_MAX_LOOP_FRAMES])

    def odd_frames(self, position: Position, skipped: int) -> int | None:
        """A bit for each frame with loops, which flips each time that its function is called again.

        Where a loop only calls a function with a loop of its own, nothing else shows a new turn.
        Python reuses a frame's address, and keeping the frame would keep its arrays, so each gets
        a mark. Under a debugger or another tracer, frames are left alone.
        """
        if sys.gettrace() is not None:
            return None
        bits = 0
        for bit, depth in enumerate(position.loop_frames):
            frame: Any = sys._getframe(skipped + 1 + depth)
            if frame.f_trace is None:
                mark = _odd if self._last_marks.get(id(frame.f_code)) is _even else _even
                frame.f_trace = self._last_marks[id(frame.f_code)] = mark
            bits |= (frame.f_trace is _odd) << bit
        return bits
