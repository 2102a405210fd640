"""Tells whether a call of cuPyNumeric has the same arguments as the previous one at its place.

A profile shows which arrays a task reads, but not its scalars. So it cannot tell `sin(40 * x)`,
which a loop need not repeat, from `sin(k * x)`. Only the answer is recorded, and never a value.

Scalars are compared directly. An array is compared by a number that stands for how it was made: a
call gives its result a new number only if its own arguments have changed. So the view `a[k]` has a
new number in each step, and `a[0]` keeps one. Whatever cannot be compared counts as changed.

No code of the program's runs here, no array is kept alive, and nothing waits for the runtime.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable
from typing import Any

from .array_origins import store_of

# Longer sequences and texts are not compared, and no more arrays than this keep their numbers.
_MAX_ITEMS, _MAX_CHARACTERS, _MAX_DEPTH, _MAX_ARRAYS = 8, 64, 3, 10_000
_SCALAR, _TEXT, _SEQUENCE, _SLICE, _ARRAY, _CONSTANT, _OTHER = range(7)
_BUILT_IN = {
    **dict.fromkeys(map(id, (int, float, complex, bool, type(None), type(...))), _SCALAR),
    **dict.fromkeys(map(id, (tuple, list)), _SEQUENCE),
    id(str): _TEXT,
    id(slice): _SLICE,
    id(type): _CONSTANT,
}


class Arguments:
    """The numbers of one process's arrays."""

    def __init__(self) -> None:
        self._kinds = dict(_BUILT_IN)
        self._arrays: dict[int, tuple[weakref.ref[Any], int]] = {}
        self.new_number = itertools.count().__next__

    def key(self, values: Iterable[Any], depth: int = 0) -> list[object]:
        """A flat list that is equal for the same `values`."""
        key: list[object] = []
        for value in values:
            of_type = id(type(value))
            if (kind := self._kinds.get(of_type)) is None:
                kind = self._kind(type(value))
            if kind == _ARRAY:
                key += (of_type, self._number(value))
            elif kind == _SCALAR or (kind == _TEXT and len(value) <= _MAX_CHARACTERS):
                key += (of_type, value)
            elif kind == _SLICE and depth < _MAX_DEPTH:
                key += (of_type, self.key((value.start, value.stop, value.step), depth + 1))
            elif kind == _SEQUENCE and depth < _MAX_DEPTH and len(value) <= _MAX_ITEMS:
                key += (of_type, self.key(value, depth + 1))
            else:
                key += (of_type, id(value) if kind == _CONSTANT else object())
        return key

    def assign(self, value: Any, number: int) -> bool:
        """Give a number to what a call has made or written. False if that is no array."""
        if is_array := self._is_array(value):
            if len(self._arrays) >= _MAX_ARRAYS:
                self._arrays.clear()
            self._arrays[id(value)] = weakref.ref(value), number
        return is_array

    def has_scalar_array(self, index: Any) -> bool:
        """Whether an index has an array of no dimensions in it."""
        for part in index if type(index) is tuple else (index,):
            if self._is_array(part) and getattr(store_of(part), "ndim", None) == 0:
                return True
        return False

    def _is_array(self, value: Any) -> bool:
        kind = self._kinds.get(id(type(value)))
        return (self._kind(type(value)) if kind is None else kind) == _ARRAY

    def _number(self, array: Any) -> object:
        # A profile does not show who reads or writes a future, which is how one value is stored.
        if getattr(store_of(array), "has_scalar_storage", True):
            return object()
        known = self._arrays.get(id(array))
        if known and known[0]() is array:
            return known[1]
        self.assign(array, number := self.new_number())
        return number

    def _kind(self, of_type: type) -> int:
        """Only a library's types are remembered, since those live as long as the process."""
        module = of_type.__module__ if type(of_type).__module__ in ("builtins", "numpy") else None
        library = module.partition(".")[0] if type(module) is str else None
        if library not in ("numpy", "cupynumeric"):
            return _OTHER
        bases = {base.__name__ for base in of_type.__mro__}
        if library == "cupynumeric" and of_type.__name__ == "ndarray":
            kind = _ARRAY
        elif bases & {"number", "bool", "bool_", "dtype"}:
            kind = _SCALAR
        else:
            kind = _CONSTANT if "ufunc" in bases else _OTHER
        self._kinds[id(of_type)] = kind
        return kind
