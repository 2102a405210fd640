"""Quantities as people write them, in both directions, and log text made safe to print."""

import re

from profview.errors import UsageError

BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
TIME_UNITS = ("ns", "µs", "ms", "s")
MISSING = "–"

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgtp])(i?)(b?)|b?)", re.IGNORECASE)
# Control characters, lone surrogates, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def scale(value: float, step: int, units: tuple[str, ...]) -> tuple[int, str]:
    """The largest unit that `value` fills, as its size and name."""
    power = 0
    while abs(value) >= step ** (power + 1) and power + 1 < len(units):
        power += 1
    return step**power, units[power]


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def size(value: float | None) -> str:
    """Bytes in binary units: "2.25 MiB"."""
    if value is None:
        return MISSING
    unit, name = scale(value, 1024, BYTE_UNITS)
    return f"{_three_digits(value / unit)} {name}"


def rate(bytes_per_second: float | None) -> str:
    """A speed: "2.25 MiB/s"."""
    return MISSING if bytes_per_second is None else f"{size(bytes_per_second)}/s"


def duration(nanoseconds: float | None) -> str:
    """A length of time: "12.3 ms", "4.5 min"."""
    if nanoseconds is None:
        return MISSING
    for seconds, name in ((86400, "days"), (3600, "h"), (60, "min")):
        if abs(nanoseconds) >= 3e9 * seconds:
            return f"{_three_digits(nanoseconds / 1e9 / seconds)} {name}"
    unit, name = scale(nanoseconds, 1000, TIME_UNITS)
    return f"{_three_digits(nanoseconds / unit)} {name}"


def percent(share: float | None, *, at_least: bool = False) -> str:
    """A share of 1. Only exactly nothing reads "0%", and only exactly all reads "100%"."""
    if share is None:
        return MISSING
    if at_least:
        return f"≥ {int(share * 100):,}%"
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.995 <= share < 1:
        return ">99%"
    if 1 < share <= 1.005:
        return ">100%"
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:,.0%}"


def number(value: float | None) -> str:
    """A count: "12,859"."""
    return MISSING if value is None else f"{value:,.0f}"


def count(value: int, one: str, many: str | None = None) -> str:
    """A count with its noun: "1 copy", "36 copies"."""
    return f"{value:,} {one if value == 1 else many or one + 's'}"


def kind(name: str, side: str | None = None) -> str:
    """A kind of processor, memory or route as it reads in a sentence: "GPU device"."""
    words = {
        "gpu": "GPU",
        "cpu": "CPU",
        "io": "I/O",
        "openmp": "OpenMP",
        "hdf5": "HDF5",
        "rmm": "RMM",
    }
    text = " ".join(words.get(word, word) for word in name.split("_"))
    text = text.replace("zero copy", "zero-copy")
    return f"{text} {side}" if side == "device" or (side and name == "gpu") else text


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on spelled out as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def parse_size(text: str) -> int:
    """The bytes in "12GiB", "12G" (both binary), "12 GB" (decimal) or "4096"."""
    found = _SIZE.fullmatch(text.strip())
    if not found:
        raise UsageError(f"{text!r} is not a size; write it as 512MiB or 12GiB")
    value, prefix, binary, suffix = found.groups()
    step = 1000 if suffix and not binary else 1024
    power = " kmgtp".index(prefix.lower()) if prefix else 0
    return int(min(float(value) * step**power, 2**62))


def parse_time(text: str) -> int:
    """The nanoseconds in "1.5s", "200ms", "30us" or "12ns"."""
    found = re.fullmatch(r"(-?(?:\d+\.?\d*|\.\d+))\s*([nuµm]?)s", text.strip())
    if not found:
        raise UsageError(f"{text!r} is not a time; write it as 1.5s, 200ms, 30us or 12ns")
    scale = {"n": 1, "u": 10**3, "µ": 10**3, "m": 10**6, "": 10**9}[found[2]]
    return round(max(-(2**61), min(float(found[1]) * scale, 2**61)))


def parse_microseconds(text: str) -> int:
    """As `parse_time`, but a bare number is microseconds, as it is for `legion_prof`."""
    return parse_time(text if text.endswith("s") else f"{text}us")
