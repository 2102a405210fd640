"""Checks of what Python's callers pass. A wrong argument is a `UsageError` that names it."""

import numbers
from collections.abc import Iterable
from typing import Any

from profview import units
from profview.errors import UsageError


def _wrong_argument(name: str, wanted: str, value: object) -> UsageError:
    shown = repr(value)
    if len(shown) > 60 or "\n" in shown:
        shown = f"a {type(value).__name__}"
    return UsageError(f"{name} must be {wanted}, not {shown}")


def check_type(name: str, value: object, types: type | tuple[type, ...], wanted: str) -> None:
    """Raise unless `value` is None or of `types`. A bool does not count as a number."""
    if value is not None and (not isinstance(value, types) or isinstance(value, bool)):
        raise _wrong_argument(name, wanted, value)


def flag(name: str, value: object) -> bool | None:
    """`value`, if it is None, true or false."""
    if value not in (None, True, False):
        raise _wrong_argument(name, "True or False", value)
    return None if value is None else bool(value)


def string(name: str, value: object) -> str:
    """`value`, if it is text."""
    if not isinstance(value, str) or not value.isprintable():
        raise _wrong_argument(name, "a name", value)
    return value


def strings(name: str, value: object) -> list[str]:
    """One name or several, as a list."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [string(name, part) for part in value]
    return [string(name, value)]


def integer(name: str, value: Any) -> int:
    """`value`, if it is a whole number."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or value % 1:
        raise _wrong_argument(name, "a whole number", value)
    return max(-(2**61), min(int(value), 2**61))


def time(name: str, text: Any, nanoseconds: Any, bare_unit: str | None = None) -> int | None:
    """The time that was given either as `name`, with its unit, or as `name_ns`."""
    if text is not None and nanoseconds is not None:
        raise UsageError(f"pass {name} or {name}_ns, not both")
    given = nanoseconds if text is None else text
    if isinstance(given, str):
        # In `name_ns`, "1500" could be meant as nanoseconds or as the command's microseconds.
        return units.parse_time(given, None if text is None else bare_unit)
    if text is not None and not (isinstance(text, numbers.Real) and not text):
        wanted = f'a time with its unit, such as "1.5s" (or pass {name}_ns)'
        raise _wrong_argument(name, wanted, text)
    check_type(f"{name}_ns", given, numbers.Real, "a number of nanoseconds")
    return None if given is None else units.clamped_time(given)
