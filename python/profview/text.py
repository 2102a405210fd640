"""Text from logs, made safe to show."""

import re

# Control characters, lone surrogates, and the marks that reorder text on screen.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """`text` with whatever a terminal would act on spelled out as an escape."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda found: found[0].encode("unicode_escape").decode(), text)
