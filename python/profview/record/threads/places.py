"""Says what a stack means: which frames are the program's, what it waits for, and in which task."""

import functools
import re
import zlib
from contextlib import suppress
from typing import NamedTuple

from profview.record.hook._profview_hook.user_code import is_user_code
from profview.record.threads.activity import Activity
from profview.record.threads.native_stacks import (
    C_LIBRARY,
    PRESERVED,
    PYTHON_FILE,
    STACK_POINTER,
    Frame,
    Memory,
    is_whole,
)
from profview.record.threads.python_stacks import PythonStack
from profview.record.threads.samples import Sample

# In C, in Fortran, and where Open MPI's function ends in a jump to one of its own.
_MPI = re.compile(
    r"(?:P?MPI_(?=[A-Z][a-z])|p?mpi_(?=\w+_$)|ompi_(?=\w+_f$)|ompi_mpi_(?=init$|finalize$))"
    r"(?!(?i:wtime|wtick))(\w+?)(?:_f08_?|_f|_+)?$"
)
_MPI_POLLING = re.compile(r"MPI_(Test|Iprobe|Improbe|Request_get_status|Win_test|Parrived)")
_LEGION_WAIT = re.compile(
    r"Realm::Event::(external_)?(timed)?wait|Legion::Internal::LgEvent::wait|Realm::Runtime::wait_for_"
)
_GPU_LIBRARY = re.compile(r"lib(cuda|nccl|rccl|amdhip64|hsa-runtime64|ze_\w+)\.so")
_OPENMP_LIBRARY = re.compile(r"lib(gomp|omp|iomp5|nvomp)[.-]")
_NETWORK_LIBRARY = re.compile(
    r"lib(uc[pstm]|fabric|ibverbs|mlx5|cxi|psm|gasnet|mpi|open-|pmix)|mca_"
)
_RUNTIME_LIBRARY = re.compile(r"lib(realm|legion|legate|stdc\+\+|c\+\+|gcc_s|gfortran)")
_RUNTIME_FUNCTION = re.compile(r"(Realm|Legion|legate|std|__gnu_cxx)::|gasnet|_start$|__libc_")
_SPINNING_FUNCTION = re.compile(
    r"_*(sched_yield|u?sleep|(clock_)?nanosleep|pthread_spin_(try)?lock|pthread_mutex_trylock)"
)
_MAX_VARIABLE_BYTES = 32 << 10


class Wait(NamedTuple):
    """A library's function that waits."""

    activity: Activity
    call: str
    depth: int
    """How many native frames are inside the program's call."""

    @property
    def returns_at_once(self) -> bool:
        """Whether the program waits by calling it again and again."""
        return self.activity is Activity.POLLING or bool(_MPI_POLLING.match(self.call))


class Place(NamedTuple):
    """Where a thread is. Either stack may be missing."""

    native: list[Frame]
    python: PythonStack | None
    wait: Wait | None
    own: list[Frame]
    """The program's native frames."""
    variables: int
    """A checksum of what those keep on the stack and in globals."""

    @property
    def registers(self) -> tuple[int | None, ...]:
        """Those of the program's innermost native frame that a call leaves alone."""
        return tuple(map(self.own[0].registers.get, PRESERVED)) if self.own else ()

    @property
    def sends(self) -> frozenset[str]:
        """The functions that start a message. A call that is stuck starts no new ones."""
        inner = self.native[: self.wait.depth] if self.wait else []
        return frozenset(frame.function for frame in inner if "send" in frame.function.lower())


def place_of(sample: Sample | None, python: PythonStack | None, memory: Memory) -> Place:
    """Follow the stack of `sample`."""
    frames = memory.stack(sample) if sample else []
    wait = _wait(frames)
    outer = frames[wait.depth :] if wait else frames
    own = [frame for frame in outer if is_programs(frame, memory)]
    checksum = 0
    if own:
        after = frames[min(frames.index(own[-1]) + 1, len(frames) - 1)]
        top, end = (frame.registers[STACK_POINTER] for frame in (own[0], after))
        with suppress(OSError):
            checksum = zlib.crc32(memory.read(top, min(end - top, _MAX_VARIABLE_BYTES), sample))
        # A library that is linked into the program keeps its own counters among the globals.
        inside = frames[: wait.depth] if wait else []
        if not any(frame.module is own[0].module for frame in inside):
            checksum ^= memory.globals_of(own[0])
    return Place(frames, python, wait, own, checksum)


def is_programs(frame: Frame, memory: Memory) -> bool:
    """The program itself counts even where it is installed."""
    name = frame.module.name
    if PYTHON_FILE.fullmatch(name) or _RUNTIME_FUNCTION.match(frame.function):
        return False
    is_library = _is_transport(frame) or _RUNTIME_LIBRARY.match(name) or name == "_core.abi3.so"
    return frame.module.path == memory.program or (frame.module.is_own and not is_library)


def mpi_function(symbol: str) -> str | None:
    """The name in C of the MPI function that `symbol` is, if it is one."""
    found = _MPI.match(symbol)
    return found and f"MPI_{found[1].capitalize()}"


def _wait(frames: list[Frame]) -> Wait | None:
    """The outermost call of MPI or of a GPU's driver, or else what the innermost frames tell."""
    for depth in range(len(frames), 0, -1):
        frame, callers = frames[depth - 1], frames[depth:]
        if call := mpi_function(frame.function):
            return Wait(Activity.FILE if "_File_" in call else Activity.MPI, call, depth)
        if _GPU_LIBRARY.match(frame.module.name):
            # The driver also has idle threads of its own.
            is_called = any(not C_LIBRARY.match(caller.module.name) for caller in callers)
            return Wait(Activity.GPU, frame.function, depth) if is_called else None
    for depth, frame in enumerate(frames, 1):
        if _LEGION_WAIT.match(frame.function):
            while frames[depth:] and _is_legions(frames[depth]):
                depth += 1
            return Wait(Activity.LEGION, "", depth)
    for depth, frame in enumerate(frames, 1):
        if _OPENMP_LIBRARY.match(frame.module.name):
            return Wait(Activity.LOCK, "OpenMP", depth)
        if not C_LIBRARY.match(frame.module.name):
            break
    if frames and _SPINNING_FUNCTION.match(frames[0].function):
        return Wait(Activity.POLLING, frames[0].function.lstrip("_"), 1)
    return None


def _is_legions(frame: Frame) -> bool:
    name = frame.module.name
    return bool(_RUNTIME_LIBRARY.match(name) or _RUNTIME_FUNCTION.match(frame.function))


def is_runtime_only(place: Place) -> bool:
    """Whether the thread is in Realm, MPI or a driver, and neither copies memory nor runs a task.

    The C library's `memcpy` has no name in most builds of it, unlike its locks and system calls.
    """
    return bool(place.native and not place.own and not place.python) and all(
        _is_transport(frame)
        or frame.module.name.startswith("librealm")
        or frame.function.startswith("Realm::")
        or (C_LIBRARY.match(frame.module.name) and (frame.function or depth))
        for depth, frame in enumerate(place.native)
    )


def asks_for_messages(place: Place) -> bool:
    """Whether the thread is in a library of the network or of a GPU."""
    return any(map(_is_transport, place.native))


def _is_transport(frame: Frame) -> bool:
    name = frame.module.name
    return (
        bool(_NETWORK_LIBRARY.match(name) or _GPU_LIBRARY.match(name)) or "gasnet" in frame.function
    )


def is_interpreting(place: Place) -> bool:
    """Whether the thread is in Python itself, and in none of its libraries of native code."""
    inner = (frame for frame in place.native if not C_LIBRARY.match(frame.module.name))
    return any(PYTHON_FILE.fullmatch(frame.module.name) for frame in [next(inner, None)] if frame)


def task_of(place: Place, own_functions: list[str]) -> str | None:
    """The task that the thread runs, if Realm has started it. The names are outermost first."""
    outer = [frame for frame in reversed(place.native) if not C_LIBRARY.match(frame.module.name)]
    if not (outer and is_whole(place.native)):
        return None
    if "realm" not in (outer[0].module.name + outer[0].function).lower():
        return None
    if own_functions:
        return own_functions[0]
    others = (frame for frame in outer if not (_is_legions(frame) or _is_transport(frame)))
    return next((frame.function for frame in others if "::" in frame.function), None)


@functools.lru_cache(4096)
def is_own_file(path: str) -> bool:
    """Whether `path` is a source file of the program's."""
    return path.startswith("/") and "\0" not in path and is_user_code(path)
