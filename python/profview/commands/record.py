"""`profview record`: from a job to its report."""

import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from profview.commands import quick
from profview.commands.source import Source
from profview.errors import NothingReadableError, UsageError
from profview.read.plan import Depth
from profview.record.layout import PAGE
from profview.tables import Tables

if TYPE_CHECKING:
    from profview.record.folder import Share

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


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
        str, typer.Option(metavar="30s", help="Kill a job that takes longer than this to end.")
    ] = "30s",
) -> None:
    """Run a job, keep its profile, memory samples and output in a folder, and report on them."""
    from profview.record import job, recorder

    limit = None if duration is None else _seconds("--duration", duration)
    if limit == 0 or target == "":
        raise UsageError("--duration must be more than 0" if limit == 0 else "-o needs a name")
    recorder.record(job.Job(words, limit, _seconds("--grace", grace)), target, _report)


def _seconds(flag: str, text: str) -> float:
    """A time such as 90s, 5m or 1.5h. A bare number is seconds."""
    found = re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+) *([a-z]*)", text.strip().lower())
    if not found or found[2] not in _SECONDS:
        raise UsageError(f"{flag} takes a time such as 90s, 5m or 2h, not {text!r}")
    return float(found[1]) * _SECONDS[found[2]]


def _report(share: "Share") -> None:
    from profview.record.losses import at_the_cost_of, say
    from profview.record.sources import Sources

    class Recorded(Source):
        def load(self, depth: Depth = "figures") -> Tables:
            tables = super().load(depth)
            with at_the_cost_of("the program's files"):
                Sources(share).keep_lines(tables["lines"].column("provenance"))
            return tables

    print(file=sys.stderr)
    try:
        quick.report(Recorded([str(share.given)], {}), target=share.given / PAGE)
    except NothingReadableError:
        say(f"the job left no profile, and too few samples for a report; see {share.given}")
