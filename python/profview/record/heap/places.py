"""Says whose a sampled block is: which frames of its stack are the program's, and what they called.

A block's innermost frames are those of the allocator, of a container or of MPI, which nobody can
edit. The place is the innermost line of the program's own. Finding lines takes a run of
`addr2line`, which can be slow, so it is done in two steps. `place_of` keeps only the frames in the
program's own files, which merges most stacks at once. `described` later gives those their lines.
"""

import functools
import os
import re
from contextlib import suppress
from typing import Any, NamedTuple

from profview.record.heap.table import Stack
from profview.record.hook._profview_hook.user_code import is_installed
from profview.record.threads import source_lines
from profview.record.threads.native_stacks import C_LIBRARY, PYTHON_FILE, Frame, Memory, Module
from profview.record.threads.places import is_own_file, is_programs, mpi_function
from profview.record.threads.source_lines import Line

_MAX_FRAMES = 16
_INTERPRETER = "_PyEval_EvalFrameDefault"
_LANGUAGE_LIBRARY = re.compile(r"lib(stdc\+\+|c\+\+|gcc_s|gfortran)|profview-heap")
# A healthy job's runtimes, compilers and imports grow for a long time, and so does the recorder.
_RUNTIME_LIBRARY = re.compile(r"ld-linux|lib(realm|legion|legate|cupynumeric|nvrtc|cuda|LLVM|llvm)")
_RUNTIME_FUNCTION = re.compile(r"(Realm|Legion|legate)::")
_RUNTIME_FILE = re.compile(r"importlib|/(legate|cupynumeric|cunumeric|numba|_profview_hook)/")
# These are compiled into the program, wherever they are installed.
_LIBRARY_SOURCE = re.compile(
    r"/include/(c\+\+|boost|legion|realm|legate|mpi|thrust|pybind11)\b|/Eigen/src/|/Kokkos_\w+\.hpp"
    r"|/runtime/(legion|realm|mappers)\b|/libgfortran/|/libstdc\+\+-v3/"
)
_FORTRAN = re.compile(r"(?i)\.f(or|\d\d)?$")
_PACKAGE = re.compile(r"/(?:site|dist)-packages/(\w+)")
# The program's own `xmalloc` is no more the place than `malloc` is.
_ALLOCATOR = re.compile(r"(?i)(malloc|calloc|realloc|memalign|strn?dup|operator_new)_?$")


class Code(NamedTuple):
    """A call in a program or a library."""

    module: Module
    address: int
    function: str

    @property
    def frame(self) -> Frame:
        """The same, as the modules for threads take it."""
        return Frame(*self, {})


class Place(NamedTuple):
    """All the stacks that have the same frames of the program's own. The innermost come first."""

    native: tuple[Code, ...] = ()
    python: tuple[Line, ...] = ()
    call: str = ""
    """The function of MPI's, or else of any library's, that the program called."""
    library: str = ""
    """The innermost library or Python package that is not the language's own."""
    is_in_runtime: bool = False


def place_of(stack: Stack, memory: Memory, folder: str) -> Place:
    """`folder` is the working directory of the process."""
    native = [*filter(None, (_code(memory, address) for address in stack.return_addresses))]
    functions = [code.function for code in native]
    # The native frames further out only started Python.
    if stack.python and _INTERPRETER in functions:
        native = native[: functions.index(_INTERPRETER)]
    in_mpi = max((at + 1 for at, it in enumerate(native) if mpi_function(it.function)), default=0)
    own = [code for code in native[in_mpi:] if is_programs(code.frame, memory)]
    inner = native[: native.index(own[0], in_mpi)] if own else native
    lines = [line._replace(file=_absolute(folder, line.file)) for line in stack.python]
    own_lines = [line for line in lines if is_own_file(line.file)]
    inner_lines = [] if own else lines[: lines.index(own_lines[0])] if own_lines else lines
    libraries = (_library(code.module) for code in inner if not _is_languages(code.module.name))
    call = inner[-1].function if own and inner else ""
    return Place(
        native=tuple(dict.fromkeys(own))[:_MAX_FRAMES],
        python=tuple(dict.fromkeys(own_lines))[:_MAX_FRAMES],
        call=(in_mpi and mpi_function(native[in_mpi - 1].function)) or call,
        library=next(libraries, ""),
        is_in_runtime=any(map(_is_runtimes, inner))
        or any(_RUNTIME_FILE.search(line.file) for line in inner_lines),
    )


def look_up_lines(places: list[Place]) -> None:
    """Run `addr2line`, except on a file that has been built again since it was loaded."""
    codes = {code for place in places for code in place.native}
    current = {module for module in {code.module for code in codes} if module.is_on_disk()}
    source_lines.look_up(code.frame for code in codes if code.module in current)


def described(place: Place) -> dict[str, Any]:
    """The place's fields in the recording, after `look_up_lines`."""
    native = [line for code in place.native for line in _lines_of(code)]
    # gfortran writes a `main` of its own, which calls the program.
    if native[1:] and native[-1].function == "main" and _FORTRAN.search(native[-1].file):
        del native[-1]
    lines = [*(line for line in native if _is_own_source(line.file)), *place.python]
    while lines[1:] and _ALLOCATOR.search(lines[0].function):
        del lines[0]
    # Without its own lines, the program's native code must not be blamed on the script's.
    unnamed = next(iter(place.native), None) if not native else None
    return {
        "stack": [(it.file, it.number, _in_source(it.function)) for it in reversed(lines)],
        "function": unnamed and _in_source(unnamed.function),
        "file": unnamed and unnamed.module.name,
        "call": place.call.replace("operator_", "operator ") or None,
        "library": place.library or None,
        "is_in_runtime": place.is_in_runtime,
    }


def _lines_of(code: Code) -> list[Line]:
    """`addr2line` gives a static function that was inlined the name of the one that it is in."""
    lines = source_lines.lines_of(code.frame)
    if lines[1:] and lines[0].function == lines[-1].function and not _FORTRAN.search(lines[0].file):
        return [lines[0]._replace(function="an inlined function"), *lines[1:]]
    return lines


def _code(memory: Memory, return_address: int) -> Code | None:
    with suppress(OSError, ValueError):
        if found := memory.code_at(return_address - 1):
            return _named(*found)
    return None


@functools.lru_cache(1 << 16)
def _named(module: Module, address: int) -> Code:
    return Code(module, address, module.elf.function(address))


def _absolute(folder: str, file: str) -> str:
    return file if file.startswith("<") else os.path.normpath(os.path.join(folder, file))


def _is_languages(name: str) -> bool:
    return bool(
        C_LIBRARY.match(name) or _LANGUAGE_LIBRARY.match(name) or PYTHON_FILE.fullmatch(name)
    )


def _library(module: Module) -> str:
    package = _PACKAGE.search(module.path)
    return package[1] if package else module.name


def _is_runtimes(code: Code) -> bool:
    return bool(_RUNTIME_LIBRARY.match(code.module.name) or _RUNTIME_FUNCTION.match(code.function))


@functools.lru_cache(4096)
def _is_own_source(path: str) -> bool:
    """The file need not be on this host."""
    return "\0" not in path and not _LIBRARY_SOURCE.search(path) and not is_installed(path)


def _in_source(function: str) -> str:
    """Without what gfortran and the optimizer add to a name."""
    return re.sub(r"^__\w+?_MOD_|\..*", "", function).replace("MAIN__", "main")
