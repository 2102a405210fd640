"""`%%profview`: records a notebook's cell in a Python of its own, and gives its `Run`.

Legate reads its flags once, when it starts, and writes the end of its profile only when its process
ends. So the kernel's own Python cannot be profiled one cell at a time.
"""

from __future__ import annotations

import argparse
import builtins
import codecs
import os
import re
import selectors
import shlex
import signal
import subprocess
import symtable
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NoReturn

from profview.api.load import load
from profview.api.run import Run
from profview.errors import ProfviewError
from profview.output import drafts
from profview.record.layout import STARTED

# The cell's file, whose first line stands for that of the magic.
CELL = "cell.py"
# What each interrupt sends. The first lets Legion finish its profile.
_INTERRUPTS = (signal.SIGINT, signal.SIGINT, signal.SIGKILL)
_OWN_PYTHON = "%%profview runs the cell in a Python of its own"


class CellError(ProfviewError):
    """Ends a cell, and the cells that wait behind it, with a sentence in place of a traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"profview: {self}"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CellError(message)


def register(shell: Any) -> None:
    """Add `%%profview` to IPython."""

    def profview(line: str, cell: str) -> Run:
        """Record this cell in a Python of its own, and show the report.

        Usage: %%profview [NAME] [--python PATH] [-o FOLDER] [flags of `profview record`]

        The cell sees no name of another cell's. NAME gets the `Run`, for later cells. The recording
        lasts as long as that does, unless -o keeps it. --python runs the cell in another Python.
        """
        return _record(shell, line, cell)

    shell.register_magic_function(profview, "cell")


def _record(shell: Any, line: str, cell: str) -> Run:
    name, options, flags = _arguments(line)
    code = f"# %%profview\n{cell}"
    _check_names(code, shell.user_ns)
    cleanup = ExitStack()
    scratch = cleanup.enter_context(drafts.temporary_folder())
    try:
        script = scratch / CELL
        script.write_text(code, "utf-8")
        folder = Path(os.path.expanduser(options.output or scratch / "cell")).absolute()
        # A folder that holds an earlier recording is refused, and must not be taken for this one's.
        was_there = any(folder.glob(f"*/*{STARTED}"))
        recorder = [sys.executable, "-m", "profview", "record", "--no-report", "-o", str(folder)]
        status, was_interrupted = _run([*recorder, *flags, "--", options.python, "-u", str(script)])
        if was_there or not any(folder.glob(f"*/*{STARTED}")):
            raise CellError("the cell was not run")
        try:
            run = load(folder)
        except ProfviewError:
            cause = "was interrupted" if was_interrupted else f"ended with exit code {status}"
            raise CellError(f"the cell {cause}, and left too little for a report") from None
    except BaseException:
        cleanup.close()
        raise
    # The run reads its logs again for a timeline or a critical path.
    weakref.finalize(run._tables, cleanup.close)
    if name:
        shell.user_ns[name] = run
    if not (status or was_interrupted):
        return run

    said = " ".join(run.findings["message"])
    if unknown := [
        it for it in re.findall(r"NameError: name '(\w+)'", said) if it in shell.user_ns
    ]:
        raise _from_another_cell(unknown[:1])
    from IPython.display import display

    display(run)  # type: ignore[no-untyped-call]
    if was_interrupted:
        raise CellError("the cell was interrupted; the report is of what it had done by then")
    is_gate = run.ending in ("finished", "stopped")
    raise CellError("the cell did not pass its gates" if is_gate else "the cell failed")


def _arguments(line: str) -> tuple[str | None, argparse.Namespace, list[str]]:
    """The name for the run, the magic's own options, and the flags that are the recorder's."""
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise CellError(f"cannot read `{line}`: {str(error).lower()}") from None
    name = words.pop(0) if words and not words[0].startswith("-") else None
    if name is not None and not name.isidentifier():
        raise CellError(f"{name!r} is no name for a variable; write it as `%%profview before`")
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--python", default=sys.executable, type=os.path.expanduser)
    parser.add_argument("--output", "-o")
    options, flags = parser.parse_known_args(words)
    # The recorder would take a word that follows no flag for the job's command.
    for before, word in zip(["", *flags], flags, strict=False):
        if word == "--" or not (word.startswith("-") or before.startswith("--")):
            raise CellError(f"{word!r} is no flag of `profview record`; the name comes first")
    return name, options, flags


def _check_names(code: str, known: Mapping[str, Any]) -> None:
    """Refuse a cell that would fail for a name of the kernel's, perhaps after minutes of work."""
    try:
        top = symtable.symtable(code, CELL, "exec")
    except SyntaxError as error:
        if (error.text or "").lstrip().startswith(("%", "!")):
            raise CellError(f"line {error.lineno} needs IPython, and {_OWN_PYTHON}") from None
        # The other Python may be a later one, and will say so itself if it is wrong.
        return
    if re.search(r"\bimport\s+\*|\b(exec|globals)\(", code):
        return
    symbols = [it for scope in _scopes(top) for it in scope.get_symbols() if it.is_global()]
    bound = {it.get_name() for it in symbols if it.is_assigned() or it.is_imported()}
    used = {it.get_name() for it in symbols if it.is_referenced()} - bound - {*dir(builtins)}
    if foreign := sorted(name for name in used if name in known and not name.startswith("__")):
        raise _from_another_cell(foreign)


def _scopes(scope: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    yield scope
    for child in scope.get_children():
        yield from _scopes(child)


def _from_another_cell(names: list[str]) -> CellError:
    *others, last = (f"`{name}`" for name in names)
    subject = f"{', '.join(others)} and {last} come" if others else f"{last} comes"
    return CellError(
        f"{subject} from another cell, and {_OWN_PYTHON}. "
        f"Import or define {'them' if others else 'it'} in this cell."
    )


def _run(command: list[str]) -> tuple[int, bool]:
    """Run the recorder and show its output. Returns its status, and whether it was interrupted.

    It has a session of its own, so that the job gets each interrupt exactly once, from here.
    """
    # The cell imports from the notebook's folder, as any other does.
    path = os.pathsep.join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")]))
    interrupts = 0
    with (
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": path},
            start_new_session=True,
        ) as recorder,
        selectors.DefaultSelector() as pipes,
    ):
        for pipe, stream in ((recorder.stdout, sys.stdout), (recorder.stderr, sys.stderr)):
            assert pipe
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            pipes.register(pipe, selectors.EVENT_READ, (stream, decoder))
        while True:
            try:
                _copy(pipes, recorder)
                return recorder.wait(), bool(interrupts)
            except KeyboardInterrupt:
                with suppress(ProcessLookupError):
                    os.killpg(recorder.pid, _INTERRUPTS[min(interrupts, len(_INTERRUPTS) - 1)])
                interrupts += 1


def _copy(pipes: selectors.BaseSelector, recorder: subprocess.Popen[bytes]) -> None:
    """Copy output until the recorder has ended. A process of the job may keep a pipe open."""
    while pipes.get_map():
        has_ended = recorder.poll() is not None
        if not (ready := pipes.select(0.2)) and has_ended:
            return
        for key, _ in ready:
            stream, decoder = key.data
            if data := os.read(key.fd, 1 << 16):
                print(decoder.decode(data), end="", file=stream, flush=True)
            else:
                pipes.unregister(key.fileobj)
