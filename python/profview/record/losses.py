"""Whatever goes wrong in recording costs the evidence, with a warning, and never the job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from profview.wrapping import for_standard_error

_said: set[str] = set()


def say(message: str) -> None:
    """Print `message` on standard error, once, if that can be written."""
    if message not in _said:
        _said.add(message)
        with suppress(OSError):
            text = for_standard_error(f"profview: {message}")
            os.write(2, f"{text}\n".encode(errors="replace"))


@contextmanager
def at_the_cost_of(evidence: str) -> Iterator[None]:
    """Turn any error into a warning that names what is lost."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        say(f"warning: the recording lacks {evidence}: {cause}")
