"""Adds up one process's samples by place, from look to look."""

import math
import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from profview.record import hook
from profview.record.heap.places import Place, place_of
from profview.record.heap.table import Sample, Table
from profview.record.threads.native_stacks import PYTHON_FILE, Memory

_MAX_STACKS, _MAX_PLACES, _LAYOUT_SECONDS = 50_000, 20_000, 10
_LAYOUT = "import sys; sys.path[0] = sys.argv[1]; from _profview_hook.heap_layout import *; main()"


class Held(NamedTuple):
    """An estimate of what one place has allocated and not freed."""

    bytes: int = 0
    blocks: int = 0
    error: int = 0
    """The standard error of `bytes`."""


class Places:
    """Numbers the places of all processes. After very many, new ones count as unknown."""

    def __init__(self) -> None:
        self.all, self._numbers = [Place()], {Place(): 0}

    def number(self, place: Place) -> int:
        """Its position in `all`."""
        if place not in self._numbers and len(self.all) < _MAX_PLACES:
            self._numbers[place] = len(self.all)
            self.all.append(place)
        return self._numbers.get(place, 0)


class Process:
    """A process that has sent its table, for as long as it runs one program."""

    def __init__(self, pid: int, table: Table) -> None:
        self.table, self._memory, self._process = table, Memory(pid), psutil.Process(pid)
        self._places: dict[int, int] = {}
        self._program, self._folder = self._process.exe(), self._process.cwd()
        self.name = self._process.name()
        if PYTHON_FILE.fullmatch(os.path.basename(self._program)):
            environment = self._process.environ()
            needed = (it for it in environment.items() if it[0] in hook.PYTHON_VARIABLES)
            if layout := _python_layout(self._program, tuple(needed)):
                table.tell_python_layout(layout)

    def is_alive(self) -> bool:
        """False once it has ended."""
        with suppress(psutil.Error):
            self.name = self._process.name()
            # A process counts as a zombie from the end of its first thread on.
            is_zombie = self._process.status() == psutil.STATUS_ZOMBIE
            return self._process.is_running() and (not is_zombie or self._process.num_threads() > 1)
        return False

    def look(self, places: Places) -> dict[int, Held]:
        """What each place holds now. One whose last block was just freed is there with nothing."""
        samples = [*self.table.samples()]
        self._find_places(samples, places)
        sums: dict[int, list[float]] = {}
        for _, stack_id, size, weight in samples:
            if (place := self._places.get(stack_id)) is not None:
                total = sums.setdefault(place, [0, 0, 0])
                total[0] += weight
                total[1] += weight / size
                # The variance of a block that had the chance size / weight of being sampled.
                total[2] += weight * abs(weight - size)
        return {
            place: Held(int(bytes_), round(blocks), int(math.sqrt(variance)))
            for place, (bytes_, blocks, variance) in sums.items()
        }

    def _find_places(self, samples: list[Sample], places: Places) -> None:
        if len(self._places) > _MAX_STACKS:
            self._places.clear()
        if new := [sample for sample in samples if sample.stack_id not in self._places]:
            with self._memory:
                # After an `exec`, the addresses would lead into another program's files.
                if self._memory.program.removesuffix(" (deleted)") != self._program:
                    return
                for sample in new:
                    if sample.stack_id not in self._places and (stack := self.table.stack(sample)):
                        place = place_of(stack, self._memory, self._folder)
                        self._places[sample.stack_id] = places.number(place)


@cache
def _python_layout(program: str, environment: tuple[tuple[str, str], ...]) -> list[int]:
    """Nothing if that Python is not understood."""
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        printed = subprocess.run(
            [program, "-S", "-B", "-c", _LAYOUT, str(Path(hook.__file__).parent)],
            env=dict(environment),
            cwd="/",
            capture_output=True,
            timeout=_LAYOUT_SECONDS,
            check=True,
        )
        return [*map(int, printed.stdout.split())]
    return []
