"""Reads the call stack of a thread of the job, from outside its process.

A sampler inside the job would hold references to its frames, and so could be the one to free a
frame's arrays, on a thread where Legate does not allow that. Even a thread that holds none can run
the garbage collector. This reader only copies bytes through a read-only descriptor. It cannot
change the job, needs no GIL, and so also sees a thread that hangs with the GIL held.

The thread is not stopped, so it may return while it is read. Each pointer is checked, and a
sample that does not add up is dropped.
"""

from __future__ import annotations

import bisect
import dis
import sys
from types import CodeType
from typing import NamedTuple

from .interpreter import (
    FRAME_BYTES,
    INTEGER,
    LINE_TABLE,
    POINTER_MASK,
    WORD,
    Layout,
    position,
    read,
)

_MAX_FRAMES, _MAX_CODES, _MAX_BYTES = 2000, 20_000, 1 << 20
# Where every object has its type, and a string or bytes its length.
_TYPE, _LENGTH = WORD.size, 2 * WORD.size


class Frame(NamedTuple):
    """A call in progress."""

    file: str
    function: str
    line: int


class _Code(NamedTuple):
    starts: list[int]
    """The offset at which each run of one line's instructions starts."""
    frames: list[Frame]


class StackReader:
    """Reads the process whose memory is open as `memory`, and that has `code_type` there."""

    def __init__(self, memory: int, layout: Layout, code_type: int) -> None:
        self._memory, self._layout, self._code_type = memory, layout, code_type
        self._codes: dict[tuple[int, ...], _Code] = {}

    def stack(self, thread_state: int) -> tuple[Frame, ...] | None:
        """The frames of a thread, the innermost first. None if they changed as they were read."""
        layout, frames, address = self._layout, [], thread_state
        try:
            for offset in layout.innermost:
                address = _word(read(self._memory, address + offset, WORD.size), 0)
            for _ in range(_MAX_FRAMES):
                if not address:
                    break
                raw = read(self._memory, address, FRAME_BYTES)
                at = _word(raw, layout.code) & POINTER_MASK
                # Where native code calls Python, there is a frame with no code, or a shim's.
                if (code := self._code(at)) and code.frames[0].file != "<shim>":
                    index = bisect.bisect_right(code.starts, position(raw, layout.position, at))
                    frames.append(code.frames[max(index - 1, 0)])
                address = _word(raw, layout.caller)
        except (OSError, ValueError, KeyError, IndexError):
            return None
        return tuple(frames)

    def is_python(self, code: int) -> bool:
        """Whether `stack` lists a frame that has the address `code` for its code."""
        found = self._code(code)
        return found is not None and found.frames[0].file != "<shim>"

    def _code(self, address: int) -> _Code | None:
        layout, raw = self._layout, read(self._memory, address, CodeType.__basicsize__)
        if _word(raw, _TYPE) != self._code_type:
            return None
        # An address is used again once its code is freed, so the parts are in the key.
        file, function, table = (_word(raw, at) for at in layout[4:7])
        first_line = INTEGER.unpack_from(raw, layout.first_line)[0]
        key = address, file, function, table, first_line
        if key not in self._codes:
            if len(self._codes) > _MAX_CODES:
                self._codes.clear()
            names = self._text(file), self._text(function)
            starts = _line_starts(self._content(table, b"", 1), first_line) or [(0, first_line)]
            self._codes[key] = _Code(
                [offset for offset, _ in starts], [Frame(*names, line) for _, line in starts]
            )
        return self._codes[key]

    def _text(self, address: int) -> str:
        state = read(self._memory, address + 4 * WORD.size, 1)[0]
        width, is_ascii = state >> 2 & 7, state >> 6 & 1
        like, encoding = _TEXTS[0 if is_ascii else width]
        return self._content(address, like, width).decode(encoding, "surrogatepass")

    def _content(self, address: int, like: str | bytes, width: int) -> bytes:
        """The items of a string or bytes, which lie after a header as long as that of `like`."""
        size = _word(read(self._memory, address + _LENGTH, WORD.size), 0) * width
        if size > _MAX_BYTES:
            raise ValueError
        header = sys.getsizeof(like) - (len(like) + 1) * width
        return read(self._memory, address + header, size) if size else b""


# For ASCII, and for each width of a character: a new string of that kind, and its encoding.
_TEXTS = {
    width: (chr(point) * 2, encoding)
    for width, point, encoding in (
        (0, 0x41, "ascii"),
        (1, 0xE9, "latin-1"),
        (2, 0x100, "utf-16"),
        (4, 0x10000, "utf-32"),
    )
}


def _word(raw: bytes, at: int) -> int:
    return int(WORD.unpack_from(raw, at)[0])


def _line_starts(table: bytes, first_line: int) -> list[tuple[int, int]]:
    """Has Python itself decode a table of lines, whose format also changes with its release."""
    parts: dict[str, object] = {LINE_TABLE: table, "co_firstlineno": first_line}
    if sys.version_info < (3, 10):
        # That decoder stops at the end of the bytecode.
        parts["co_code"] = bytes(2 * sum(table[::2]) + 2)
    code = _word.__code__.replace(**parts)  # type: ignore[arg-type]
    return [(offset, line) for offset, line in dis.findlinestarts(code) if line]
