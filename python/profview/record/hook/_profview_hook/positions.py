"""Says where in the program's loops and branches a call lies.

The order of launches alone cannot tell an inner loop from a branch: `for t: (for 10: B); X` and
`for t: B; if t % 10 == 9: X` launch the same. The bytecode can. A loop is the range that a jump
backwards spans, and a branch is the range that a jump forwards skips. Each function is read once,
and each point of it once for each stack, so a call that has been seen before costs nothing more.
"""

from __future__ import annotations

import dis
import re
from bisect import bisect_right
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple

from .loop_entries import Entries, InnerLoop

# Each can double the distinct texts of a call.
_MAX_INNER_LOOPS = 3
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))
_EXITS = ("RETURN_VALUE", "RETURN_CONST")
_NEVER_GO_ON = (*_EXITS, "RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_ABSOLUTE")
_SETTERS = re.compile("(STORE|DELETE)_(FAST|NAME|GLOBAL|DEREF)")


class Level(NamedTuple):
    """A loop or a call on the way to a launch. docs/reference/formats.md describes the fields."""

    function: int
    offset: int
    is_loop: int
    branch_start: int
    branch_stop: int
    else_start: int
    else_stop: int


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
        self._preparations = {one.offset for one in instructions if one.opname == "PRECALL"}
        self._yields = [one.offset for one in reached if one.opname == "YIELD_VALUE"]
        self._jumps = [
            (one.offset, self._size if one.opname in _EXITS else one.argval)
            for one in reached
            if (one.opcode in _JUMPS or one.opname in _EXITS) and "INTERRUPT" not in one.opname
        ]
        self._last_of_blocks = {one.offset for one in reached if not _goes_on(one)}
        self._stores = [
            (self._moved.get(one.offset, one.offset), name)
            for one in instructions
            for name in _stored_names(one)
        ]
        self._loops = _merged([_Range(to, at) for at, to in self._jumps if to <= at])

    def instruction(self, offset: int) -> int:
        """Where the call is that a frame at `offset` is in. Once Python has optimized a call, the
        frame may point into the cache behind it, or at the instruction that prepares it."""
        at = bisect_right(self._offsets, offset) - 1
        return self._offsets[at + (self._offsets[at] in self._preparations)]

    def is_at_next_turn(self, offset: int) -> bool:
        """Whether a `for` loop asks for its next value there."""
        return self.instruction(offset) in self._turns

    def levels(self, offset: int, feeds_a_loop: bool) -> list[Level]:
        """The loops around an instruction, the outermost first, and then the instruction.

        If this is a generator that feeds a `for` loop, its loops that yield turn with that loop.
        """
        start = self.instruction(offset)
        offset = self._moved.get(start, start)
        levels, around = [], None
        for loop in self._loops:
            is_fed = feeds_a_loop and any(loop.first <= at <= loop.last for at in self._yields)
            if loop.first <= offset <= loop.last:
                if not is_fed:
                    branches = *self._branch(loop, around), *self._else(loop)
                    levels.append(Level(self._line, loop.first, 1, *branches))
                around = loop
        if start in self._moved:
            return [*levels, Level(self._line, offset, 0, offset, offset + 1, 0, 0)]
        call = _Range(offset, offset)
        if around and start in self._turns:
            # A long jump has a prefix, at which the loop starts.
            offset = around.first
        return [
            *levels,
            Level(self._line, offset, 0, *self._branch(call, around), *self._else(call)),
        ]

    def set_around(self, start: int) -> list[str] | None:
        """The variables that the loop at `start` leaves alone, and that each turn of the loop
        around it sets. None if there is no such loop."""
        *outers, inner = (loop for loop in self._loops if loop.first <= start <= loop.last)
        if not outers:
            return None
        outer = outers[-1]
        changed = {name for at, name in self._stores if inner.first <= at <= inner.last}
        return [
            name
            for at, name in self._stores
            if outer.first <= at <= outer.last
            and name not in changed
            and self._branch(_Range(at, at), outer) == (0, 0)
        ]

    def _else(self, part: _Range) -> tuple[int, int]:
        """The first code after `part` that cannot follow it in one pass, such as its `else`."""
        targets = []
        for at, to in self._jumps[bisect_right(self._jumps, (part.first, -1)) :]:
            targets.append(to)
            if at > part.last and at in self._last_of_blocks and at < self._offsets[-1]:
                following = self._offsets[bisect_right(self._offsets, at)]
                targets = [to for to in targets if to > at]
                if following not in targets:
                    return at, min(targets, default=self._size)
        return 0, 0

    def _branch(self, part: _Range, loop: _Range | None) -> tuple[int, int]:
        """What is skipped whenever a turn of `loop`, or a call, skips `part`, or else (0, 0)."""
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


def _goes_on(one: dis.Instruction) -> bool:
    """Whether the next instruction can follow it."""
    return one.opname not in _NEVER_GO_ON and not one.opname.startswith("JUMP_BACKWARD")


def _stored_names(one: dis.Instruction) -> Sequence[str]:
    """From 3.13 on, one instruction may be two stores, or a store and a load."""
    count = len(_SETTERS.findall(one.opname))
    return (one.argval if isinstance(one.argval, tuple) else (one.argval,))[:count]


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
            if _goes_on(one):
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
    is_in_loop: bool = False
    inner_loops: Sequence[InnerLoop] = ()
    """The first few loops around the call after the outermost."""


class Positions:
    """Keeps each function that it has read. The caller keeps their code alive."""

    def __init__(self) -> None:
        self._functions: dict[int, Function] = {}
        self._entries: dict[tuple[int, int, int], Entries] = {}

    def _function(self, code: CodeType) -> Function:
        if id(code) not in self._functions:
            self._functions[id(code)] = Function(code)
        return self._functions[id(code)]

    def key(self, frames: Sequence[tuple[CodeType, int]], depths: range) -> int:
        """A number for a stack that stays the same when Python optimizes the calls in `depths`."""
        offsets = [
            self._function(code).instruction(offset) if depth in depths else offset
            for depth, (code, offset) in enumerate(frames)
        ]
        return hash((*offsets, *(id(code) for code, _ in frames)))

    def of(self, frames: Sequence[tuple[CodeType, int]], depths: range) -> Position:
        """The position in some `depths` of a stack, given each frame's code and offset."""
        levels, loops, feeds_a_loop = [], [], False
        for depth in reversed(depths):
            code, offset = frames[depth]
            function = self._function(code)
            own = function.levels(offset, feeds_a_loop)
            levels += own
            loops += [(depth, level.offset) for level in own if level.is_loop]
            feeds_a_loop = function.is_at_next_turn(offset)
        inner_loops = []
        for number, (depth, start) in enumerate(loops[1 : 1 + _MAX_INNER_LOOPS]):
            code = frames[depth][0]
            # In a recursion one loop is around the call several times.
            key = id(code), start, number
            if key not in self._entries:
                self._entries[key] = Entries(code, self._function(code).set_around(start))
            inner_loops.append(InnerLoop(depth, self._entries[key]))
        return Position(levels, bool(loops), inner_loops)
