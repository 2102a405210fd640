"""`profview record`: from a job to its report."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from profview import units
from profview.cli import quick
from profview.cli.base import Command, new_app
from profview.cli.run_input import RunInput
from profview.errors import NothingReadableError, UsageError
from profview.read.plan import DetailLevel
from profview.record.layout import PAGE
from profview.tables import Tables

if TYPE_CHECKING:
    from profview.record.folder import Recording

# About the size of a page, most of which is plotly.
_PAGE_BYTES = 8 << 20


app = new_app()


# The flags that follow the job's first word are the job's.
@app.command(cls=Command, context_settings={"allow_interspersed_args": False})
def command(
    words: Annotated[
        list[str],
        typer.Argument(metavar="-- COMMAND...", help="The job, which is run with no shell."),
    ],
    target: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FOLDER",
            help="A new folder; by default profview-run, then profview-run-2 and so on.",
        ),
    ] = None,
    duration: Annotated[
        str | None, typer.Option(metavar="60s", help="End the job after this long.")
    ] = None,
    grace: Annotated[
        str,
        typer.Option(
            metavar="30s", help="How long a job that is asked to end may take to write its profile."
        ),
    ] = "30s",
    max_size: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="The most disk to use; by default 2 GiB a rank, and at most 10% of what is free.",
        ),
    ] = None,
) -> None:
    """Run a job, keep its logs in a folder, and report on them."""
    from profview.record import limits, recorder

    limit = None if duration is None else _seconds("--duration", duration)
    if limit == 0 or target == "":
        raise UsageError("--duration must be more than 0" if limit == 0 else "-o needs a name")
    max_bytes = None if max_size is None else units.parse_size(max_size)
    recorder.record(
        words, target, limits.Limits(limit, _seconds("--grace", grace), max_bytes), _report
    )


def _seconds(flag: str, text: str) -> float:
    """A time such as 90s, 5m or 1.5h, as `timeout` takes it. A bare number is seconds."""
    with suppress(UsageError):
        spelled = text.strip().lower()
        if (time := units.parse_time(spelled + "in" * spelled.endswith("m"), "s")) >= 0:
            return time / 1e9
    raise UsageError(f"{flag} takes a time such as 90s, 5m or 2h, not {text!r}")


def _report(recording: "Recording") -> None:
    from profview.record.hook._profview_hook.losses import warn_on_error
    from profview.record.messages import say
    from profview.record.sources import Sources

    class Recorded(RunInput):
        def load(self, level: DetailLevel = "metrics") -> Tables:
            tables, sources = super().load(level), Sources(recording)
            with warn_on_error("the program's files"):
                later = {
                    recording.path / Path(name).name: its
                    for name, its in tables.later_starts.items()
                }
                for folder, start in ({recording.path: tables} | later).items():
                    stacks = start["stacks"].column("provenances")
                    sources.keep_lines(folder, (line for stack in stacks for line in stack))
            return tables

    print(file=sys.stderr)
    room = recording.space()
    has_room = not room.space_problem(_PAGE_BYTES // (recording.ranks or 1), 1)
    try:
        run_input = Recorded([str(recording.given)], {})
        quick.report(
            run_input,
            target=recording.given / PAGE,
            with_page=has_room,
            how_to_details=f"run `profview {shlex.quote(str(recording.given))} --details`",
        )
    except NothingReadableError:
        say(f"the job left no profile, and too few samples for a report; see {recording.given}")
    else:
        if not has_room:
            say(f"there is no room for a page; `profview {recording.given}` writes one elsewhere")
