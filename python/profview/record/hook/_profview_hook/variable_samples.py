"""Samples what the program's variables keep, in a Python that has imported NumPy or PyTorch.

Each sample is one walk on the main thread, and a line in the recording, so a killed job keeps all
but its last moments. The walks earn their time: they may have taken `_BUDGET` of the process's life
at any moment. A walk that runs out of time is dropped, and the next waits until it has earned more.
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
from pathlib import Path
from types import BuiltinFunctionType, FrameType, ModuleType
from typing import Any

from . import VARIABLE_NOTES, losses, space
from .array_sizes import gpu_pools
from .files import make_folder
from .places import Places
from .ranks import rank_of
from .timer_thread import TimerThread, pending_call
from .variable_paths import Held, Naming, Scope
from .variable_walk import Classes, OutOfTimeError, Walk, is_ours

# The share of the time for walks. With what each costs the other thread, that stays under 1%.
_BUDGET, _THREAD_SECONDS = 0.009, 1e-4
_MIN_WALK_SECONDS, _MAX_WALK_SECONDS = 0.001, 0.25
# The last walk may take this long in any case.
_EXIT_SECONDS = 0.01
# The time between walks is a share of the process's life, within these limits.
_INTERVAL_SHARE, _MIN_INTERVAL, _MAX_INTERVAL = 1 / 128, 1 / 64, 32
# A sample has the largest variables of each memory. A process that has no larger one has no file.
_MAX_VARIABLES, _MIN_BYTES, _MIN_FIRST_BYTES = 12, 64 << 10, 1 << 20
_MAX_NOTES, _MAX_FILES = 200, 2000
_EVIDENCE = "the samples of variables"
_GLOBALS = vars(ModuleType)["__dict__"].__get__
# What libraries keep for the program: the module, its variable, and how a program spells that.
_LIBRARY_VARIABLES = (("logging", "root", "logging."), ("sys", "last_value", "sys."))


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
        self._count = 0

    def scopes(self, deadline: float) -> list[tuple[str, dict[str, Any], str]]:
        """The name, the globals and the file of each, with `__main__` first."""
        if self._count != len(sys.modules):
            for name, module in [*sys.modules.items()]:
                package = name.partition(".")[0] if type(name) is str else ""
                if package not in self._packages and (file := _globals(module).get("__file__")):
                    if time.thread_time() > deadline:
                        raise OutOfTimeError
                    self._packages[package] = type(file) is str and bool(self.places.path(file))
                if self._packages.get(package):
                    self.modules.add(name)
            self._count = len(sys.modules)
        found = []
        for name in sorted(self.modules, key=lambda name: (name != "__main__", name)):
            variables = _globals(sys.modules.get(name))
            # Python deletes the file of `__main__` before the exit handlers run.
            if type(file := variables.get("__file__")) is str:
                self._files[name] = self.places.path(file)
            found.append((name, variables, self._files.get(name, "")))
        return found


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
        self._pid, self._host, rank = os.getpid(), os.uname().nodename, rank_of(os.environ)
        self._rank, self._start = rank and rank.number, began
        self._file = str(folder / f"variables_{self._host}_{self._pid}.jsonl")
        self._notes = make_folder(folder / VARIABLE_NOTES)
        self._room = space.Space.of(folder, (rank and rank.size) or 1).room(space.VARIABLES)
        self._program, self._classes, self._naming = _Program(), Classes(), Naming()
        self._began = time.monotonic() - max(0, time.time() - began)
        self._spent, self._needed, self._due = 0.0, _MIN_WALK_SECONDS, 0.0
        self._libraries: set[str] = set()
        self._first_bytes: dict[tuple[str, Scope], float] = {}
        self._noted: dict[tuple[str, Scope], str] = {}
        self._is_over = self._has_file = False
        self._forks: list[None] = []
        self._thread: TimerThread | None = None
        self._wake = pending_call(self)
        atexit.register(self._at_exit)
        # These releases warn of a fork in a process that has threads, so ours steps aside.
        if sys.version_info >= (3, 12):
            os.register_at_fork(before=self._before_fork, after_in_parent=self._forks.clear)
            os.register_at_fork(after_in_parent=self._wake)
        self._schedule()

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
            self._is_over = sys.gettrace() is not None
            if time.monotonic() >= self._due:
                try:
                    if self._credit() >= self._needed:
                        self._sample("running", self._credit())
                finally:
                    self._schedule()
            elif not self._thread:
                self._schedule()
        except Exception as error:
            self._give_up(error)
        finally:
            if compiler:
                compiler.set_eval_frame(compiling)
        return False

    def _give_up(self, error: Exception) -> None:
        if not is_ours(error):
            raise error
        # Another thread may change a container, and the program may be at its own limits.
        if not isinstance(error, (RuntimeError, MemoryError)):
            self._is_over = True
            losses.warn_missing(f"the rest of {_EVIDENCE}", type(error).__name__)

    def _before_fork(self) -> None:
        self._forks.append(None)
        self._stop_thread()

    def _at_exit(self) -> None:
        if not self._is_over and os.getpid() == self._pid:
            self._is_over = True
            try:
                has_failed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
                seconds = _MAX_WALK_SECONDS if has_failed else max(self._credit(), _EXIT_SECONDS)
                self._sample("exception" if has_failed else "exit", seconds)
            except Exception as error:
                self._give_up(error)
        self._stop_thread()

    def _stop_thread(self) -> None:
        thread, self._thread = self._thread, None
        if thread and os.getpid() == self._pid:
            thread.stop()

    def _credit(self) -> float:
        return _BUDGET * (time.monotonic() - self._began) - self._spent

    def _schedule(self) -> None:
        if self._is_over:
            return
        usual = min(_INTERVAL_SHARE * (time.monotonic() - self._began), _MAX_INTERVAL)
        wanted = max(usual, _MIN_INTERVAL, (self._needed - self._credit()) / _BUDGET)
        interval = 2.0 ** math.ceil(math.log2(wanted))
        seconds = interval - time.time() % interval
        self._due = time.monotonic() + seconds
        self._thread = self._thread or TimerThread()
        self._thread.call_after(seconds, self._wake)
        self._spent += _THREAD_SECONDS

    def _sample(self, moment: str, seconds: float) -> None:
        began, thresholds = time.thread_time(), gc.get_threshold()
        is_last_try = moment != "running" or seconds >= _MAX_WALK_SECONDS
        is_collector_off = not (gc.isenabled() and thresholds[0])
        # The walk's own objects must not set off a collection, which would run finalizers.
        gc.set_threshold(0)
        try:
            is_whole = self._take(
                moment, min(seconds, _MAX_WALK_SECONDS), is_last_try, is_collector_off
            )
        finally:
            gc.set_threshold(*thresholds)
            took = time.thread_time() - began
            self._spent += took
        self._needed = min(
            max(took * (1.5 if is_whole else 3), _MIN_WALK_SECONDS), _MAX_WALK_SECONDS
        )

    def _take(self, moment: str, seconds: float, is_last_try: bool, is_collector_off: bool) -> bool:
        """Walk and write. False if the time ran out."""
        program, now, is_whole, files = self._program, time.time_ns(), True, []
        # To add up and write what the walk has found takes time too.
        walk = Walk(self._classes, program.modules, program.places.path, seconds * 0.7)
        try:
            scopes = program.scopes(time.thread_time() + seconds * 0.7)
            files = [file for *_, file in scopes if file]
            self._walk(walk, scopes, moment, is_collector_off)
        except OutOfTimeError:
            is_whole = False
        if is_whole or is_last_try:
            held = self._naming.held(walk.paths, [*walk.buffers.values()])
            self._libraries |= {buffer.library for buffer, *_ in walk.buffers.values()}
            self._write({"time_ns": now, "moment": moment, "is_whole": is_whole}, held, files)
        for path in walk.paths.all:
            path.children.clear()  # Cycles would be left for the program's collector.
        return is_whole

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
        walk.frames(_stack(sys._getframe(1)))
        if moment == "exception":
            walk.frames(
                frame for frame, _ in traceback.walk_tb(getattr(sys, "last_traceback", None))
            )
        others = [
            it for thread, it in sys._current_frames().items() if thread != _thread.get_ident()
        ]
        # The arguments of a Legate task must not outlive it by a moment.
        has_tasks = bool(others) and "legate.core" in sys.modules
        if has_tasks:
            others.clear()
        for frame in others:
            walk.frames(_stack(frame))
        for module, name, prefix in _LIBRARY_VARIABLES:
            walk.scope(
                [(name, _globals(sys.modules.get(module)).get(name))], Scope(None, None), prefix
            )
        if not has_tasks:
            walk.garbage(is_collector_off)

    def _write(self, sample: dict[str, Any], held: list[Held], files: list[str]) -> None:
        shown: list[Held] = []
        held = [it for it in held if it.bytes >= _MIN_BYTES or it.graphs > 1 or it.arrays > 4]
        for one in sorted(held, key=lambda it: (it.graphs <= 1, -it.bytes)):
            if sum(other.memory == one.memory for other in shown) < _MAX_VARIABLES:
                shown.append(one)
        pools = gpu_pools(self._libraries)
        self._has_file |= bool(pools) or any(
            it.bytes >= _MIN_FIRST_BYTES or it.memory != "host" for it in shown
        )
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
            if path.containers or has_grown or held.graphs > 1:
                note = {"name": path.name, "kind": path.kind, "owner": path.owner}
                note |= {**path.scope._asdict(), "files": files[:_MAX_FILES]}  # type: ignore[dict-item]
                # Ranks share a note, and two programs of one job do not.
                self._noted[key] = name = f"{zlib.crc32(_line(note)):08x}"
                text = _line(note | {"began": self._start})
                thread.write(str(self._notes / name), os.O_EXCL, text)
        return {"note": self._noted[key]} if key in self._noted else {}


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"
