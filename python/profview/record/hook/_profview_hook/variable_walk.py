"""Walks from the program's variables to the arrays and other objects that they keep alive.

The walk is breadth first, so each object belongs to the shortest path that leads to it, and to one
through a library's private attributes only if there is no other. It takes one scope after another,
from the globals inwards, so that `solver.history` is not `self.history` in one walk and `store` in
the next. Of a long container it looks at evenly spaced pairs of items, each of which then stands
for those that were skipped.

Each object refers to its class. So a class's count of references tells, at no cost, how many of its
objects the walk has not found, such as those that `atexit` or an uncollected cycle keeps.

None of the program's code may run here. So an object is told by `type()` and known by `id()`, and
is opened only through the built-in class that it derives from, or as the garbage collector opens
it. The walk keeps no object, and takes nothing from one but its size and its attributes' names.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import sys
import time
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, compress, islice, starmap
from types import (
    CodeType,
    CoroutineType,
    FrameType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from .array_sizes import MEASURES, Buffer, has_native_memory, module_of
from .frame_locals import frame_locals
from .interpreter import FUNCTION_NAME
from .variable_paths import ITEM, Path, Paths, Scope

# A container with more items is sampled, and one inside such a sample already from fewer on.
_MAX_ITEMS, _MAX_INNER_ITEMS, _SAMPLED_PAIRS = 128, 16, 24
# A smaller number or text is counted for each reference to it.
_SHARED_BYTES = 256
# A dict, set or deque has to be stepped through, so only its first items are sampled.
_MAX_SKIPPED = 200_000
# A shorter list in a library's function has its arguments or temporaries, and not a loop's results.
_MIN_RESULTS = 5
# The time that it takes to open a young object in the search for garbage.
_GARBAGE_SECONDS = 1e-6
_NAME, _MRO, _DICT, _DICT_OFFSET, _BASIC_SIZE = (
    vars(type)[name].__get__
    for name in ("__name__", "__mro__", "__dict__", "__dictoffset__", "__basicsize__")
)
_ATTRIBUTES = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)
_CACHE: Any = functools._lru_cache_wrapper
_SCALARS = frozenset(map(id, (int, float, complex, bool, type(None), str, bytes, bytearray)))
_CONTAINERS = (list, tuple, dict, deque, set, frozenset)
# These count their buffers in their own size.
_BUFFERS = {("_io", "BytesIO"), ("array", "array")}
# A figure has thousands of objects. These attributes lead to those that have its data.
_PLOT_PARTS = (
    *("canvas", "figure", "renderer", "_localaxes", "_children"),
    *("_A", "_coordinates", "_offsets", "_x", "_y", "_xy", "_xorig", "_yorig"),
)

Open = Callable[["Walk", Any, Path, float], None]


class OutOfTimeError(Exception):
    """The walk has used the time that it was given."""


class Classes:
    """How to open the instances of each class. It forgets a class that the program drops."""

    def __init__(self) -> None:
        self.openers: dict[int, Open] = {}
        self.arrays: set[int] = set()
        self.other_references: dict[int, float] = {}
        """The fewest that each class of the program's had, besides those of objects in a walk."""
        self._references: dict[int, weakref.ref[type]] = {}

    def opener(self, kind: type) -> Open:
        """Choose one for a class that is new."""
        key = id(kind)
        self.arrays.discard(key)
        self._references[key] = weakref.ref(kind, functools.partial(self.openers.pop, key))
        self.openers[key] = opener = self._choose(kind)
        return opener

    def _choose(self, kind: type) -> Open:
        if id(kind) in _SCALARS:
            return Walk.scalar
        for base in reversed(_MRO(kind)):
            if measure := MEASURES.get((module_of(base).partition(".")[0], _NAME(base))):
                self.arrays.add(id(kind))
                return lambda walk, *found: walk.array(measure, base, *found)
            if (module_of(base), _NAME(base)) in _BUFFERS:
                return lambda walk, *found: walk.buffer(base, *found)
        for container in _CONTAINERS:
            if issubclass(kind, container):
                return lambda walk, *found: walk.container(container, *found)
        if module_of(kind).startswith("matplotlib.") and _DICT_OFFSET(kind):
            return Walk.plot
        if any((module_of(base), _NAME(base)) == ("queue", "Queue") for base in _MRO(kind)):
            return Walk.queue
        others: dict[type, Open] = {
            **dict.fromkeys((ModuleType, CodeType), Walk.nothing),
            type: Walk.own_class,
            FunctionType: Walk.function,
            MethodType: Walk.method,
            FrameType: Walk.frame,
            _CACHE: Walk.cache,
        }
        plain = Walk.native if has_native_memory(_MRO(kind)) else Walk.instance
        return next((it for base, it in others.items() if issubclass(kind, base)), plain)


class Walk:
    """One walk. `own_file` gives the path of a file of the program's, and "" for any other."""

    def __init__(
        self, classes: Classes, modules: set[str], own_file: Callable[[str], str], seconds: float
    ) -> None:
        self._classes, self._modules, self._own_file = classes, modules, own_file
        self._deadline = time.thread_time() + seconds
        self._waiting = deque[tuple[Any, Path, float]]()
        self._seen: set[int] = set()
        self._own_classes: list[type] = []
        self._instances: defaultdict[int, float] = defaultdict(float)
        self._slots: dict[int, list[tuple[str, Any]]] = {}
        self.is_brief = False
        """Whether to look at only a few of a library's objects in each container."""
        self.is_hurried = False
        """The same for any objects, and for the links of a chain."""
        self._cut_chains: dict[Path, type] = {}
        self.paths = Paths()
        self.buffers: dict[int, tuple[Buffer, Path, int, float]] = {}
        """Each with its path, the bytes that arrays show of it, and how many it stands for."""

    def scope(self, variables: Iterable[tuple[Any, Any]], scope: Scope, prefix: str = "") -> None:
        """Walk from some variables, to all that no earlier scope keeps."""
        self._add_roots(variables, scope, prefix)
        self._finish()

    def frames(self, frames: list[FrameType]) -> None:
        """Walk from the variables of the program's own frames in a stack, the outermost first.

        A coroutine that the program has handed to `asyncio.run` comes before the one that runs.
        """
        caller = ""
        for frame in frames:
            if file := self._own_file(frame.f_code.co_filename):
                self.scope(frame_locals(frame), Scope(file, _function_name(frame.f_code)))
            elif caller:
                self.frames([it for _, value in frame_locals(frame) for it in _awaiting(value)])
            caller = file
        self._calls(frames)

    def _calls(self, frames: list[FrameType]) -> None:
        """Walk from the lists in each library's function that the program has called."""
        for caller, frame in zip(frames, frames[1:]):
            file, code = self._own_file(caller.f_code.co_filename), frame.f_code
            if file and _is_name(code.co_name) and not self._own_file(code.co_filename):
                lists = [it for _, it in frame_locals(frame) if type(it) is list]
                is_function = caller.f_code.co_name != "<module>"
                scope = Scope(file, _function_name(caller.f_code) if is_function else None)
                path = self.paths.root(f"{code.co_name}()", scope)
                self._waiting.extend((it, path, 1) for it in lists if len(it) >= _MIN_RESULTS)
                self._finish_as(path, "call")

    def figures(self, registry: Any) -> None:
        """Walk from pyplot's class `Gcf`, which keeps each figure until it is closed."""
        if type(registry) is type and (figures := _DICT(registry).get("figs")) is not None:
            path = self.paths.root("Gcf.figs", Scope(None, None))
            self._waiting.append((figures, path, 1))
            self._finish_as(path, "figures")

    def unreached(self, *, has_all_threads: bool) -> None:
        """Count the objects of the program's classes, where the walk has found under half.

        If it has cut a chain short, they are the other links of that.
        """
        for path, kind in self._cut_chains.items():
            path.scale = max(sys.getrefcount(kind) / max(self._instances[id(kind)], 1), 1)
        for kind in self._own_classes if has_all_threads and not self._cut_chains else ():
            found, fewest = self._instances[id(kind)], self._classes.other_references
            others = max(sys.getrefcount(kind) - found, 0)
            fewest[id(kind)] = min(others, fewest.get(id(kind), others))
            if (count := others - fewest[id(kind)]) > found:
                path = self.paths.root(f"{_NAME(kind)}()", Scope(None, None))
                path.kind, path.unmeasured = "class", count

    def garbage(self, is_collector_off: bool) -> None:
        """Find the arrays of objects that no variable leads to, and that no collection has seen."""
        # The items that a sample has skipped would pass for garbage.
        if self._cut_chains or any(weight > 1 for *_, weight in self.buffers.values()):
            return
        if time.thread_time() + gc.get_count()[0] * _GARBAGE_SECONDS > self._deadline:
            raise OutOfTimeError
        # This is one call of C code, so that no thread finds a half-built object in other hands.
        parts = next(starmap(gc.get_referents, map(gc.get_objects, [0])))
        is_array = map(self._classes.arrays.__contains__, map(id, map(type, parts)))
        path = self.paths.root(
            "(garbage)" if is_collector_off else "(no variable)", Scope(None, None)
        )
        path.kind = "garbage" if is_collector_off else "unknown"
        self._waiting.extend((array, path, 1) for array in compress(parts, is_array))
        self._finish()

    def _add_roots(self, variables: Iterable[tuple[Any, Any]], scope: Scope, prefix: str) -> None:
        openers = self._classes.openers
        for name, value in variables:
            if _is_name(name) and openers.get(id(type(value))) is not Walk.nothing:
                self._waiting.append((value, self.paths.root(prefix + name, scope), 1))

    def _finish(self) -> None:
        waiting, seen, classes, count = self._waiting, self._seen, self._classes, 0
        private = deque[tuple[Any, Path, float]]()
        while waiting or private:
            if waiting and not waiting[0][1].is_public:
                private.append(waiting.popleft())
                continue
            value, path, weight = (waiting or private).popleft()
            kind = id(type(value))
            opener = classes.openers.get(kind) or classes.opener(type(value))
            if id(value) not in seen or kind in classes.arrays:
                seen.add(id(value))
                self._instances[kind] += weight
                opener(self, value, path, weight)
            if not (count := count + 1) % 128 and time.thread_time() > self._deadline:
                raise OutOfTimeError

    def _finish_as(self, path: Path, kind: str) -> None:
        """The containers at `path` get this `kind` in place of their own, even if time runs out."""
        try:
            self._finish()
        finally:
            path.kind = kind

    def _add(self, values: list[Any], path: Path, weight: float) -> None:
        size = 0
        for value in values:
            if id(type(value)) in _SCALARS and (own := value.__sizeof__()) < _SHARED_BYTES:
                size += own
            else:
                self._waiting.append((value, path, weight))
        path.python_bytes += size * weight

    def _add_unnamed(self, values: list[Any], path: Path, weight: float) -> Path:
        inside = self.paths.child(path, "")
        sample = _sample(list, values, len(values), weight > 1)
        self._add(sample, inside, weight * len(values) / max(len(sample), 1))
        return inside

    def _add_attributes(
        self, attributes: Iterable[tuple[Any, Any]], owner: type, path: Path, weight: float
    ) -> None:
        is_own = module_of(owner) in self._modules
        for name, value in attributes:
            if id(type(value)) in _SCALARS and (own := value.__sizeof__()) < _SHARED_BYTES:
                path.python_bytes += own * weight
                continue
            child = self.paths.child(path, f".{name}" if _is_name(name) else "")
            if child.parent is path and child.label:
                child.owner = _NAME(owner)
                child.is_public &= is_own or not child.label.startswith("._")
            if self.is_hurried and child.kind == "chain" and child.items > _MAX_ITEMS:
                self._cut_chains[child] = owner
                continue
            self._waiting.append((value, child, weight))

    def nothing(self, value: Any, path: Path, weight: float) -> None:
        """A module is the program's, and then a scope of its own, or a library's."""

    def scalar(self, value: Any, path: Path, weight: float) -> None:
        """A number or a text."""
        path.python_bytes += value.__sizeof__() * weight

    def buffer(self, base: Any, value: Any, path: Path, weight: float) -> None:
        """A `BytesIO` or an `array.array`."""
        path.python_bytes += base.__sizeof__(value) * weight

    def native(self, value: Any, path: Path, weight: float) -> None:
        """An object of a compiled library's, such as a sparse factor or an HDF5 file."""
        path.unmeasured += weight
        self.instance(value, path, weight)

    def array(self, measure: Any, base: type, value: Any, path: Path, weight: float) -> None:
        """An array of the class `base`."""
        try:
            buffer = measure(value, base)
        except (AttributeError, RuntimeError, ValueError) as error:
            if not is_ours(error):
                raise
            return  # It is half built, or sparse, or its buffer has been released.
        if not buffer:
            return
        if known := self.buffers.get(buffer.key):
            _, first, used_bytes, first_weight = known
            if path.kind in ("garbage", "unknown"):
                return
            # The latest array of a list often has a variable of its own too.
            is_listed = path.is_in_container and not first.is_in_container
            used_bytes = buffer.used_bytes + (0 if is_listed else used_bytes)
            # An array that two items of a sample share stands for no others.
            weight = weight if is_listed else 1 if path is first else first_weight
            self.buffers[buffer.key] = buffer, path if is_listed else first, used_bytes, weight
        else:
            self.buffers[buffer.key] = buffer, path, buffer.used_bytes, weight

    def container(self, base: Any, value: Any, path: Path, weight: float) -> None:
        """A list, tuple, dict, deque or set."""
        if base is dict and dict.__contains__(value, "__spec__"):
            return  # These are a module's globals.
        length = base.__len__(value)
        path.kind, path.containers, path.items = (
            "chain" if path.kind == "chain" else base.__name__,
            path.containers + 1,
            path.items + length,
        )
        path.python_bytes += base.__sizeof__(value) * weight
        if base is deque:
            path.bound = deque.maxlen.__get__(value) or path.bound
        if base in (tuple, dict) and length <= _MAX_INNER_ITEMS:
            _note_numbers(path, _fields(base, value))
        is_short = weight > 1 or (length > _MAX_INNER_ITEMS and self._has_costly_items(base, value))
        if length and (sample := _sample(base, value, length, is_short)):
            share = length / len(sample) * (2 if base is dict else 1)
            self._add(sample, self.paths.child(path, ITEM), weight * share)

    def _has_costly_items(self, base: Any, container: Any) -> bool:
        """Whether its first items are of one class, of which this walk can open only a few."""
        items = dict.values(container) if base is dict else base.__iter__(container)
        kinds = [*map(type, islice(items, _MAX_INNER_ITEMS))]
        if len({*map(id, kinds)}) > 1 or id(kinds[0]) in self._classes.arrays:
            return False
        # Of many lists, one may be far longer than the others.
        if self.is_hurried and not issubclass(kinds[0], (list, deque)):
            return True
        is_object = self._classes.openers.get(id(kinds[0])) in (
            Walk.instance,
            Walk.native,
            Walk.plot,
        )
        return self.is_brief and is_object and module_of(kinds[0]) not in self._modules

    def queue(self, value: Any, path: Path, weight: float) -> None:
        """A `queue.Queue`, whose `maxsize` bounds the container in it."""
        self.instance(value, path, weight)
        if type(bound := dict.get(_ATTRIBUTES(id(value), None), "maxsize")) is int and bound > 0:
            self.paths.child(path, ".queue").bound = bound

    def plot(self, value: Any, path: Path, weight: float) -> None:
        """An object of Matplotlib's. A renderer has 4 bytes for each pixel."""
        attribute = functools.partial(dict.get, _ATTRIBUTES(id(value), None))
        width, height = attribute("width"), attribute("height")
        if _NAME(type(value)) == "RendererAgg" and type(width) is type(height) is int:
            path.python_bytes += 4 * width * height * weight
        parts = [it for it in map(attribute, _PLOT_PARTS) if it is not None]
        self._add_unnamed(parts, path, weight).is_public = False

    def cache(self, value: Any, path: Path, weight: float) -> None:
        """A function under `functools.cache` or `lru_cache`."""
        *_, path.bound, length = _CACHE.cache_info(value)
        path.kind, path.containers, path.items = "cache", path.containers + 1, path.items + length
        self._add_unnamed(gc.get_referents(value), path, weight)

    def function(self, value: FunctionType, path: Path, weight: float) -> None:
        """A function keeps the variables of its closure, its defaults and its attributes."""
        code, defaults = value.__code__, value.__defaults__ or ()
        cells = zip(code.co_freevars, map(gc.get_referents, value.__closure__ or ()))
        closure = [(name, content[0]) for name, content in cells if content]
        given = [*zip(code.co_varnames[: code.co_argcount][::-1], tuple.__iter__(defaults[::-1]))]
        given += dict.items(value.__kwdefaults__ or {})
        if closure or given:
            if not path.is_in_container and (file := self._own_file(code.co_filename)):
                name = value.__qualname__ if sys.version_info < (3, 11) else _function_name(code)
                name = name.replace(".<locals>", "")
                self._add_roots(closure, Scope(file, name.rpartition(".")[0] or name), "")
                self._add_roots(given, Scope(file, name), "")
            else:
                kept = [content for _, content in (*closure, *given)]
                self._add_unnamed(kept, path, weight).through = path.through or "closure"
        if attributes := value.__dict__:
            self._add_attributes([*dict.items(attributes)], FunctionType, path, weight)

    def method(self, value: MethodType, path: Path, weight: float) -> None:
        """A bound method keeps its object."""
        inside = self._add_unnamed(gc.get_referents(value), path, weight)
        if path.is_in_container:
            inside.through = path.through or "closure"

    def frame(self, value: FrameType, path: Path, weight: float) -> None:
        """A frame that a traceback or a generator keeps. One that still runs is a scope."""
        if gc.is_tracked(value):
            variables = [content for _, content in frame_locals(value)]
            self._add_unnamed(variables, path, weight).through = path.through or "traceback"

    def own_class(self, value: type, path: Path, weight: float) -> None:
        """A class. Those of libraries are left alone."""
        if module_of(value) in self._modules:
            self._own_classes.append(value)
            named = [it for it in [*_DICT(value).items()] if _is_name(it[0])]
            self._add_attributes(named, value, path, weight)

    def instance(self, value: Any, path: Path, weight: float) -> None:
        """Any other object."""
        kind = type(value)
        path.python_bytes += _BASIC_SIZE(kind) * weight
        parts = [part for part in gc.get_referents(value) if part is not kind]
        # To get the names makes a dict for them, which slows the object's attributes a little.
        if all(id(type(it)) in _SCALARS and it.__sizeof__() < _SHARED_BYTES for it in parts):
            self._add(parts, path, weight)
            return
        named = []
        for name, slot in self._slots_of(kind):
            with suppress(AttributeError):
                named.append((name, slot.__get__(value)))
        attributes = _ATTRIBUTES(id(value), None) if _DICT_OFFSET(kind) else {}
        if dict.__len__(attributes) <= _MAX_ITEMS:
            named += dict.items(attributes)
        self._add_attributes(named, kind, path, weight)
        _note_numbers(path, named)
        known = {id(part) for _, part in named} | {id(attributes) if named else 0}
        if rest := [part for part in parts if id(part) not in known]:
            self._add_unnamed(rest, path, weight)

    def _slots_of(self, kind: type) -> list[tuple[str, Any]]:
        if (slots := self._slots.get(id(kind))) is None:
            spaces = (space for space in map(_DICT, _MRO(kind)) if "__slots__" in space)
            members = chain.from_iterable([*space.items()] for space in spaces)
            slots = [it for it in members if type(it[1]) is MemberDescriptorType]
            self._slots[id(kind)] = slots
        return slots


def _sample(base: Any, container: Any, length: int, is_short: bool) -> list[Any]:
    """The items of a container, or some neighbouring pairs. Of a dict it has keys and values.

    Neighbours show whether the items share their arrays, which must then not be multiplied.
    """
    if length <= (_MAX_INNER_ITEMS if is_short else _MAX_ITEMS):
        items = [*base.__iter__(container)]
        return [*items, *dict.values(container)] if base is dict else items
    pairs = _MAX_INNER_ITEMS // 4 if is_short else _SAMPLED_PAIRS
    is_sequence = base is list or base is tuple
    stop = length if is_sequence else min(length, _MAX_SKIPPED)
    # With an odd step, a pattern that repeats every 2, 4 or 8 items is sampled evenly.
    step, items = stop // pairs | 1, []
    for at in (step // 2, step // 2 + 1):
        if is_sequence:
            items += base.__getitem__(container, slice(at, stop, step))
        else:
            items += islice(base.__iter__(container), at, stop, step)
            items += islice(dict.values(container), at, stop, step) if base is dict else ()
    return items


def _fields(base: Any, record: Any) -> Iterator[tuple[Any, Any]]:
    """The items of a tuple or dict by position, and those of a named tuple also by name."""
    items = [*(dict.values(record) if base is dict else base.__iter__(record))]
    names = _DICT(type(record)).get("_fields")
    yield from enumerate(items)
    yield from zip(names, items) if base is tuple and type(names) is tuple else ()


def _note_numbers(path: Path, fields: Iterable[tuple[Any, Any]]) -> None:
    """Keep the fields that are numbers in the 1st, 2nd, 4th and so on of the objects at a path."""
    path.records += 1
    if not path.records & (path.records - 1):
        found = {
            key for key, it in fields if (type(key) is int or _is_name(key)) and _is_number(it)
        }
        path.numbers = found if path.records == 1 else path.numbers & found


def _is_number(value: Any) -> bool:
    """Whether it is a number, a short text, or a list of those."""
    items = _sample(list, value, len(value), True) if type(value) is list and value else [value]
    return all(
        issubclass(type(it), float)
        or (id(type(it)) in _SCALARS and it is not None and it.__sizeof__() < _SHARED_BYTES)
        for it in items
    )


def _awaiting(coroutine: Any) -> Iterator[FrameType]:
    """The frames of a coroutine that waits, and of those that it waits for."""
    while type(coroutine) is CoroutineType and not coroutine.cr_running and coroutine.cr_frame:
        yield coroutine.cr_frame
        coroutine = coroutine.cr_await


def _is_name(name: Any) -> bool:
    """Whether a program could have written it. Anything else is a value."""
    return type(name) is str and name.isidentifier() and not name.endswith("__") and len(name) < 80


def _function_name(code: CodeType) -> str:
    return str(getattr(code, FUNCTION_NAME)).replace(".<locals>", "")


def is_ours(error: BaseException) -> bool:
    """Whether the hook raised it, and not a signal handler of the program's that ran meanwhile."""
    step = error.__traceback__
    while step:
        module = step.tb_frame.f_globals.get("__name__")
        if type(module) is not str or module.partition(".")[0] not in _CALLED:
            return False
        step = step.tb_next
    return True


# The packages whose code the hook runs.
_CALLED = {
    *(__name__.partition(".")[0], "cupy", "legate", "collections", "heapq", "json", "contextlib"),
    *("os", "posixpath", "genericpath", "pathlib", "re", "signal", "enum"),
}
