"""The `profview` command. This module picks the command and turns errors into exit codes.

Exit 0: a report was made. Exit 1: a gate that the user asked for tripped. Exit 2: wrong usage,
nothing readable, too little memory, or output that cannot be written. `record` ends as its job did.
"""

import gc
import io
import os
import sys
from typing import Any, NoReturn, TextIO

from profview.cli import aliases, quick, signals
from profview.cli.commands import named
from profview.cli.printing import say
from profview.errors import OutputError, ProfviewError


class _TolerantFile(io.FileIO):
    """An output that ignores a closed pipe, so that `profview | head` still writes its page."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)
        except OSError as error:
            self.write = len  # type: ignore[assignment, method-assign]
            raise OutputError(f"cannot print the result: {error.strerror}") from None


def _tolerant(stream: TextIO | None) -> TextIO:
    """`stream`, made to ignore a closed pipe and to replace characters that it cannot encode."""
    raw = _TolerantFile(stream.fileno() if stream else os.devnull, "w", closefd=not stream)
    encoding = stream.encoding if stream else None
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "replace", line_buffering=True)


def _exit_at_once(_tables: object) -> NoReturn:
    """Exit without freeing the run and Python's modules, which would take 4% of the time."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _run(arguments: list[str]) -> None:
    if report := quick.parse(arguments):
        _exit_at_once(report())
    else:
        from profview.cli import app

        app.run(arguments)


def _run_with_cleanup(arguments: list[str]) -> None:
    """`_run`, with a signal or a lack of memory reported as such.

    Libraries turn both into errors of many kinds, which would otherwise end in a traceback.
    """
    signals.fork_to_report_aborts()
    signals.unwind_on_signals()
    try:
        _run(arguments)
    except BaseException as error:
        # A server that is stopped has done its work, and exits with 0.
        if (code := signals.signal_code()) and getattr(error, "code", None) != 0:
            sys.exit(code)
        if isinstance(error, ProfviewError) or not signals.is_out_of_memory(error):
            raise
        symptom = type(error).__name__
    else:
        return
    # Outside of the `except` block, the failed work's memory is free again.
    raise signals.out_of_memory(symptom)


def main() -> None:
    """Run the command line."""
    # A command makes many objects but no cycles, so collecting garbage would only cost time.
    gc.set_threshold(100_000)
    gc.freeze()  # Spares the exit a walk through everything that was imported.
    sys.stdout, sys.stderr = _tolerant(sys.stdout), _tolerant(sys.stderr)
    try:
        if named(sys.argv[1:]) == "record":
            # The job's arguments, signals and limits must reach it unchanged.
            _run(sys.argv[1:])
        else:
            _run_with_cleanup(aliases.translate(sys.argv[1:]))
    except ProfviewError as error:
        first, *details = str(error).split("\n  ")
        say(f"profview: {first}")
        for detail in details:
            say(f"  {detail}")
        sys.exit(2)
    except UnicodeEncodeError as error:
        say(f"profview: {error.object} is not valid UTF-8")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
