"""Decides which variable to name for the memory that a walk has found.

A walk finds each array by a *path*, such as `log.handlers[...].buffer[...].args[...]`. All items of
a container share one path, so no index and no key is ever part of a name. The variable to name is
the container on that path that fills: the one that has grown in the most walks, and of several such
the outermost. Here that is `log.handlers[...].buffer`. While none has grown, it is the outermost
container, or else the array itself.
"""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from .array_sizes import HOST, Buffer

ITEM = "[...]"
# Anything deeper is added to the path that leads there.
_MAX_DEPTH = 16
_MAX_REMEMBERED, _MAX_LINES = 10_000, 24


class Scope(NamedTuple):
    """Where a path starts."""

    file: str | None
    function: str | None


class Path:
    """All objects that one expression leads to."""

    __slots__ = (
        *("parent", "label", "name", "scope", "depth", "children", "through", "is_in_container"),
        *("is_public", "owner", "kind", "containers", "items", "bound", "python_bytes"),
        *("unmeasured", "scale", "records", "numbers"),
    )

    def __init__(self, label: str, scope: Scope, parent: Path | None = None) -> None:
        self.parent, self.label, self.scope = parent, label, scope
        self.name: str = parent.name + label if parent else label
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[str, Path] = {}
        self.through: str | None = parent.through if parent else None
        self.is_in_container: bool = bool(parent and (parent.is_in_container or parent.containers))
        self.is_public: bool = parent.is_public if parent else True
        """False inside the private attributes of a library's object."""
        self.owner: str | None = parent.owner if parent else None
        """The class that has the last attribute of its name."""
        self.kind = "object"
        self.containers: int = 0
        self.items = 0
        self.bound: int | None = None
        self.python_bytes = 0.0
        self.unmeasured = 0.0
        """How many objects there have memory of a size that Python does not know."""
        self.scale = 1.0
        """Of a chain, how many links each that was opened stands for."""
        self.records = 0
        self.numbers: set[int | str] = set()
        """The attributes and positions in which the objects there have only numbers."""


class Paths:
    """The paths of one walk. A path comes after those that lead to it."""

    def __init__(self) -> None:
        self.all: list[Path] = []
        self._roots: dict[tuple[str, Scope], Path] = {}

    def root(self, name: str, scope: Scope) -> Path:
        """The path of a variable, which all threads and calls of its function share."""
        if not (path := self._roots.get((name, scope))):
            self.all.append(path := Path(name, scope))
            self._roots[name, scope] = path
        return path

    def child(self, parent: Path, label: str) -> Path:
        """One step further: `.name`, `ITEM`, or "" for a step that Python cannot spell.

        An attribute that comes a third time, as in `state.previous.previous.previous`, makes a
        chain, which is a container of its links. So does a tuple of the objects before, as
        `total.parents` is. A list there more likely makes a tree.
        """
        if path := parent.children.get(label):
            return path
        if label.startswith(".") and parent.name.count(label) >= 2:
            links, outer = [], parent.parent and parent
            while outer:
                links += [outer] * (outer.label == label)
                outer = outer.parent
            if len(links) >= 2:
                if links[-1].kind in ("object", "chain", "tuple"):
                    links[-1].kind, links[-1].containers = "chain", 1
                    links[-1].items += 2
                return links[-1]
        if parent.depth >= _MAX_DEPTH:
            return parent
        self.all.append(path := Path(label, parent.scope, parent))
        parent.children[label] = path
        return path


class Held:
    """What one variable keeps in one memory."""

    def __init__(self, path: Path, memory: str) -> None:
        self.path, self.memory = path, memory
        self.bytes = self.arrays = self.graphs = self.unmeasured = 0.0
        self._estimates = [0, 0]
        self._libraries, self._through, self._lines = (Counter[Any]() for _ in range(3))

    def add_objects(self, path: Path) -> None:
        """Count the objects there that are no arrays."""
        self.bytes += path.python_bytes * self.path.scale
        self.unmeasured += path.unmeasured
        self._libraries["python"] += int(path.python_bytes)

    def add(self, buffer: Buffer, used_bytes: int, weight: float, through: str | None) -> None:
        """Count an allocation that stands for `weight` of its kind."""
        weight *= self.path.scale
        size = int(buffer.bytes * weight)
        # The largest may be the only one of its kind, so it stands for others like the second.
        first, second = self._estimates
        self._estimates = sorted((first, second, size - buffer.bytes), reverse=True)[:2]
        self.bytes += size - (self._estimates[0] - self._estimates[1]) + (first - second)
        self.arrays += weight
        self.graphs += buffer.graphs * weight
        self._libraries[buffer.library] += size + 1
        self._through["view" if 2 * used_bytes <= buffer.bytes else through] += size
        for line in {*buffer.lines}:
            self._lines[line] += size + 1

    def fields(self) -> dict[str, Any]:
        """As a recording has it, without what does not apply."""
        path = self.path
        through, size = next(iter(self._through.most_common(1)), (None, 0))
        fields = {
            "name": path.name,
            "function": path.scope.function,
            "kind": "array" if path.kind == "object" and self._is_one_array() else path.kind,
            "memory": self.memory,
            "library": self._libraries.most_common(1)[0][0],
            "bytes": int(self.bytes),
            "arrays": round(self.arrays),
            "items": round(path.items * path.scale) if path.containers else None,
            "bound": path.bound and path.bound * path.containers,
            "through": through if 2 * size >= self.bytes else None,
            "graphs": round(self.graphs) or None,
            "unmeasured": round(self.unmeasured) or None,
            "lines": dict(self._lines.most_common(_MAX_LINES)),
        }
        return {key: value for key, value in fields.items() if value not in (None, {})}

    def has_unmeasured(self) -> bool:
        """Whether it keeps many things whose size is not known."""
        return self.graphs > 1 or self.unmeasured > 4

    def numbers(self) -> dict[str, list[int | str]]:
        """Where there are only numbers, if it keeps arrays: in each item, and beside the variable.

        A line that reads only `result.loss` of each item does not need `result.field`.
        """
        if 2 * self._libraries["python"] > self.bytes:
            return {}
        item, outer = self.path.children.get(ITEM), self.path.label == ITEM and self.path.parent
        return {
            "numbers_in_items": [*item.numbers] if item else [],
            "numbers_beside": [*outer.numbers] if outer else [],
        }

    def _is_one_array(self) -> bool:
        return self.arrays == 1 and not self.path.children


class Naming:
    """Remembers, from walk to walk, which containers have grown."""

    def __init__(self) -> None:
        # For each container: the most items that it had, and in how many walks it had more.
        self._growth: dict[tuple[str, int, Scope], tuple[float, int]] = {}

    def held(self, paths: Paths, buffers: list[tuple[Buffer, Path, int, float]]) -> list[Held]:
        """Adds up by variable. Each buffer comes with its path, bytes in use and weight."""
        variables: dict[Path | None, tuple[Path, int]] = {}
        totals: dict[tuple[Path, str], Held] = {}

        def total(path: Path, memory: str) -> Held:
            key = variables[path][0], memory
            return totals.get(key) or totals.setdefault(key, Held(*key))

        for path in paths.all:
            outer, most = variables.get(path.parent, (path, 0))
            times = self._times_grown(path) if path.containers else 0
            is_plain = not (most or outer.containers) and path.is_public and bool(path.label)
            variables[path] = (path, times) if times > most or is_plain else (outer, most)
            if path.python_bytes or path.unmeasured:
                total(path, HOST).add_objects(path)
        for buffer, path, used_bytes, weight in buffers:
            total(path, buffer.memory).add(buffer, used_bytes, weight, path.through)
        return [*totals.values()]

    def _times_grown(self, path: Path) -> int:
        key, items = (path.name, path.depth, path.scope), path.items / path.containers
        items = path.items * path.scale if path.kind == "chain" else items
        most, times = self._growth.get(key, (items, 0))
        if key in self._growth or len(self._growth) < _MAX_REMEMBERED:
            self._growth[key] = max(most, items), times + (items > most)
        return times + (items > most)
