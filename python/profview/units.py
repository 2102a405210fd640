"""Formats and parses sizes, times and counts. The core formats them, so that all reports agree."""

import re
from collections.abc import Sequence

from profview import _core
from profview.errors import UsageError

MISSING = "–"

_SECOND = 10**9
# Every unit that `duration` writes, and their other usual spellings.
_TIME_UNITS = {
    "ns": 1,
    **dict.fromkeys(("us", "µs", "μs"), 10**3),
    "ms": 10**6,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), _SECOND),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60 * _SECOND),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600 * _SECOND),
    **dict.fromkeys(("d", "day", "days"), 86400 * _SECOND),
}


def size(value: float | None) -> str:
    """Bytes in binary units: "2.25 MiB"."""
    return MISSING if value is None else _core.size(value)


def rate(bytes_per_second: float | None) -> str:
    """A speed: "2.25 MiB/s"."""
    return MISSING if bytes_per_second is None else f"{size(bytes_per_second)}/s"


def duration(nanoseconds: float | None) -> str:
    """A length of time: "12.3 ms", "4.5 min"."""
    return MISSING if nanoseconds is None else _core.duration(nanoseconds)


def time_unit(nanoseconds: float) -> tuple[int, str]:
    """The unit in which `duration` writes a time, as its nanoseconds and its name."""
    name = duration(nanoseconds).split()[-1]
    return _TIME_UNITS[name], name


def percent(share: float | None, *, at_least: bool = False) -> str:
    """A share of 1. Only exactly nothing reads "0%", and only exactly all reads "100%"."""
    if share is None:
        return MISSING
    return f"≥ {number(int(share * 100))}%" if at_least else _core.percent(share)


def number(value: float | None) -> str:
    """A count: "12,859"."""
    return MISSING if value is None else _core.number(value)


def count(value: int, one: str, many: str | None = None) -> str:
    """A count with its noun: "1 copy", "36 copies"."""
    return f"{number(value)} {one if value == 1 else many or one + 's'}"


def some_of(names: Sequence[str], most: int) -> str:
    """The first `most` names, and how many more there are: "a, b and 3 more"."""
    more = f" and {number(len(names) - most)} more" if names[most:] else ""
    return ", ".join(names[:most]) + more


def capitalized(text: str) -> str:
    """`text` as the start of a sentence. Its other letters stay as they are."""
    return text[:1].upper() + text[1:]


def kind(name: str, side: str | None = None) -> str:
    """A kind of processor, memory or route as it reads in a sentence: "GPU device"."""
    text = _core.kind_label(name)
    return f"{text} {side}" if side == "device" or (side and name == "gpu") else text


def parse_size(text: str) -> int:
    """The bytes in "12GiB", "12G" (both binary), "12 GB" (decimal) or "4096"."""
    found = re.fullmatch(
        r"(\d+\.?\d*|\.\d+)\s*(?:([kmgtp])(i?)(b?)|b?)", text.strip(), re.IGNORECASE
    )
    if not found:
        raise UsageError(f"{text!r} is not a size; write it as 512MiB or 12GiB")
    value, prefix, binary, suffix = found.groups()
    step = 1000 if suffix and not binary else 1024
    power = " kmgtp".index(prefix.lower()) if prefix else 0
    return int(min(float(value) * step**power, 2**62))


def parse_time(text: str, bare_unit: str | None = None) -> int:
    """The nanoseconds in "2min", "1.5s", "200ms", "30us" or "12ns".

    A number with no unit is in `bare_unit`, or else it is refused.
    """
    found = re.fullmatch(r"(-?(?:\d+\.?\d*|\.\d+))\s*([^\W\d]*)", text.strip())
    if not found or not (scale := _TIME_UNITS.get(found[2] or bare_unit or "")):
        raise UsageError(f"{text!r} is not a time; write it as 1h, 2min, 1.5s, 200ms, 30us or 12ns")
    return clamped_time(float(found[1]) * scale)


def clamped_time(nanoseconds: float) -> int:
    """Whole nanoseconds, in a range in which the core's sums of times cannot overflow."""
    if nanoseconds != nanoseconds:
        raise UsageError("a time must be a number")
    return round(max(-(2**61), min(nanoseconds, 2**61)))
