"""Stands in for the kernel's samples of a main thread, where the system allows only a debugger.

Without its registers, a stack cannot be followed: the memory also holds the frames of calls that
returned long ago. But those never change, and a thread that spins in MPI calls one function after
another. So the stack is copied several times. The outermost place that holds one return address
after another belongs to a live frame, and from there on the stack can be followed as usual.
"""

import re
import time
from pathlib import Path

from profview.record.threads.native_stacks import INSTRUCTION, STACK_POINTER, Memory
from profview.record.threads.samples import Sample

_MAX_BYTES, _COPIES, _TRIES, _BLOCK_WORDS = 1 << 20, 6, 30, 128


def samples_of(pid: int, memory: Memory) -> list[Sample]:
    """Each has only the outer frames. There are none if the thread makes no calls."""
    maps = Path(f"/proc/{pid}/maps").read_bytes()
    if not (found := re.search(rb"^(\w+)-(\w+) .*\[stack]$", maps, re.MULTILINE)):
        return []
    end = int(found[2], 16)
    start, copies = max(int(found[1], 16), end - _MAX_BYTES), list[bytes]()
    for _ in range(_TRIES):
        if (copy := memory.read(start, end - start)) not in copies[-1:]:
            copies.append(copy)
        if len(copies) == _COPIES:
            break
        time.sleep(0.001)
    words = [memoryview(copy).cast("Q") for copy in copies]
    for block in range(len(words[0]) - _BLOCK_WORDS, -1, -_BLOCK_WORDS):
        if len({copy[8 * block : 8 * (block + _BLOCK_WORDS)] for copy in copies}) == 1:
            continue
        for at in reversed(range(block, block + _BLOCK_WORDS)):
            values = {each[at] for each in words}
            if len(values) > 1 and all(map(memory.call_before, values)):
                top = 8 * (at + 1)
                return [
                    Sample({STACK_POINTER: start + top, INSTRUCTION: each[at] - 1}, copy[top:])
                    for each, copy in zip(words, copies, strict=True)
                ]
    return []
