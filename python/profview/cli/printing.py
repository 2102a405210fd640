"""What every command prints: JSON, diagnostics, progress and notes."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from profview.errors import OutputError
from profview.inputs import Progress
from profview.tables import Tables
from profview.wrapping import for_standard_error


def print_json(data: Any) -> None:
    """Print `data` on standard output."""
    print(json.dumps(data, indent=2 if sys.stdout.isatty() else None, allow_nan=False))


def print_diagnostics(tables: Tables) -> None:
    """Print the run's diagnostics on standard error, wrapped and coloured for a person."""
    rows = tables.rows("diagnostics")
    if rows and sys.stderr.isatty():
        from profview.reporters import terminal

        terminal.print_diagnostics(rows)
    else:
        for row in rows:
            say(f"{row['severity']} [{row['code']}] {row['message']}")


def print_summary(tables: Tables, closing: str, *, details: bool) -> None:
    """Print the first screen, with room left for `closing`, and with `details` the long report."""
    from profview.reporters import terminal

    terminal.print_verdict(tables, closing, "see below" if details else "see --details")
    if details:
        terminal.print_details(tables)
    print_diagnostics_under_screen(tables, details=details)
    if details:
        print()


def print_diagnostics_under_screen(tables: Tables, *, details: bool) -> None:
    """Print the diagnostics in full, unless that takes room from a screen that has them in a line.

    It takes none with `details`, or if standard error has a file of its own.
    """
    is_shared = sys.stderr.isatty() or os.path.sameopenfile(
        sys.stdout.fileno(), sys.stderr.fileno()
    )
    if details or not is_shared:
        print_diagnostics(tables)


@contextmanager
def warn_if_unwritten(*, is_named: bool) -> Iterator[None]:
    """A page that cannot be written is an error only if the user named it."""
    try:
        yield
    except OutputError as error:
        if is_named:
            raise
        say(f"warning: no page was written: {error}")


def print_closing(closing: str) -> None:
    """Print the summary's last line, if it has one."""
    from profview.reporters import terminal

    if closing:
        terminal.print_closing(closing)


def say(message: str) -> None:
    """Print a sentence on standard error."""
    print(for_standard_error(message), file=sys.stderr)


def announce(path: Path) -> None:
    """Say that `path` was written."""
    print(file=sys.stderr)
    say(f"Wrote {path}")


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A callback that draws a bar on a terminal. A quick load never pays for it."""
    if not sys.stderr.isatty():
        yield None
        return
    with ExitStack() as stack:
        bars: list[Any] = []

        def draw(done: int, total: int) -> None:
            if not bars:
                from rich import progress

                from profview.reporters.terminal import console

                columns = (
                    "Reading",
                    progress.BarColumn(),
                    progress.DownloadColumn(binary_units=True),
                )
                bar = progress.Progress(*columns, console=console(stderr=True), transient=True)
                bar.add_task("", total=total or None, completed=done)
                bars.append(stack.enter_context(bar))
            bars[0].update(bars[0].task_ids[0], completed=done)

        yield draw
