"""Gets the Python stacks of the job's processes from a reader that runs in the same Python."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from profview.record import helpers, hook
from profview.record.threads import proc
from profview.record.threads.native_stacks import PYTHON_FILE
from profview.record.threads.source_lines import Line

_READER = "import sys; sys.path[0] = sys.argv[1]; from _profview_hook.all_threads import *; main()"
_ANSWER_SECONDS = 10


class PythonStack(NamedTuple):
    """A thread at one moment. Both fields have an item for each frame, the innermost first."""

    lines: tuple[Line, ...]
    variables: tuple[int, ...]
    """A checksum, which changes when a variable of the frame does."""


class PythonStacks:
    """Starts one reader for each Python that the job has, when it is first needed."""

    def __init__(self) -> None:
        self._readers: dict[str, subprocess.Popen[bytes] | None] = {}

    def read(self, process: psutil.Process, rounds: int) -> dict[int, list[PythonStack]]:
        """Up to `rounds` stacks for each thread's id. LookupError if a Python's cannot be read."""
        program = process.exe()
        if not PYTHON_FILE.fullmatch(os.path.basename(program)):
            return {}
        if program not in self._readers:
            self._readers[program] = _start(program, process.environ())
        if (reader := self._readers[program]) and reader.stdin and reader.stdout:
            with suppress(OSError, ValueError):
                os.write(reader.stdin.fileno(), b"%d %d\n" % (process.pid, rounds))
                if helpers.readable([reader.stdout.fileno()], _ANSWER_SECONDS):
                    return _parsed(json.loads(reader.stdout.readline()), process.cwd())
            reader.kill()
            self._readers[program] = None
        raise LookupError("this Python is not understood")

    def cpu_seconds(self) -> float:
        """What the readers have used."""
        seconds = 0.0
        for reader in filter(None, self._readers.values()):
            with suppress(OSError):
                seconds += proc.usage(reader.pid, reader.pid).cpu_ns / 1e9
        return seconds

    def close(self) -> None:
        """End the readers."""
        for reader in filter(None, self._readers.values()):
            reader.kill()
            reader.wait()


def _parsed(
    answer: str | list[tuple[int, list[tuple[str, str, int]], list[int]]], folder: str
) -> dict[int, list[PythonStack]]:
    if isinstance(answer, str):
        raise LookupError(answer)
    stacks: dict[int, list[PythonStack]] = {}
    for tid, frames, variables in answer:
        # A forked worker still has the frames in which its parent started it.
        starts = (
            at for at, frame in enumerate(frames) if frame[1].rpartition(".")[2] == "_bootstrap"
        )
        end = next(starts, len(frames))
        kept = [at for at in range(end) if "/_profview_hook/" not in frames[at][0]]
        lines = tuple(
            Line(os.path.normpath(os.path.join(folder, file)), function, number)
            for file, function, number in map(frames.__getitem__, kept)
        )
        stacks.setdefault(tid, []).append(PythonStack(lines, tuple(variables[at] for at in kept)))
    return stacks


def _start(program: str, environment: dict[str, str]) -> "subprocess.Popen[bytes] | None":
    with suppress(OSError):
        return subprocess.Popen(
            [program, "-S", "-B", "-c", _READER, str(Path(hook.__file__).parent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: environment[name] for name in hook.PYTHON_VARIABLES if name in environment},
            cwd="/",
        )
    return None
