"""What the recorder itself prints, before and after the job."""

import os
import stat
from contextlib import suppress

from profview.wrapping import for_standard_error


def say(message: str) -> None:
    """Print `message` on standard error, if that can be written."""
    with suppress(OSError):
        text = for_standard_error(f"profview: {message}")
        go_to_end()
        os.write(2, f"{text}\n".encode(errors="replace"))


def is_file() -> bool:
    """Whether standard error is a regular file, in which the job may seek."""
    return stat.S_ISREG(os.fstat(2).st_mode)


def go_to_end() -> None:
    """Write over nothing: the job shares our place in the file, and may have gone back."""
    if is_file():
        os.lseek(2, 0, os.SEEK_END)
