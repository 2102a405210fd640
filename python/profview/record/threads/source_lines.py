"""Asks `addr2line` for the source lines of addresses in a program that was built with `-g`."""

import os
import re
import resource
import shutil
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from profview.record.threads.elf import readable
from profview.record.threads.native_stacks import Frame, Module

# It shares the job's memory limit, and a large program's debugging information can take gigabytes.
_MAX_BYTES, _FREE_SHARE, _SECONDS = 1 << 30, 0.1, 20


class Line(NamedTuple):
    """A line of source, in Python or native code."""

    file: str
    function: str
    number: int


_known = WeakKeyDictionary[Module, dict[int, list[Line]]]()


def lines_of(frame: Frame) -> list[Line]:
    """What `look_up` has found: the line, and then the lines that it was inlined into."""
    return _known.get(frame.module, {}).get(frame.address, [])


def has_tool() -> bool:
    """Whether lines can be looked up on this host."""
    return bool(shutil.which("addr2line"))


def look_up(frames: Iterable[Frame]) -> None:
    """Find the lines of `frames`. Each address is tried once."""
    wanted: dict[Module, list[int]] = {}
    for frame in frames:
        if frame.address not in (known := _known.setdefault(frame.module, {})):
            known[frame.address] = []
            wanted.setdefault(frame.module, []).append(frame.address)
    for module, addresses in wanted.items():
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            _known[module] |= _ask(module.path, addresses)


def _ask(path: str, addresses: list[int]) -> dict[int, list[Line]]:
    import psutil

    most = min(_MAX_BYTES, int(psutil.virtual_memory().available * _FREE_SHARE))
    printed = subprocess.run(
        ["addr2line", "--addresses", "--functions", "--inlines", "-e", path, *map(hex, addresses)],
        capture_output=True,
        timeout=_SECONDS,
        check=False,
        # With DEBUGINFOD_URLS it would use the network.
        env={name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (most, most)),
    ).stdout
    found = {}
    for address, text in re.findall(rb"^0x(\w+)\n((?:(?!0x).*\n)*)", printed, re.MULTILINE):
        found[int(address, 16)] = [
            Line(os.path.normpath(os.fsdecode(file)), readable(function), int(number))
            for function, file, number in re.findall(rb"(.*)\n(/.*):([1-9]\d*).*\n", text)
        ]
    return found
