"""Adds the program's call stack to each launch.

Legate tags a launch with a text, its provenance, which Legion writes to the profile once for each
distinct text. Legate's own has only the line that called cuPyNumeric, and the program's own tasks
have none. So each call of cuPyNumeric, and each launch outside one, runs here in a `Scope` whose
text has the whole stack. docs/reference/formats.md describes the text.

This runs in the job, thousands of times a second. A call walks the frames, and looks up their code
and positions; only a new stack is turned into text. No frame is kept, so each array is freed when
it would be without the recorder. Other threads are left alone, since all threads share one scope.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from threading import get_ident
from types import CodeType
from typing import Any

from . import losses
from .arguments import Arguments
from .array_origins import ORIGINS
from .loop_entries import odd_loops
from .places import MAX_DEPTH, MAX_STACKS, Place, Places, api_name, current_frames, fields_of
from .positions import Position, Positions
from .wrappers import as_part_of, is_of_cupynumeric

# The methods through which Legate launches work, if the call is not one that it tracks.
_RUNTIME_METHODS = (
    *("create_auto_task", "create_manual_task", "create_store_from_buffer", "tree_reduce"),
    *("issue_copy", "issue_fill", "issue_gather", "issue_scatter", "issue_scatter_gather"),
)
# Through these NumPy hands a call over to cuPyNumeric.
_DISPATCHERS = ("__array_ufunc__", "__array_function__")
_INDEXERS = ("ndarray.__getitem__", "ndarray.__setitem__")
_NO_POSITION = Position()
_ENDINGS = {None: "", False: ', "changed": false', True: ', "changed": true'}


class _Site:
    """One point in the program's code, under one stack, that calls one function."""

    __slots__ = (
        *("arguments", "fields", "is_comparable", "is_odd"),
        *("line", "lines", "number", "position"),
    )

    def __init__(
        self, place: Place, is_comparable: bool, position: Position = _NO_POSITION
    ) -> None:
        self.is_comparable = is_comparable
        self.position, self.is_odd = position, False
        self.line = self.fields = ""
        self.lines = tuple(f"{frame.file}:{frame.line}" for frame in place.stack)
        if place.stack:
            self.line = json.dumps(f"{place.stack[-1].file}:{place.stack[-1].line}")
            self.fields = json.dumps(fields_of(place))[:-1]
            if levels := position.levels:
                self.fields += ', "position": ' + json.dumps(levels, separators=(",", ":"))
        # Those of the previous call, and the number that its result got.
        self.arguments: object = None
        self.number = 0


class LaunchStacks:
    """Create it on the thread that imports Legate. `scope` is Legate's class of that name."""

    def __init__(self, scope: Any) -> None:
        self._scope, self._thread, self._is_in_call = scope, get_ident(), False
        self._places, self._arguments = Places(os.getcwd(), sys.path), Arguments()
        self._places.find_program([frame.file for frame in current_frames(0)])
        self._positions = Positions()
        self._sites: dict[int, _Site] = {}
        self._sites_by_lasting_key: dict[int, _Site] = {}
        # A site is known by the addresses of its code, so those must not be used again.
        self._codes: dict[int, CodeType] = {}
        self._points: set[int] = set()
        self._named_sites: set[int] = set()

    def install(self, core: Any) -> None:
        """Wrap what launches work in `legate.core`, unless the user has turned provenance off."""
        track = core.track_provenance
        if track()(_Site) is _Site:
            return

        @functools.wraps(track)
        def track_with_stack(*arguments: Any, **options: Any) -> Callable[[Any], Any]:
            decorate = track(*arguments, **options)
            return lambda function: (
                self.track(function, decorate)
                if is_of_cupynumeric(function)
                else decorate(function)
            )

        core.track_provenance = track_with_stack
        for name in _RUNTIME_METHODS:
            self._wrap_method(core.Runtime, name)
        self._wrap_method(core.LogicalStore, "get_physical_store")
        self._wrap_method(import_module("legate.core._ext.task.py_task").PyTask, "prepare_call")

    def track(self, function: Any, decorate: Callable[[Any], Any]) -> Any:
        """A function of cuPyNumeric's with its stack, inside Legate's own decorator."""
        names: list[str] = []

        def name(arguments: tuple[Any, ...]) -> str:
            # cuPyNumeric names the function only after it has decorated it.
            if not names:
                module = f"/{tracked.__module__}/".replace(".", "/")
                names.append(api_name(module, tracked.__qualname__))
            owner, _, method = names[0].partition(".")
            if not (owner.endswith("ufunc") and arguments):
                return names[0]
            # 25.07 wraps the methods of each ufunc, and 26.06 those of their classes.
            ufunc: str = getattr(tracked.__wrapped__, "__self__", arguments[0])._name
            return ufunc if method.startswith("_") else f"{ufunc}.{method}"

        tracked = decorate(self.wrap(function, name))
        return tracked

    def _wrap_method(self, owner: type, name: str) -> None:
        """Cython's types refuse `setattr`, but the C API lets a method be put in their dict."""
        if method := vars(owner).get(name):
            gc.get_referents(vars(owner))[0][name] = self.wrap(method, None)
            ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))(owner)

    def wrap(self, function: Any, name: Callable[[tuple[Any, ...]], str] | None) -> Any:
        """`function` in a scope with its caller's stack. `name` gives the name of a call."""
        thread, describe, assign = get_ident, self._describe, self._assign

        def call(*arguments: Any, **options: Any) -> Any:
            is_outermost = not self._is_in_call and thread() == self._thread
            try:
                if not is_outermost:
                    return function(*arguments, **options)
                self._is_in_call = True
                text, site = describe(name, arguments, options)
                with self._scope(provenance=text):
                    result = function(*arguments, **options)
                if site is not None:
                    assign(site, result, arguments[0] if arguments else None)
                return result
            except BaseException as error:
                # The program's traceback is as it would be without this frame.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            finally:
                if is_outermost:
                    self._is_in_call = False

        return as_part_of(function, call)

    def _assign(self, site: _Site, result: Any, operand: Any) -> None:
        """Note what a call has made, or has written if it returns nothing."""
        array = operand if result is None else result
        if self._arguments.assign(array, site.number):
            ORIGINS.note(array, operand, site.lines)

    def _describe(
        self,
        name_of: Callable[[tuple[Any, ...]], str] | None,
        arguments: tuple[Any, ...],
        options: dict[str, Any],
    ) -> tuple[str | None, _Site | None]:
        """The provenance of a call, or None to leave Legate's, and its site if it has a result."""
        try:
            name = name_of(arguments) if name_of else None
            key = _stack_key(name)
            site = self._sites.get(key) or self._new_site(key, name)
            has_changed = self._compare(site, arguments, options) if name else None
            if not site.fields:
                return None, None
            ending = _ENDINGS[has_changed]
            if name in _INDEXERS and self._arguments.has_scalar_array(arguments[1]):
                ending += ', "scalar_index": true'
            if site.position.is_in_loop:
                # This tells two calls in a row from one call that makes two launches.
                ending += ', "odd": true' if site.is_odd else ""
                site.is_odd = not site.is_odd
                if loops := site.position.inner_loops:
                    ending += f', "odd_loops": "{odd_loops(loops, 2)}"'
            return self._text(key, site, ending), site if name else None
        except (RecursionError, MemoryError):
            return None, None
        except (AttributeError, LookupError, TypeError, ValueError, OSError) as error:
            # Any other exception comes from a signal handler of the program's.
            losses.warn_missing("the call stacks of some launches", type(error).__name__)
            return None, None

    def _compare(self, site: _Site, arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
        """Whether the arguments have changed since the previous call at `site`."""
        key: object = object()
        if site.is_comparable:
            values = (*arguments, *options, *options.values()) if options else arguments
            key = self._arguments.key(values)
        previous, site.arguments = site.arguments, key
        if key == previous:
            return False
        site.number = self._arguments.new_number()
        return previous is not None or not site.is_comparable

    def _text(self, key: int, site: _Site, ending: str) -> str | None:
        """A name that the program gave stays the part for people, which other tools show."""
        given = self._scope.provenance()
        if not given or (given.startswith('["') and '", {"file": ' in given):
            return f"[{site.line}, {site.fields}{ending}}}]"
        # A name may be new in each step, and the profile would have every stack again for each.
        if len(self._named_sites) < 2 * MAX_STACKS:
            self._named_sites.add(hash((key, given)))
        elif hash((key, given)) not in self._named_sites:
            return None
        name = json.dumps(given)
        return f'[{name}, {site.fields}{ending}, "scope": {name}}}]'

    def _new_site(self, key: int, name: str | None) -> _Site:
        if len(self._sites) >= MAX_STACKS:
            return self._site_of_line(name)
        frame: Any = sys._getframe(3)
        frames: list[tuple[CodeType, int]] = []
        while frame and len(frames) < MAX_DEPTH:
            self._codes[id(frame.f_code)] = frame.f_code
            frames.append((frame.f_code, frame.f_lasti))
            frame = frame.f_back
        # A library between the program's frames may have the loop, as an optimizer has.
        own = [at for at, (code, _) in enumerate(frames) if self._places.path(code.co_filename)]
        depths = range(own[0], own[-1] + 1) if own and not frame else range(0)
        lasting_key = hash((name, self._positions.key(frames, depths)))
        if site := self._sites_by_lasting_key.get(lasting_key):
            self._sites[key] = site
            return site
        stack, outer = self._places.of(current_frames(3))
        is_direct = outer is None or outer.endswith(_DISPATCHERS)
        call = name if is_direct and name else outer
        is_comparable = is_direct and not (call or "").startswith("random.")
        # Recursion and `eval` make a new site in each step, whose one call would be unchanged.
        point = hash((stack, call, frames[0][1]))
        is_comparable &= point not in self._points
        self._points.add(point)
        position = self._positions.of(frames, depths)
        site = _Site(Place(stack, call), is_comparable, position)
        self._sites[key] = self._sites_by_lasting_key[lasting_key] = site
        return site

    def _site_of_line(self, name: str | None) -> _Site:
        """A site with no callers, for a program that has too many stacks."""
        frame: Any = sys._getframe(4)
        for _ in range(MAX_DEPTH):
            if self._places.path(frame.f_code.co_filename) or not frame.f_back:
                break
            frame = frame.f_back
        key = hash((name, frame.f_code.co_filename, frame.f_lineno))
        if not (site := self._sites.get(key)):
            cause = f"the program has more than {MAX_STACKS:,} different call stacks"
            losses.warn_missing("the callers of some lines", cause)
            site = _Site(Place(self._places.of(current_frames(4)).stack[-1:], name), False)
            if len(self._sites) < 2 * MAX_STACKS:
                self._sites[key] = site
        return site


def _stack_key(name: str | None) -> int:
    """A number for a call of `name` at the current point of the code, under the current stack."""
    frame: Any = sys._getframe(3)
    parts: list[object] = [name]
    for _ in range(MAX_DEPTH):
        parts += id(frame.f_code), frame.f_lasti
        if not (frame := frame.f_back):
            break
    return hash(tuple(parts))
