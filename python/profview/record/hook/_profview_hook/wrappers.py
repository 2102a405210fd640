"""Makes the recorder's wrappers of cuPyNumeric's functions look like a part of that library."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any


def is_of_cupynumeric(function: Any) -> bool:
    """Whether cuPyNumeric defines `function`."""
    return bool(getattr(function, "__globals__", {}).get("__name__", "").startswith("cupynumeric."))


def as_part_of(function: Any, wrapper: Callable[..., Any]) -> Any:
    """`wrapper` with the name and the globals of `function`. It must use no global of its own.

    cuPyNumeric blames its warnings on the first frame that has other globals than its own.
    """
    if is_of_cupynumeric(function):
        wrapper = FunctionType(wrapper.__code__, function.__globals__, closure=wrapper.__closure__)
    return functools.wraps(function)(wrapper)
