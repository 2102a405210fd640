"""Answers the hook's notes of variables with the lines that use them, while the job runs."""

import ast
import json
import os
import time
import warnings
from pathlib import Path

from profview.record.folder import Recording
from profview.record.hook._profview_hook import VARIABLE_NOTES
from profview.record.hook._profview_hook.files import open_private, write_all
from profview.record.hook._profview_hook.user_code import note_source
from profview.record.program_source import Program
from profview.record.sources import has_changed
from profview.record.variable_roles import Variable
from profview.record.variable_uses import Use, uses

# No more source than this is parsed, since its trees take about 100 times as much memory.
_MAX_BYTES = 2 << 20
# The most CPU time for one variable's search, and for all. The recorder's exit waits for them.
_NOTE_SECONDS, _ALL_SECONDS = 1, 10


class VariableLines:
    """Each note is answered once, by whichever rank's recorder sees it first."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._answered: set[Path] = set()
        self._seconds = float(_ALL_SECONDS)

    def answer_notes(self) -> None:
        """Look up the variables that are new."""
        recording, programs = self._recording, dict[tuple[str, ...], Program]()
        for note in sorted({*(recording.path / VARIABLE_NOTES).glob("*")} - self._answered):
            if not (text := note.read_bytes()).endswith(b"\n"):
                continue
            self._answered.add(note)
            if recording.acquire(f"variable_{note.name}"):
                fields = json.loads(text)
                files, began = tuple(fields.pop("files")), fields.pop("began")
                if files not in programs:
                    programs[files] = _program(files, began)
                self._write(note.name, programs[files], Variable(**fields), began)

    def _uses(self, program: Program, variable: Variable) -> list[Use]:
        """All of them or none, since a fill without its read would pass for a leak."""
        began = time.thread_time()
        program.deadline = began + min(_NOTE_SECONDS, self._seconds)
        try:
            return [*uses(program, variable)]
        except (TimeoutError, RecursionError):
            return []
        finally:
            self._seconds -= time.thread_time() - began

    def _write(self, note: str, program: Program, variable: Variable, began: float) -> None:
        recording, lines = self._recording, []
        for role, stack in self._uses(program, variable):
            row = {"profview_variable_line": 1, "note": note, "role": role, "stack": stack}
            lines.append(json.dumps(row, separators=(",", ":")) + "\n")
            for file, *_ in stack:
                note_source(recording.path, recording.path, file, began)
        if lines:
            descriptor = open_private(recording.file("variable_lines", ".jsonl"), os.O_APPEND)
            try:
                write_all(descriptor, "".join(lines).encode())
            finally:
                os.close(descriptor)


def _program(files: tuple[str, ...], began: float) -> Program:
    """Those of the files that are as they were when their process `began`, and can be parsed."""
    program, room = Program(), _MAX_BYTES
    for file in files:
        try:
            status = os.stat(file)
            room -= status.st_size
            if room < 0 or has_changed(status, began):
                raise OSError
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                program.add(file, ast.parse(Path(file).read_bytes()))
        # The job's Python may have a syntax that this one lacks.
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
            program.is_whole = False
    return program
