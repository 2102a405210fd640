"""Samples what the program's variables keep, in a Python that has imported NumPy or PyTorch.

Each sample is one walk, and a line in the recording, so a killed job keeps all but its last
moments. The walks earn their time: they may have taken `_BUDGET` of the process's life at any
moment. One that runs out of time is wasted, so a walk starts only once it can afford several times
what the last one took. What was saved up is spent slowly, or the samples would come in bunches.
They fall on round times of the system's clock, so that the ranks of a job all pause together.
"""

from __future__ import annotations

import _thread
import atexit
import gc
import json
import math
import os
import sys
import time
import traceback
import zlib
from collections.abc import Callable
from pathlib import Path
from types import BuiltinFunctionType, FrameType, ModuleType
from typing import Any

from . import VARIABLE_NOTES, losses, space
from .array_sizes import gpu_pools
from .files import make_folder
from .places import Places
from .ranks import rank_of
from .timer_thread import TimerThread, among_threads, on_main_thread, pending_call
from .variable_paths import Held, Naming, Scope
from .variable_walk import Classes, OutOfTimeError, Walk, is_ours

# The share of the time for walks. With what each costs the other thread, that stays under 1%.
_BUDGET, _THREAD_SECONDS = 0.009, 1e-4
_MIN_WALK_SECONDS, _MAX_WALK_SECONDS = 0.0003, 0.25
# A walk needs credit for so many of the last one. Savings speed the walks up by at most `_HASTE`.
_RESERVE, _HASTE = 3, 2
# A younger process cannot afford to open each of many data frames, futures or figures.
_BRIEF_SECONDS = 30
# After a walk has run out of time, the next ones hurry for as long, and until it is so much older.
_HURRY_FACTOR = 4
# A main thread that has not answered for this long is waiting. No thread waits long for a walk.
_ANSWER_SECONDS, _TURN_SECONDS = 0.05, 1
# The last walk may take this long in any case.
_EXIT_SECONDS = 0.01
# The time between walks is a share of the process's life, within these limits.
_INTERVAL_SHARE, _MIN_INTERVAL, _MAX_INTERVAL = 1 / 128, 1 / 64, 32
# A sample has the largest variables of each memory. A process has no file until they are larger.
_MAX_VARIABLES, _MIN_BYTES, _MIN_FIRST_BYTES = 12, 64 << 10, 1 << 20
_MAX_NOTES, _MAX_FILES = 200, 2000
_EVIDENCE = "the samples of variables"
_GLOBALS = vars(ModuleType)["__dict__"].__get__
# What libraries keep for the program: the module, its variable, and how a program spells that.
_LIBRARY_VARIABLES = (("logging", "root", "logging."), ("sys", "last_value", "sys."))
# A forked child must not call these, whose locks and threads are its parent's.
_UNSAFE_AFTER_FORK = ("legate.core", "cupy", "torch")


def start(folder: str, began: float) -> None:
    """Begin the samples, unless this Python has no GIL, or has had its threads replaced."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    if has_gil and type(_thread.start_new_thread) is BuiltinFunctionType:
        losses.store_in(Path(folder))
        with losses.warn_on_error(_EVIDENCE):
            _Sampler(Path(folder), began)


class _Program:
    """Finds the program's own modules. The disk is asked once for each package."""

    def __init__(self) -> None:
        self.places = Places(os.getcwd(), sys.path)
        self.places.find_program(
            [frame.f_code.co_filename for frame in _stack(sys._getframe())][::-1]
        )
        self.modules = {"__main__"}
        self._packages: dict[str, bool] = {}
        self._files: dict[str, str] = {}
        self._seen: set[str] = set()

    def scopes(self, deadline: float) -> list[tuple[str, dict[str, Any], str]]:
        """The name, the globals and the file of each, with `__main__` first."""
        if len(self._seen) != len(sys.modules):
            names = {*sys.modules}
            self._seen &= names
            for name in names - self._seen:
                self._add(name, deadline)
                self._seen.add(name)
        found = []
        for name in sorted(self.modules, key=lambda name: (name != "__main__", name)):
            variables = _globals(sys.modules.get(name))
            # Python deletes the file of `__main__` before the exit handlers run.
            if type(file := variables.get("__file__")) is str:
                self._files[name] = self.places.path(file)
            found.append((name, variables, self._files.get(name, "")))
        return found

    def _add(self, name: str, deadline: float) -> None:
        package = name.partition(".")[0] if type(name) is str else ""
        if package not in self._packages and (
            file := _globals(sys.modules.get(name)).get("__file__")
        ):
            if time.thread_time() > deadline:
                raise OutOfTimeError
            self._packages[package] = type(file) is str and bool(self.places.path(file))
        if self._packages.get(package):
            self.modules.add(name)


def _globals(module: Any) -> dict[str, Any]:
    return _GLOBALS(module) or {} if issubclass(type(module), ModuleType) else {}


def _stack(frame: FrameType | None) -> list[FrameType]:
    """The outermost first."""
    frames = []
    while frame:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


class _Sampler:
    def __init__(self, folder: Path, began: float) -> None:
        self._folder, self._host, rank = folder, os.uname().nodename, rank_of(os.environ)
        self._rank, self._start = rank and rank.number, began
        self._notes = make_folder(folder / VARIABLE_NOTES)
        self._room = space.Space.of(folder, (rank and rank.size) or 1).room(space.VARIABLES)
        self._program, self._classes, self._naming = _Program(), Classes(), Naming()
        self._libraries: set[str] = set()
        self._first_bytes: dict[tuple[str, Scope], float] = {}
        self._noted: dict[tuple[str, Scope], str] = {}
        self._thresholds: tuple[int, int, int] | None = None
        self._is_over = False
        self._turn = _thread.allocate_lock()
        self._forks: list[None] = []
        self._wake = pending_call(self)
        self._begin(max(0, time.time() - began), usual_threads=1, inherited_bytes=0)
        atexit.register(self._at_exit)
        os.register_at_fork(after_in_child=self._in_child)
        # These releases warn of a fork in a process that has threads, so ours steps aside.
        if sys.version_info >= (3, 12):
            os.register_at_fork(before=self._before_fork, after_in_parent=self._forks.clear)
            os.register_at_fork(after_in_parent=self._wake)

    def _begin(self, age: float, usual_threads: int, inherited_bytes: float | None) -> None:
        """Start on this process. With no `inherited_bytes`, the first walk will tell them."""
        self._pid, self._main_thread = os.getpid(), _thread.get_ident()
        self._file = str(self._folder / f"variables_{self._host}_{self._pid}.jsonl")
        self._usual_threads, self._inherited_bytes = usual_threads, inherited_bytes
        self._began, self._has_file = time.monotonic() - age, False
        self._spent, self._cost, self._due = 0.0, _MIN_WALK_SECONDS, 0.0
        self._hurry_until = 0.0
        self._thread: TimerThread | None = None
        self._schedule(is_main=True)

    def __bool__(self) -> bool:
        """The pending call."""
        if self._is_over or self._forks or os.getpid() != self._pid:
            return False
        # Inside a function under `torch.compile`, PyTorch would compile the walk's functions.
        compiler: Any = "torch._dynamo" in sys.modules and sys.modules.get(
            "torch._C._dynamo.eval_frame"
        )
        compiling = compiler and compiler.set_eval_frame(None)
        try:
            # A debugger would step into each walk.
            self._is_over |= sys.gettrace() is not None
            self._main_thread = _thread.get_ident()
            self._in_turn(lambda: self._sample_if_due(is_main=True))
        finally:
            if compiler:
                compiler.set_eval_frame(compiling)
        return False

    def _while_main_waits(self) -> None:
        """On the timer's thread, which no error may end."""
        with losses.warn_on_error(f"the rest of {_EVIDENCE}"):
            self._in_turn(lambda: self._sample_if_due(is_main=False))

    def _in_turn(self, work: Callable[[], None]) -> None:
        """Keeps the two threads' walks apart, and their errors from the program."""
        # The other walk may be held up by a finalizer, which waits for this thread.
        if not self._turn.acquire(True, _TURN_SECONDS):
            return
        try:
            work()
        except Exception as error:
            if not is_ours(error):
                raise
            # Another thread may change a container, and the program may be at its own limits.
            if not isinstance(error, (RuntimeError, MemoryError)):
                self._is_over = True
                losses.warn_missing(f"the rest of {_EVIDENCE}", type(error).__name__)
        finally:
            self._turn.release()

    def _sample_if_due(self, *, is_main: bool) -> None:
        try:
            if not self._is_over and time.monotonic() >= self._due and self._shortfall() <= 0:
                self._sample("running", self._credit())
        finally:
            self._schedule(is_main=is_main)

    def _before_fork(self) -> None:
        self._forks.append(None)
        self._stop_thread()

    def _in_child(self) -> None:
        """Go on in a worker of `multiprocessing`. Any other child is left without a thread."""
        self._resume_collector()
        caller = sys._getframe().f_back
        is_worker = caller and caller.f_globals.get("__package__") == "multiprocessing"
        is_unsafe = self._turn.locked() or any(map(sys.modules.__contains__, _UNSAFE_AFTER_FORK))
        if is_worker and not is_unsafe and not self._is_over:
            self._forks.clear()
            with losses.warn_on_error(f"{_EVIDENCE} in a worker"):
                # Python's count of threads still has those of the parent.
                self._begin(0, _thread._count() + 1, None)

    def _at_exit(self) -> None:
        if not self._is_over and os.getpid() == self._pid:
            self._is_over = True
            has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
            seconds = _MAX_WALK_SECONDS if has_failed else max(self._credit(), _EXIT_SECONDS)
            self._in_turn(lambda: self._sample("exception" if has_failed else "exit", seconds))
        self._stop_thread()

    def _stop_thread(self) -> None:
        thread, self._thread = self._thread, None
        if thread and os.getpid() == self._pid:
            thread.stop()

    def _age(self) -> float:
        return time.monotonic() - self._began

    def _credit(self) -> float:
        return _BUDGET * self._age() - self._spent

    def _shortfall(self) -> float:
        return min(_RESERVE * self._cost, _MAX_WALK_SECONDS) - self._credit()

    def _schedule(self, *, is_main: bool) -> None:
        """Unless `is_main`, the main thread has yet to answer the last call, and needs no other."""
        if self._is_over or self._forks:
            return
        self._spent += _THREAD_SECONDS
        usual = min(max(_INTERVAL_SHARE * self._age(), _MIN_INTERVAL), _MAX_INTERVAL)
        steady = (self._cost + _THREAD_SECONDS) / _BUDGET / _HASTE
        interval = 2.0 ** math.ceil(math.log2(max(usual, steady)))
        wait = max(self._shortfall() / _BUDGET, interval / 2)
        seconds = wait + (-time.time() - wait) % interval
        # A program that forks all the time must not put the next sample off for ever.
        if self._due <= (now := time.monotonic()):
            self._due = now + seconds
        seconds, aside = self._due - now, among_threads(self._while_main_waits, self._usual_threads)
        thread = self._thread = self._thread or TimerThread()
        if is_main:
            thread.schedule((seconds, on_main_thread(self._wake)), (_ANSWER_SECONDS, aside))
        else:
            thread.schedule((seconds, aside))

    def _sample(self, moment: str, seconds: float) -> None:
        began, thresholds = time.thread_time(), gc.get_threshold()
        is_last_try = moment != "running" or seconds >= _MAX_WALK_SECONDS
        is_collector_off = not (gc.isenabled() and thresholds[0])
        try:
            # The walk's own objects must not set off a collection, which would run finalizers.
            self._thresholds = thresholds
            gc.set_threshold(0)
            self._take(moment, min(seconds, _MAX_WALK_SECONDS), is_last_try, is_collector_off)
        finally:
            self._resume_collector()
            self._cost = max(time.thread_time() - began, _MIN_WALK_SECONDS)
            self._spent += self._cost

    def _resume_collector(self) -> None:
        """Also in a child that was forked during a walk. What another thread has set stays."""
        if self._thresholds and not gc.get_threshold()[0]:
            gc.set_threshold(self._thresholds[0])
        self._thresholds = None

    def _take(self, moment: str, seconds: float, is_last_try: bool, is_collector_off: bool) -> None:
        program, now, is_whole, files = self._program, time.time_ns(), True, []
        # To add up and write what the walk has found takes time too.
        walk = Walk(self._classes, program.modules, program.places.path, seconds * 0.7)
        walk.is_brief = self._age() < _BRIEF_SECONDS
        walk.is_hurried = self._age() < self._hurry_until
        try:
            scopes = program.scopes(time.thread_time() + seconds * 0.7)
            files = [file for *_, file in scopes if file]
            self._walk(walk, scopes, moment, is_collector_off)
        except OutOfTimeError:
            is_whole = False
            if files:
                self._hurry_until = max(_BRIEF_SECONDS, _HURRY_FACTOR * self._age())
        if is_whole or is_last_try:
            held = self._naming.held(walk.paths, [*walk.buffers.values()])
            self._libraries |= {buffer.library for buffer, *_ in walk.buffers.values()}
            self._write({"time_ns": now, "moment": moment, "is_whole": is_whole}, held, files)
        for path in walk.paths.all:
            path.children.clear()  # Cycles would be left for the program's collector.

    def _walk(
        self,
        walk: Walk,
        scopes: list[tuple[str, dict[str, Any], str]],
        moment: str,
        is_collector_off: bool,
    ) -> None:
        for name, variables, file in scopes:
            prefix = "" if name == "__main__" else f"{name.rpartition('.')[2]}."
            walk.scope([*variables.items()], Scope(file or None, None), prefix)
        others = sys._current_frames()
        walk.frames(_stack(others.pop(self._main_thread, None)))
        others.pop(_thread.get_ident(), None)
        if moment == "exception":
            failed = getattr(sys, "last_traceback", None)
            walk.frames([frame for frame, _ in traceback.walk_tb(failed)])
        # The arguments of a Legate task must not outlive it by a moment.
        has_tasks = bool(others) and "legate.core" in sys.modules
        if has_tasks:
            others.clear()
        for frame in others.values():
            walk.frames(_stack(frame))
        for module, name, prefix in _LIBRARY_VARIABLES:
            walk.scope(
                [(name, _globals(sys.modules.get(module)).get(name))], Scope(None, None), prefix
            )
        walk.figures(_globals(sys.modules.get("matplotlib._pylab_helpers")).get("Gcf"))
        walk.unreached(has_all_threads=not has_tasks)
        if not has_tasks:
            walk.garbage(is_collector_off)

    def _write(self, sample: dict[str, Any], held: list[Held], files: list[str]) -> None:
        shown: list[Held] = []
        held = [it for it in held if it.bytes >= _MIN_BYTES or it.has_unmeasured() or it.arrays > 4]
        for one in sorted(held, key=lambda it: -it.bytes):
            alike = (
                it.memory == one.memory and it.has_unmeasured() == one.has_unmeasured()
                for it in shown
            )
            if sum(alike) < _MAX_VARIABLES:
                shown.append(one)
        # CuPy tells of the current GPU, which is that of the thread.
        is_main = _thread.get_ident() == self._main_thread
        pools = gpu_pools(self._libraries if is_main else set())
        total = sum(it.bytes for it in shown)
        if self._inherited_bytes is None:
            self._inherited_bytes = total
        self._has_file |= bool(pools) or any(
            it.memory != "host" or it.unmeasured > 4 for it in shown
        )
        self._has_file |= total >= self._inherited_bytes + _MIN_FIRST_BYTES
        if not self._has_file:
            return
        thread = self._thread = self._thread or TimerThread()
        sample["variables"] = [it.fields() | self._note(it, files, thread) for it in shown]
        process = {"host": self._host, "pid": self._pid, "rank": self._rank}
        line = _line({"profview_variables": 1, **process, **sample, "pools": pools})
        self._room -= len(line)
        if self._room < 0:
            self._is_over = True
            losses.warn_missing(f"the rest of {_EVIDENCE}", space.TOO_LARGE)
        else:
            thread.write(self._file, os.O_APPEND, line)

    def _note(self, held: Held, files: list[str], thread: TimerThread) -> dict[str, str]:
        """Ask the recorder, once, for the lines that use a container or any variable that grows."""
        path = held.path
        key = path.name, path.scope
        if key not in self._noted and len(self._noted) < _MAX_NOTES and path.name[0] != "(":
            if len(self._first_bytes) > 10 * _MAX_NOTES:
                self._first_bytes.clear()
            has_grown = held.bytes > self._first_bytes.setdefault(key, held.bytes)
            if path.containers or has_grown or held.has_unmeasured():
                note = {"name": path.name, "kind": path.kind, "owner": path.owner}
                note |= {**path.scope._asdict(), "files": files[:_MAX_FILES]}  # type: ignore[dict-item]
                # Ranks share a note, and two programs of one job do not.
                self._noted[key] = name = f"{zlib.crc32(_line(note)):08x}"
                text = _line(note | held.numbers() | {"began": self._start})
                thread.write(str(self._notes / name), os.O_EXCL, text)
        return {"note": self._noted[key]} if key in self._noted else {}


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"
