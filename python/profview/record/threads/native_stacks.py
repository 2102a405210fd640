"""Works out the call stack of native code on x86-64, from a sample and the process's memory."""

import bisect
import os
import re
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from profview.record.hook._profview_hook.interpreter import read
from profview.record.hook._profview_hook.user_code import is_installed
from profview.record.threads.call_frames import Location, Rules, rules_at
from profview.record.threads.elf import Elf
from profview.record.threads.samples import Sample

IS_SUPPORTED = os.uname().machine == "x86_64"
FRAME_POINTER, STACK_POINTER, INSTRUCTION = 6, 7, 16
# The registers that a call leaves as they were, and in which loops therefore count.
PRESERVED = (3, 6, 12, 13, 14, 15)
_MAX_FRAMES, _MAX_CACHED, _MAX_SCANNED_BYTES, _MAX_DATA_BYTES = 200, 20_000, 64 << 10, 256 << 10
_MAPPING = re.compile(rb"^(\w+)-(\w+) ..x. (\w+) \S+ (\d+) *(.*)$", re.MULTILINE)
# `push rbp; mov rbp, rsp`, more pushes, and `sub rsp, N`, as code without optimization begins.
_PROLOGUE = re.compile(
    rb"(?:\xf3\x0f\x1e\xfa)?\x55\x48\x89\xe5((?:\x41?[\x50-\x57])*)"
    rb"(?:\x48\x83\xec(.)|\x48\x81\xec(....))?",
    re.DOTALL,
)
_CALL = re.compile(
    rb"(\xe8....|\xff[\x10-\x17\xd0-\xd7]|\xff[\x50-\x57]..?|\xff[\x15\x90-\x97].{4,5})\Z",
    re.DOTALL,
)
PYTHON_FILE = re.compile(r"(lib)?python[\d.]*[dt]?(\.so.*)?")

C_LIBRARY = re.compile(r"(libc|libpthread|librt|ld-linux|ld-musl)[.-]")


class Module:
    """A program or a library, which all the processes that have loaded it share."""

    def __init__(self, path: str, opened: str) -> None:
        self.path, self.name, self.elf = path, os.path.basename(path), Elf(opened)
        self.is_own = not (is_installed(path) or PYTHON_FILE.fullmatch(self.name))
        self._known: dict[int, tuple[Rules | None, str]] = {}
        self._changed_ns = os.stat(opened).st_mtime_ns

    def is_on_disk(self) -> bool:
        """Whether its path still leads to the file that was loaded."""
        with suppress(OSError):
            return os.stat(self.path).st_mtime_ns == self._changed_ns
        return False

    def at(self, address: int) -> tuple[Rules | None, str]:
        """The rules of the instruction at `address`, and the name of its function."""
        if address not in self._known:
            if len(self._known) > _MAX_CACHED:
                self._known.clear()
            self._known[address] = rules_at(self.elf, address), self.elf.function(address)
        return self._known[address]


_modules = WeakValueDictionary[tuple[str, int], Module]()


class Frame(NamedTuple):
    """A call in progress."""

    module: Module
    address: int
    """In the module's file: inside the instruction that runs, or that made the next call."""
    function: str
    registers: dict[int, int]


def is_whole(frames: list[Frame]) -> bool:
    """Whether a stack was followed to the start of its thread."""
    return len(frames) > 1 and bool(
        frames[-1].function == "_start"
        or C_LIBRARY.match(frames[-1].module.name)
        or len(frames) == _MAX_FRAMES
    )


class _Mapping(NamedTuple):
    start: int
    stop: int
    offset: int
    inode: int
    path: str


class Memory:
    """The memory of the process `pid`. Without the right to read it, only samples are used."""

    def __init__(self, pid: int) -> None:
        self._folder = Path(f"/proc/{pid}")
        self._mappings: list[_Mapping] = []
        self._modules: dict[_Mapping, Module | None] = {}
        self._descriptor: int | None = None
        self._is_current = False
        self._globals: dict[Module, int] = {}
        self.program = ""
        """The path of the file that the process runs."""

    def __enter__(self) -> None:
        """Open it for one look. A descriptor that was kept would not follow an `exec`."""
        self._is_current, self._globals = False, {}
        with suppress(OSError):
            self.program = os.readlink(self._folder / "exe")
            self._descriptor = os.open(self._folder / "mem", os.O_RDONLY)

    def __exit__(self, *_: object) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None

    def read(self, address: int, size: int, sample: Sample | None = None) -> bytes:
        """Bytes as they were in `sample`, or else as they are now. OSError if there are none."""
        start = address - sample.registers[STACK_POINTER] if sample else -1
        if sample and 0 <= start <= len(sample.stack) - size:
            return sample.stack[start : start + size]
        if self._descriptor is None:
            raise OSError("the memory cannot be read")
        return read(self._descriptor, address, size)

    def globals_of(self, frame: Frame) -> int:
        """A checksum of the first globals of a frame's module. Fortran keeps most there."""
        if frame.module not in self._globals:
            moved, checksum = frame.registers[INSTRUCTION] - frame.address & ~0xFFF, 0
            with suppress(OSError):
                for part in frame.module.elf.writable:
                    data = self.read(moved + part.address, min(part.memory_bytes, _MAX_DATA_BYTES))
                    checksum = zlib.crc32(data, checksum)
            self._globals[frame.module] = checksum
        return self._globals[frame.module]

    def stack(self, sample: Sample) -> list[Frame]:
        """The frames, the innermost first, for as far as they can be followed."""
        registers, frames = sample.registers, list[Frame]()
        with suppress(OSError, KeyError, ValueError, struct.error):
            while len(frames) < _MAX_FRAMES:
                if not (found := self.code_at(registers[INSTRUCTION] - bool(frames))):
                    break
                module, address = found
                rules, function = module.at(address)
                frames.append(Frame(module, address, function, registers))
                if not rules:
                    break
                if rules.frame.register == FRAME_POINTER and FRAME_POINTER not in registers:
                    pointer = self._frame_pointer(frames[-1], rules, sample)
                    registers = registers | {FRAME_POINTER: pointer}
                registers = self._caller(rules, registers, sample)
        return frames

    def _word(self, address: int, sample: Sample) -> int:
        return int.from_bytes(self.read(address, 8, sample), "little")

    def _caller(self, rules: Rules, registers: dict[int, int], sample: Sample) -> dict[int, int]:
        def address(location: Location, start: int = 0) -> int:
            base = start if location.register is None else registers[location.register]
            at = base + location.offset
            return self._word(at, sample) if location.is_indirect else at

        start = address(rules.frame)
        caller = {each: registers[each] for each in PRESERVED if each in registers}
        for register, location in rules.saved.items():
            caller.pop(register, None)
            if location and (register in PRESERVED or register == INSTRUCTION):
                # What a function has already restored lies below the copy of the stack.
                with suppress(OSError):
                    at = address(location, start)
                    is_restored = at < registers[STACK_POINTER] and register in registers
                    caller[register] = (
                        registers[register] if is_restored else self._word(at, sample)
                    )
        return caller | {STACK_POINTER: start}

    def _frame_pointer(self, frame: Frame, rules: Rules, sample: Sample) -> int:
        """Find the one register that /proc does not tell of a blocked thread, and stacks need.

        The function's first instructions usually tell the size of its frame. Failing that, the
        frame ends at the first address on the stack that follows a call of this very function, or
        a call through a pointer from which the stack can be followed to its end.
        """
        top = frame.registers[STACK_POINTER]
        if begun := _PROLOGUE.match(frame.module.elf.code(rules.function.start, 32)):
            pushes = len(begun[1].replace(b"\x41", b""))
            pointer = top + 8 * pushes + int.from_bytes(begun[2] or begun[3] or b"", "little")
            if self.call_before(self._word(pointer + 8, sample)):
                return pointer
        function = frame.registers[INSTRUCTION] - frame.address + rules.function.start
        for pointer in range(top, top + _MAX_SCANNED_BYTES, 8):
            back = self._word(pointer + 8, sample)
            call = self.call_before(back)
            target = back + int.from_bytes(call[1:], "little", signed=True)
            if call.startswith(b"\xe8") and target in (function, function - 1):
                return pointer
            if call and not (call.startswith(b"\xe8") and self._is_function(target)):
                caller = self._caller(rules, frame.registers | {FRAME_POINTER: pointer}, sample)
                if is_whole(self.stack(Sample(caller | {INSTRUCTION: back - 1}, b""))):
                    return pointer
        raise ValueError("the frame's end is not found")

    def _is_function(self, address: int) -> bool:
        """False for the stubs through which a library is called."""
        found = self.code_at(address)
        return not found or bool(found[0].at(found[1])[1])

    def call_before(self, address: int) -> bytes:
        """The call that would return to `address`, or nothing if there is none."""
        with suppress(ValueError):
            if found := self.code_at(address - 7):
                call = _CALL.search(found[0].elf.code(found[1], 7))
                return call[1] if call else b""
        return b""

    def code_at(self, address: int) -> tuple[Module, int] | None:
        """The module that is loaded at `address`, and the same address in its file."""
        index = bisect.bisect(self._mappings, address, key=lambda each: each.start)
        if not index or address >= (mapping := self._mappings[index - 1]).stop:
            if self._is_current:
                return None
            self._read_mappings()
            return self.code_at(address)
        if mapping not in self._modules:
            self._modules[mapping] = self._open(mapping)
        module = self._modules[mapping]
        offset = address - mapping.start + mapping.offset
        return (module, module.elf.address_of(offset)) if module else None

    def _read_mappings(self) -> None:
        self._is_current = True
        self._mappings = [
            _Mapping(int(start, 16), int(stop, 16), int(offset, 16), int(inode), os.fsdecode(path))
            for start, stop, offset, inode, path in _MAPPING.findall(
                (self._folder / "maps").read_bytes()
            )
        ]
        self._modules = {key: self._modules[key] for key in self._mappings if key in self._modules}

    def _open(self, mapping: _Mapping) -> Module | None:
        """A file that was replaced is named "PATH (deleted)", and so is never taken for the new."""
        key = mapping.path, mapping.inode
        with suppress(OSError, ValueError, struct.error):
            if not (module := _modules.get(key)):
                inside = "exe" if mapping.path == self.program else f"root{mapping.path}"
                opened = f"{self._folder}/{inside}"
                # Opening a device may have effects.
                if not os.path.isfile(opened):
                    return None
                module = _modules[key] = Module(mapping.path, opened)
            return module
        return None
