"""What the commands share: loading a run as the user asked, and printing."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from profview import units
from profview.inputs import Progress
from profview.output import files
from profview.read.logs import Depth, open_run
from profview.read.request import Request
from profview.tables import Row, Tables
from profview.units import printable


class SlowMessages(NamedTuple):
    """How many messages of what latency deserve a warning."""

    latency_ns: int = 1_000_000
    share: float = 0.05

    def warning(self, messages: Row) -> str | None:
        """The warning, given the one row of `messages` for this latency."""
        if not messages["slow"] or messages["slow"] < self.share * messages["count"]:
            return None
        return (
            f"warning [slow_messages] {units.percent(messages['slow'] / messages['count'])} "
            "of the messages between nodes "
            f"took at least {units.duration(self.latency_ns)}, on aligned clocks. The network or "
            "the threads that serve it (`-ll:bgwork`) were overloaded, or ranks shared cores."
        )


class Source(NamedTuple):
    """The files of a run, and how to read them."""

    logs: Sequence[str]
    request: Request = Request()
    slow_messages: SlowMessages | None = None

    def load(self, depth: Depth = "figures") -> Tables:
        """The run, with only the records that the command needs."""
        with progress_bar() as progress:
            tables = open_run([self.logs], self.request, depth, progress)
        self.check_messages(tables)
        return tables

    def check_messages(self, tables: Tables) -> None:
        """Warn of slow messages, if the user gave a threshold."""
        if slow := self.slow_messages:
            (messages,) = tables.profile.messages(slow.latency_ns)[0].rows()
            if warning := slow.warning(messages):
                say(warning)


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

                from profview.report.terminal import console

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


def print_json(data: Any) -> None:
    """Print `data` on standard output."""
    print(json.dumps(data, indent=2 if sys.stdout.isatty() else None, allow_nan=False))


def print_diagnostics(tables: Tables) -> None:
    """Print the run's diagnostics on standard error, wrapped and coloured for a person."""
    rows = tables.rows("diagnostics")
    if rows and sys.stderr.isatty():
        from profview.report import terminal

        terminal.print_diagnostics(rows)
    else:
        for row in rows:
            say(f"{row['severity']} [{row['code']}] {row['message']}")


def say(message: str) -> None:
    """Print one line on standard error."""
    print(printable(message), file=sys.stderr)


def announce(path: Path) -> None:
    """Say that `path` was written."""
    print(file=sys.stderr)
    say(f"Wrote {path}")


def check_page(target: Path | None) -> None:
    """Refuse a page that could not be written, before the work is done."""
    if target:
        files.check_file(target, "page", files.is_page)


def write_page(tables: Tables, target: Path, body: str | None = None) -> None:
    """Write a page, and say so."""
    from profview.site.page import single_page

    files.write_page(target, single_page(tables, body))
    announce(target)
