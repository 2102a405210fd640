"""Follows the threads of one of the job's processes, and describes them for the recording."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

import psutil

from profview.record import processes
from profview.record.hook._profview_hook.ranks import rank_of
from profview.record.threads import places, proc, source_lines
from profview.record.threads.activity import Activity
from profview.record.threads.native_stacks import (
    C_LIBRARY,
    IS_SUPPORTED,
    PYTHON_FILE,
    Frame,
    Memory,
)
from profview.record.threads.places import Place
from profview.record.threads.progress import NO_MACHINE, NO_PYTHON, Thread
from profview.record.threads.python_stacks import PythonStack, PythonStacks
from profview.record.threads.source_lines import Line

Row = dict[str, Any]
# What these wait for may be on another host, and they pass output on by themselves.
_LAUNCHERS = processes.MPI_LAUNCHERS | {"ssh", "jsrun", "aprun", "flux", "docker", "podman"}
# How many of a job's ranks are on this host, under Open MPI and under MPICH.
_LOCAL_RANKS = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
# Memory that grows by more than this between two looks is being filled.
_GROWTH_BYTES = 1 << 20
_PYTHON_EXIT = "Py_FinalizeEx"
_PYTHON_ROUNDS, _MAX_SHOWN_FRAMES = 3, 60


class Process:
    """Each look calls `measure`, and a little later `judge`. Both raise once it is gone."""

    def __init__(self, process: psutil.Process, lacks: set[str]) -> None:
        self._process, self._lacks, self.name = process, lacks, process.name()
        self.is_launcher = self.name in _LAUNCHERS
        self._read_rank()
        self.threads: dict[int, Thread] = {}
        self._memory, self._resident = Memory(process.pid), 0
        self._changed = time.monotonic()

    def _read_rank(self) -> None:
        environment: dict[str, str] = {}
        with suppress(psutil.AccessDenied):
            environment = self._process.environ()
        self._has_environment = bool(environment)
        self.rank = None if self.is_launcher else rank_of(environment)
        self.has_all_ranks_here = bool(
            self.rank and str(self.rank.size) in map(environment.get, _LOCAL_RANKS)
        )

    @property
    def last_progress(self) -> float:
        """The time of the last look that found any."""
        return max([self._changed, *(thread.since for thread in self.threads.values())])

    def measure(self) -> None:
        """Begin a look."""
        if self.is_launcher:
            return
        if not self._has_environment:  # It is empty during `exec`.
            self._read_rank()
        pid, before, self.threads = self._process.pid, self.threads, {}
        for tid in proc.thread_ids(pid):
            with suppress(OSError):
                if tid not in before and proc.is_recorders(pid, tid):
                    continue
                thread = before.get(tid) or Thread(pid, tid, self._lacks)
                thread.measure()
                self.threads[tid] = thread
        resident = self._process.memory_info().rss
        if before.keys() != self.threads.keys() or resident > self._resident + _GROWTH_BYTES:
            self._changed = time.monotonic()
        self._resident = resident

    def judge(self, python: PythonStacks) -> None:
        """End a look."""
        if not any(thread.has_run for thread in self.threads.values()):
            return
        if not IS_SUPPORTED:
            self._lacks.add(NO_MACHINE)
        stacks: dict[int, list[PythonStack]] = {}
        try:
            stacks = python.read(self._process, _PYTHON_ROUNDS)
        except (LookupError, psutil.AccessDenied):
            if self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE:
                self._lacks.add(NO_PYTHON)
        with self._memory:
            for tid, thread in self.threads.items():
                thread.judge(stacks.get(tid, []), self._memory)

    def rows(self, now: float) -> Iterator[Row]:
        """A row for each thread."""
        if self.is_launcher:
            yield self.row(Activity.LAUNCHER, 0)
        for thread in self.threads.values():
            place = thread.place
            own = [line for line in _lines(place) if places.is_own_file(line.file)]
            functions = [line.function for line in own] or [frame.function for frame in place.own]
            # A program that has run to its end has no frame of its own left.
            functions += [
                frame.function for frame in place.native if frame.function == _PYTHON_EXIT
            ]
            yield self.row(thread.activity, now - thread.since) | {
                "thread": thread.tid,
                "is_programs": thread.is_programs,
                "cpu": thread.cpu_share and round(thread.cpu_share, 3),
                "call": _call(place) if thread.activity is not Activity.WORKING else None,
                "task": places.task_of(place, [*filter(None, reversed(functions))]),
                "function": next(filter(None, functions), None),
                "lines": [f"{line.file}:{line.number}" for line in reversed(own)],
                "stack": _shown(place)[:_MAX_SHOWN_FRAMES][::-1],
            }

    def row(self, activity: Activity, seconds: float) -> Row:
        """What all its rows say."""
        return {
            "pid": self._process.pid,
            "program": self.name,
            "rank": self.rank and self.rank.number,
            "activity": activity.value,
            "for_ns": max(0, int(seconds * 1e9)),
        }


def _lines(place: Place) -> list[Line]:
    """The source lines that are known, the innermost first."""
    native = [line for frame in place.own for line in source_lines.lines_of(frame)]
    return [*native, *(place.python.lines if place.python else ())]


def _called(place: Place) -> list[Frame]:
    """The native frames that Python has called, or all of them if the thread is not in Python."""
    if not place.python:
        return place.native
    called = takewhile(lambda frame: not frame.function.startswith("_PyEval_"), place.native)
    return [frame for frame in called if not PYTHON_FILE.fullmatch(frame.module.name)]


def _call(place: Place) -> str | None:
    """The library's function that the program waits in."""
    if place.wait and place.wait.call:
        return place.wait.call
    if place.python and not place.own:
        lines = place.python.lines
        inner = [*takewhile(lambda line: not places.is_own_file(line.file), lines)]
        if not inner:
            return None
        inner = [line for line in inner if not line.function.endswith("wrapper")] or inner
        called = inner[-1 if any(places.is_own_file(line.file) for line in lines) else 0]
        module = os.path.basename(called.file).removeprefix("<frozen ").removesuffix(">")
        return f"{module.removesuffix('.py')}.{called.function}"
    inside = place.native[: place.native.index(place.own[0])] if place.own else []
    names = (frame.function for frame in reversed(inside) if "::_" not in frame.function)
    return next((name.lstrip("_") for name in names if name), None)


def _shown(place: Place) -> list[str]:
    """The stack for a person, the innermost first. It has no values, and no library's folder.

    Inside MPI each sample finds another function, so the stack ends at the call of MPI.
    """
    frames = _called(place)
    if place.wait and place.wait.activity in (Activity.MPI, Activity.GPU):
        frames = frames[place.wait.depth - 1 :]
    shown: list[str] = []
    for frame in frames:
        if lines := source_lines.lines_of(frame):
            shown += map(_line_text, lines)
        elif frame.function or not C_LIBRARY.match(frame.module.name):
            text = f"{frame.function or '?'} ({frame.module.name})"
            shown += [text] * bool(frame.function or shown[-1:] != [text])
    shown += map(_line_text, place.python.lines if place.python else ())
    return [text for text in shown if not text.startswith(("_start ", "__libc_start", "__pyx_"))]


def _line_text(line: Line) -> str:
    return f"{line.function} ({os.path.basename(line.file)}:{line.number})"
