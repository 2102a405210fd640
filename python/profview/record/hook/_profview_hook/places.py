"""Turns a thread's frames into a place: the program's own frames, and the call of cuPyNumeric.

Launches and samples both go through here, so that one stack is spelled the same in both.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from .interpreter import FUNCTION_NAME
from .stacks import Frame
from .user_code import is_user_code, package_of

# The innermost frames that are looked at. Each costs a launch up to 0.3 µs.
MAX_DEPTH = 64
# Of a longer stack only the inner part is kept, since Legate quotes stacks in its error messages.
_MAX_CHARACTERS = 2000
# The distinct stacks of one process. Any more are cut to their innermost frame.
MAX_STACKS = 10_000
_COMPREHENSION = re.compile(r"(^|\.)<(listcomp|dictcomp|setcomp|genexpr)>")
_ARRAY_LIBRARY = re.compile(r"/cupynumeric/(?:(linalg|fft|random|ma|ndimage)\b)?")


class Place(NamedTuple):
    """Where a thread is."""

    stack: tuple[Frame, ...]
    """The program's frames, the outermost first."""
    call: str | None
    """The function of cuPyNumeric's that the innermost of them has called."""


class Places:
    """Knows which files are the program's, in a process that started in `directory`."""

    def __init__(self, directory: str, search_path: Iterable[str] | None = None) -> None:
        """With a `search_path`, no other folder is listed to look for installed packages."""
        self._directory, self._search_path = directory, search_path
        self._package: str | None = None
        # The path of each file of code, or "" if it is not the program's own.
        self._paths: dict[str, str] = {}

    def find_program(self, files: Sequence[str]) -> None:
        """Look at the stack that imports Legate, the innermost file first.

        If all of it is installed, then so is the program, which is the outermost package there.
        """
        if not any(map(self.path, files)):
            self._package = next(filter(None, map(package_of, reversed(files))), None)
            self._paths.clear()

    def path(self, file: str) -> str:
        """The absolute path of a file of the program's, or "" for any other."""
        if (path := self._paths.get(file)) is None:
            if len(self._paths) > MAX_STACKS:
                self._paths.clear()
            path = self._paths[file] = self._own_path(file)
        return path

    def _own_path(self, file: str) -> str:
        if file.startswith("<"):
            # The others are made by libraries, as `<string>` is by `dataclasses`.
            return file if file.startswith(("<stdin", "<ipython-input", "<python-input")) else ""
        if "\0" in file:
            return ""
        path = os.path.normpath(os.path.join(self._directory, file))
        if self._package and package_of(path) == self._package:
            return path
        # A notebook's cells are named like files, and are none.
        is_own = "/ipykernel_" in os.path.dirname(path) or is_user_code(path, self._search_path)
        return path if is_own else ""

    def of(self, frames: Iterable[Frame]) -> Place:
        """The place of some frames, of which the innermost comes first."""
        own: list[Frame] = []
        call = None
        for file, function, line in frames:
            if path := self.path(file):
                own.append(Frame(path, function, line))
            elif not own and "<" not in function and _ARRAY_LIBRARY.search(file):
                call = api_name(file, function)
        return Place(_folded(reversed(own)), call)


def api_name(file: str, function: str) -> str:
    """A function of cuPyNumeric's as a program spells it: `sum`, `linalg.norm`, `ndarray.sum`."""
    module = [None, *_ARRAY_LIBRARY.findall(file)][-1]
    return f"{module}.{function}" if module else function


def _folded(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    """A stack without its recursion, and with each comprehension as part of its function.

    Each depth of a recursion would be a stack of its own. So when a line comes again, what lies
    between is dropped: `main:9, sort:4, sort:5, sort:4, sort:2` becomes `main:9, sort:4, sort:2`.
    """
    stack: list[Frame] = []
    for file, name, line in frames:
        function, is_comprehension = _COMPREHENSION.subn("", name.replace(".<locals>", ""))
        is_inside = bool(stack) and stack[-1].file == file and function in ("", stack[-1].function)
        if is_comprehension and is_inside:
            function = stack.pop().function
        frame = Frame(file, function.lstrip(".") or "<module>", line)
        if frame in stack:
            del stack[stack.index(frame) :]
        stack.append(frame)
    sizes = accumulate(len(frame.file) + len(frame.function) for frame in reversed(stack))
    return tuple(stack[-max(1, sum(size <= _MAX_CHARACTERS for size in sizes)) :])


def fields_of(place: Place) -> dict[str, object]:
    """A place as the part of a provenance that is for machines. Legate has the first two keys."""
    file, _, line = place.stack[-1]
    stack = [(frame.file, frame.line, frame.function) for frame in place.stack]
    return {
        "file": file,
        "line": line,
        "stack": stack,
        **({"call": place.call} if place.call else {}),
    }


def current_frames(skipped: int) -> list[Frame]:
    """The calling thread's innermost frames, as text and numbers."""
    frames, frame = [], sys._getframe(skipped + 1)
    for _ in range(MAX_DEPTH):
        code = frame.f_code
        name = getattr(code, FUNCTION_NAME)
        frames.append(Frame(code.co_filename, name, frame.f_lineno or code.co_firstlineno))
        if frame.f_back is None:
            break
        frame = frame.f_back
    return frames
