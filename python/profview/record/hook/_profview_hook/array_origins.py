"""Remembers the lines that wrote each cuPyNumeric array, and the array that a view is part of.

The lines tell which of a profile's leaks is in which variable. And Legate keeps a whole array for
the smallest view of it, but does not say how large that is. No array is kept alive, and nothing
here waits for the runtime.
"""

from __future__ import annotations

import weakref
from typing import Any

_MIN_PRUNED = 10_000
Lines = tuple[str, ...]


class Storage:
    """What an array and its views share."""

    __slots__ = ("bytes", "first_lines", "last_lines")

    def __init__(self, lines: Lines) -> None:
        self.first_lines = self.last_lines = lines
        self.bytes: int | None = None


def store_of(array: Any) -> Any:
    """Legate's store behind an array. The array's own `shape` may have to wait for a task."""
    thunk = object.__getattribute__(array, "__dict__").get("_thunk")
    return getattr(thunk, "__dict__", {}).get("base")


def store_bytes(store: Any) -> int | None:
    """None while a task has yet to tell the size, as that of `nonzero` does."""
    # The shape prints as "Shape [4, 2]" once it is known, and as "Shape(bound 2D)" before.
    return None if "bound" in str(store.shape) else int(store.volume * store.type.size)


class ArrayOrigins:
    """The storage of each array that a call of cuPyNumeric has made or written."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], Storage]] = {}
        self._pruned_at = _MIN_PRUNED

    def of(self, array: Any) -> Storage | None:
        """None if no call has returned it."""
        known = self._known.get(id(array))
        return known[1] if known and known[0]() is array else None

    def note(self, array: Any, operand: Any, lines: Lines) -> None:
        """A call under the stack `lines` has made or written `array`, from its first `operand`."""
        if storage := self.of(array):
            storage.last_lines = lines
        elif type(operand) is type(array) and (size := _size_if_viewed(operand, array)):
            storage = self.of(operand) or self._add(operand, Storage(lines))
            storage.bytes = storage.bytes or size
            self._add(array, storage)
        else:
            self._add(array, Storage(lines))

    def _add(self, array: Any, storage: Storage) -> Storage:
        if len(self._known) >= self._pruned_at:
            self._known = {key: it for key, it in self._known.items() if it[0]() is not None}
            self._pruned_at = max(_MIN_PRUNED, 2 * len(self._known))
        self._known[id(array)] = weakref.ref(array), storage
        return storage


def _size_if_viewed(whole: Any, view: Any) -> int | None:
    """This runs inside the program's call, which must not fail if Legate's stores lack a method."""
    try:
        part = store_of(view)
        if not part.transformed:
            return None
        size = store_bytes(store := store_of(whole))
        return size if size and store_bytes(part) and part.overlaps(store) else None
    except (AttributeError, RuntimeError, TypeError, ValueError):
        return None


ORIGINS = ArrayOrigins()
