"""Says where a function keeps its caller's registers, by the `.eh_frame` of its file.

Optimized code has no chain of frame pointers. But for the sake of exceptions, compilers describe
each function with a small program (DWARF's call frame information). Run up to an instruction, it
gives the address at which the frame begins, such as "the stack pointer plus 40", and where in the
frame each register was saved. The return address counts as one of those.
"""

import bisect
import struct
from typing import NamedTuple

from profview.record.threads.elf import Elf

# The only form of the index that linkers write: pairs of 32-bit offsets from its start.
_INDEX_HEADER = b"\x01\x1b\x03\x3b"
_POINTER_BYTES = {0: 8, 2: 2, 3: 4, 4: 8, 10: 2, 11: 4, 12: 8}
_REGISTER_PLUS_OFFSET, _DEREFERENCE = range(0x70, 0x90), b"\x06"


class Location(NamedTuple):
    """An address: an offset from a register, or from the frame's start if there is none."""

    register: int | None
    offset: int
    is_indirect: bool = False
    """Whether the address is stored there instead."""


class Rules(NamedTuple):
    """How to get from one instruction to its caller."""

    function: range
    """The addresses of its function."""
    frame: Location
    saved: dict[int, Location | None]
    """None for a register that is lost. One that is not listed still has the caller's value."""


class _Cursor:
    def __init__(self, elf: Elf, at: int) -> None:
        self._data, self.at = elf.data, at

    def take(self, size: int) -> bytes:
        self.at += size
        return self._data[self.at - size : self.at]

    def fixed(self, size: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def number(self, *, signed: bool = False) -> int:
        """A number in LEB128, which has 7 bits in each byte."""
        value = shift = 0
        while True:
            byte = self._data[self.at]
            value, shift, self.at = value | (byte & 0x7F) << shift, shift + 7, self.at + 1
            if byte < 0x80:
                return value - (1 << shift if signed and byte & 0x40 else 0)

    def expression(self) -> Location | None:
        """The simple kind that realigned stacks and signal handlers have. None for any other."""
        end = self.number() + self.at
        operation, found = self.fixed(1), None
        if operation in _REGISTER_PLUS_OFFSET:
            offset, rest = self.number(signed=True), self.take(end - self.at)
            if rest in (b"", _DEREFERENCE):
                found = Location(operation - _REGISTER_PLUS_OFFSET.start, offset, bool(rest))
        self.at = end
        return found


def rules_at(elf: Elf, address: int) -> Rules | None:
    """None if the file does not describe the instruction at `address`."""
    try:
        return _rules(elf, address)
    except (ValueError, IndexError, KeyError, struct.error):
        return None


def _rules(elf: Elf, address: int) -> Rules | None:
    index = elf.frame_index
    if not index or elf.data[index.offset : index.offset + 4] != _INDEX_HEADER:
        return None

    def entry(number: int) -> tuple[int, ...]:
        return struct.unpack_from("<ii", elf.data, index.offset + 12 + 8 * number)

    [count] = struct.unpack_from("<I", elf.data, index.offset + 8)
    if not (
        after := bisect.bisect(range(count), address - index.address, key=lambda n: entry(n)[0])
    ):
        return None
    function, description = (index.address + offset for offset in entry(after - 1))
    own = _Cursor(elf, elf.offset_of(description))
    own_end = own.fixed(4) + own.at
    # Functions share a common part, which has their units and their first instructions.
    common = _Cursor(elf, own.at - own.fixed(4))
    common_end = common.fixed(4) + common.at
    common.take(5)
    extras = b"".join(iter(lambda: common.take(1).strip(b"\0"), b""))
    machine = _Machine(function, common.number(), common.number(signed=True))
    common.number()
    width = _pointer_bytes(common, extras)
    own.take(width)
    if address not in (extent := range(function, function + own.fixed(width))):
        return None
    if extras:
        own.take(own.number())
    machine.run(common, common_end, address)
    machine.initial = dict(machine.saved)
    machine.run(own, own_end, address)
    return Rules(extent, machine.frame, machine.saved) if machine.frame else None


def _pointer_bytes(common: _Cursor, extras: bytes) -> int:
    """Read the optional fields that the letters `extras` announce."""
    width, end = 8, (common.number() if extras else 0) + common.at
    for letter in extras.decode():
        if letter == "R":
            width = _POINTER_BYTES[common.fixed(1) & 15]
        elif letter == "P":
            common.take(_POINTER_BYTES[common.fixed(1) & 15])
        elif letter == "L":
            common.take(1)
    common.at = end
    return width


class _Machine:
    """Runs the instructions, which have the numbers of DWARF's `DW_CFA_*`."""

    def __init__(self, function: int, code_unit: int, data_unit: int) -> None:
        self._address, self._code_unit, self._data_unit = function, code_unit, data_unit
        self.frame: Location | None = None
        self.saved: dict[int, Location | None] = {}
        self.initial: dict[int, Location | None] = {}
        self._remembered: list[tuple[Location | None, dict[int, Location | None]]] = []

    def run(self, code: _Cursor, end: int, address: int) -> None:
        while code.at < end and self._address <= address:
            self._step(code.fixed(1), code)

    def _step(self, operation: int, code: _Cursor) -> None:
        kind, operand = divmod(operation, 64)
        if kind == 1 or operation in (2, 3, 4):  # advance_loc
            self._address += self._code_unit * (operand if kind else code.fixed(1 << operation - 2))
        elif kind == 2 or operation in (5, 17):  # offset
            register = operand if kind else code.number()
            offset = code.number(signed=operation == 17)
            self.saved[register] = Location(None, offset * self._data_unit)
        elif kind == 3 or operation in (6, 8):  # restore, same_value
            register = operand if kind else code.number()
            self.saved.pop(register, None)
            if register in self.initial and operation != 8:
                self.saved[register] = self.initial[register]
        elif operation in (7, 9):  # undefined, register
            self.saved[code.number()] = None
            if operation == 9:
                code.number()
        elif operation == 10:  # remember_state
            self._remembered.append((self.frame, dict(self.saved)))
        elif operation == 11:  # restore_state
            self.frame, self.saved = self._remembered.pop()
        elif operation == 12:  # def_cfa
            self.frame = Location(code.number(), code.number())
        elif operation == 13 and self.frame:  # def_cfa_register
            self.frame = Location(code.number(), self.frame.offset)
        elif operation == 14 and self.frame:  # def_cfa_offset
            self.frame = Location(self.frame.register, code.number())
        elif operation == 15:  # def_cfa_expression
            self.frame = code.expression()
        elif operation == 16:  # expression
            register = code.number()
            self.saved[register] = code.expression()
        elif operation == 46:  # GNU_args_size
            code.number()
        elif operation:
            raise ValueError("an instruction that compilers do not write")
