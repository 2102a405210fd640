"""The arguments that several commands take, and the loading that they steer."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import typer

from profview._core import VERSION
from profview.loading import Progress, load
from profview.tables import Tables


def _print_version(asked: bool) -> None:
    if asked:
        print(f"profview {VERSION}")
        raise typer.Exit


Logs = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="One run's logs: files, quoted globs or a directory."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and write no file.")]
Nodes = Annotated[str | None, typer.Option(metavar="0,2-5", help="Read only these nodes.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="Threads; by default one a core.")]
Strict = Annotated[bool, typer.Option("--strict", help="Exit 1 on any warning.")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace a folder that profview made.")]
Version = Annotated[
    bool,
    typer.Option(
        "--version", "-V", callback=_print_version, is_eager=True, help="Print the version."
    ),
]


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


def load_tables(logs: list[str], nodes: str | None, threads: int | None) -> Tables:
    """Load a run as the command line asks."""
    with progress_bar() as progress:
        return load(logs, nodes=nodes, threads=threads, progress=progress)._tables


def print_json(data: Any) -> None:
    """Print `data` on standard output."""
    print(json.dumps(data, indent=2 if sys.stdout.isatty() else None, allow_nan=False))
