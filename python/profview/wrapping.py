"""Wraps text for a terminal. Unlike `textwrap`, it keeps "2 MiB" and `quoted code` on one line."""

import os
import re
from collections.abc import Iterable

from profview.text import printable

INDENT = "  "
NARROWEST = 20
# A word, with the spaces before it. A quantity with its unit is one, and so is quoted code.
_WORD = r" *(?:`[^`]*`|\d (?=(?:[nµm]?s|min|h|(?:[KMGTP]i)?B)\b)|[^ ])+"
# A path or a C++ name that is wider than a line breaks after one of these.
_BREAK_POINTS = r"(?<=[/,<(])|(?<=::)"


def wrap(text: str, width: int, indent: str = INDENT) -> list[str]:
    """`text` in lines of at most `width` cells. Those after the first start with `indent`."""
    if text.isascii() and len(text) <= width:
        return [text]
    return fill(re.findall(_WORD, text), width, indent)


def fill(parts: Iterable[str], width: int, indent: str = INDENT) -> list[str]:
    """Pack `parts` into lines. A part is split only if it is wider than a whole line."""
    from rich.cells import cell_len

    width = max(width, len(indent) + NARROWEST)
    lines, waiting = [""], list(parts)[::-1]
    while waiting:
        part = waiting.pop()
        if cell_len(lines[-1] + part) <= width:
            lines[-1] += part
        elif cell_len(fresh := indent + part.lstrip(" ")) <= width:
            lines.append(fresh)
        else:
            splits = (
                re.findall(r" *[^ ]+", part),
                [*filter(None, re.split(_BREAK_POINTS, part))],
                part,
            )
            waiting += reversed(next(split for split in splits if len(split) > 1))
    return [line.rstrip(" ") for line in lines]


def for_standard_error(message: str) -> str:
    """`message` made printable. For a terminal it is wrapped, and for a file it is one line."""
    if not os.isatty(2):
        return printable(message)
    own = os.environ.get("COLUMNS", "")
    width = int(own) if own.isdecimal() else os.get_terminal_size(2).columns
    return "\n".join(wrap(printable(message), width or 80))
