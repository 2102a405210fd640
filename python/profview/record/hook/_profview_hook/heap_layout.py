"""Prints where this Python keeps its frames, as `struct python_layout` in `sampler.h` has it.

It runs in a process of its own, in the same Python as the job.
"""

import sys
from types import CodeType

from .interpreter import find_layout

__all__ = ["main"]


def main() -> None:
    """Print nothing if threads run side by side, since each then has its own bytecode."""
    if "t" in sys.abiflags:
        return
    layout = find_layout()
    # The pointers to follow from a thread's state to its innermost frame.
    hops = len(layout.innermost), *(*layout.innermost, 0)[:2]
    # What a frame's position is multiplied by, or 0 if it is a pointer into the code object.
    scale = 0 if sys.version_info >= (3, 11) else 2 if sys.version_info >= (3, 10) else 1
    frame = layout.code, layout.caller, layout.position, scale
    code = CodeType.__basicsize__, layout.file, layout.function, layout.first_line
    # The bytes before the characters of a string that is ASCII, and of any other.
    headers = (sys.getsizeof(chr(point) * 2) - 3 for point in (0x41, 0xE9))
    print(*hops, *frame, *code, *headers)
