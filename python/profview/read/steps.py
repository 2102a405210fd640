"""Ranges of steps, as users write them."""

import re

from profview.errors import UsageError

# The last step of a range that is open at its end.
_NO_END = 10**12


def parse_steps(text: str) -> tuple[int, int]:
    """The first and the last step of "10-20", "10-" or "17"."""
    found = re.fullmatch(r"\s*([0-9]{1,12})\s*(?:(-)\s*([0-9]{1,12})?\s*)?", text)
    if found:
        first, last = int(found[1]), int(found[3] or (_NO_END if found[2] else found[1]))
        if first <= last:
            return first, last
    raise UsageError(f"{text!r} is not a range of steps; write it as 10-20, 10- or 17")


def checked_steps(text: str) -> str:
    """`text` without its spaces, if it is a range of steps."""
    parse_steps(text)
    return "".join(text.split())
