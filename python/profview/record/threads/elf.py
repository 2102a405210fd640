"""Reads a program or a library: where its parts are loaded, and the names of its functions."""

import bisect
import ctypes
import functools
import mmap
import re
import struct
from array import array
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

_HEADER, _SEGMENT = struct.Struct("<32xQQ6xHHHH"), struct.Struct("<IIQQ8xQQ8x")
_SECTION, _SYMBOL = struct.Struct("<4xI16xQQI20x"), struct.Struct("<IB3xQQ")
_LOAD, _FRAME_INDEX, _WRITABLE = 1, 0x6474E550, 2
_ALL_SYMBOLS, _EXPORTED_SYMBOLS, _FUNCTION = 2, 11, 2
_MAX_NAME = 160


class Segment(NamedTuple):
    """A part of the file that is loaded into memory."""

    kind: int
    flags: int
    offset: int
    address: int
    file_bytes: int
    memory_bytes: int


class Elf:
    """A 64-bit ELF file. Its addresses are the file's own, before it is moved to its place."""

    def __init__(self, path: str) -> None:
        with open(path, "rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        if self.data[:6] != b"\x7fELF\x02\x01":
            raise ValueError("it is no 64-bit ELF file")
        segments, sections, size, count, section_size, section_count = _HEADER.unpack_from(
            self.data
        )
        parts = [
            Segment(*_SEGMENT.unpack_from(self.data, segments + size * n)) for n in range(count)
        ]
        self._loaded = [part for part in parts if part.kind == _LOAD]
        self.writable = [part for part in self._loaded if part.flags & _WRITABLE]
        self.frame_index = next((part for part in parts if part.kind == _FRAME_INDEX), None)
        self._sections = range(sections, sections + section_size * section_count, section_size or 1)

    def address_of(self, offset: int) -> int:
        """The address at which the byte at `offset` of the file is loaded."""
        for part in self._loaded:
            if 0 <= offset - part.offset < part.file_bytes:
                return part.address + offset - part.offset
        raise ValueError("that part of the file is not loaded")

    def offset_of(self, address: int) -> int:
        """The reverse of `address_of`."""
        for part in self._loaded:
            if 0 <= address - part.address < part.file_bytes:
                return part.offset + address - part.address
        raise ValueError("that address is not in the file")

    def code(self, address: int, size: int) -> bytes:
        """The bytes from `address` on."""
        offset = self.offset_of(address)
        return self.data[offset : offset + size]

    def function(self, address: int) -> str:
        """The name of the function that holds `address`, or "" if the file does not name it."""
        starts, entries, names = self._functions
        if index := bisect.bisect_right(starts, address):
            name, _, start, size = _SYMBOL.unpack_from(self.data, entries[index - 1])
            if address < start + size:
                return readable(self.data[names + name : self.data.find(b"\0", names + name)])
        return ""

    @functools.cached_property
    def _functions(self) -> tuple["array[int]", "array[int]", int]:
        """Each function's address and the offset of its symbol, in order; and where names begin."""
        sections = [_SECTION.unpack_from(self.data, at) for at in self._sections]
        tables = [each for each in sections if each[0] in (_ALL_SYMBOLS, _EXPORTED_SYMBOLS)]
        if not tables:
            return array("Q"), array("Q"), 0
        _, first, length, names = min(tables)
        symbols = enumerate(_SYMBOL.iter_unpack(self.data[first : first + length]))
        found = sorted(
            start << 32 | number
            for number, (_, info, start, size) in symbols
            if size and info & 15 == _FUNCTION
        )
        entries = array("Q", (first + _SYMBOL.size * (each & 0xFFFFFFFF) for each in found))
        return array("Q", (each >> 32 for each in found)), entries, sections[names][1]


def readable(symbol: bytes) -> str:
    """A function's name as its source spells it, without parameters or template arguments."""
    name = (_demangler()(symbol) if symbol.startswith(b"_Z") else symbol).decode(errors="replace")
    name = name.replace("(anonymous namespace)::", "")
    name = re.sub(r"operator(\(\)|\[]| |[<>=-]+)", "operator_", name)
    # Legion's wrapper of a task may have the task inlined, and names it as a template argument.
    if task := re.search(r"legion_task_wrapper<.*?&\(?([\w:]+)", name):
        return task[1]
    count = 1
    while count:
        name, count = re.subn(r"<[^<>]*>|\([^()]*\)( const)?| ?\[[^][]*\]", "", name)
    return name.strip().rpartition(" ")[2].partition("@")[0][:_MAX_NAME]


@functools.cache
def _demangler() -> Callable[[bytes], bytes]:
    with suppress(OSError, AttributeError):
        demangle, free = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"], ctypes.CDLL(None).free
        demangle.restype = ctypes.c_void_p

        def demangled(symbol: bytes) -> bytes:
            if not (text := demangle(symbol, None, None, None)):
                return symbol
            name = ctypes.string_at(text)
            free(ctypes.c_void_p(text))
            return name

        return demangled
    return bytes
