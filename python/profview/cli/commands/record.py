"""`profview record`: from a job to its report."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from profview import units
from profview.cli import quick
from profview.cli.base import new_app
from profview.cli.gates import Gates
from profview.cli.run_input import RunInput
from profview.cli.shared_flags import Recorder
from profview.errors import NothingReadableError, UsageError
from profview.read.plan import DetailLevel
from profview.record.job_status import job_status
from profview.record.layout import PAGE, STARTED
from profview.tables import Tables

if TYPE_CHECKING:
    from profview.record.folder import Recording

# About the size of a page, most of which is plotly.
_PAGE_BYTES = 8 << 20


app = new_app()


# The flags that follow the job's first word are the job's.
@app.command(cls=Recorder, context_settings={"allow_interspersed_args": False})
def command(
    context: typer.Context,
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
    is_quiet: Annotated[
        bool, typer.Option("--no-report", help="Print no report, and write no page.")
    ] = False,
    heap: Annotated[
        bool,
        typer.Option(
            "--heap", help="Also sample `malloc` and `new`, to name the line of a native leak."
        ),
    ] = False,
) -> None:
    """Run a job, keep its logs in a folder, and report on them.

    It exits as the job did. If the job succeeded, a gate can still fail it.
    """
    from profview.record import limits, recorder

    limit = None if duration is None else _seconds("--duration", duration)
    if limit == 0 or target == "":
        raise UsageError("--duration must be more than 0" if limit == 0 else "-o needs a name")
    max_bytes = None if max_size is None else units.parse_size(max_size)
    gates: Gates = context.obj.gates
    recorder.record(
        words,
        target,
        limits.Limits(limit, _seconds("--grace", grace), max_bytes),
        partial(_report, gates=gates, is_quiet=is_quiet),
        has_gates=gates.are_set,
        is_quiet=is_quiet,
        with_heap=heap,
    )


def _seconds(flag: str, text: str) -> float:
    """A time such as 90s, 5m or 1.5h, as `timeout` takes it. A bare number is seconds."""
    with suppress(UsageError):
        spelled = text.strip().lower()
        if (time := units.parse_time(spelled + "in" * spelled.endswith("m"), "s")) >= 0:
            return time / 1e9
    raise UsageError(f"{flag} takes a time such as 90s, 5m or 2h, not {text!r}")


def _report(recording: "Recording", *, gates: Gates, is_quiet: bool) -> int:
    """Report on a recording, and return the exit code of the gates."""
    from profview.record.hook._profview_hook.losses import warn_on_error
    from profview.record.messages import say
    from profview.record.sources import Sources

    class Recorded(RunInput):
        def load(self, level: DetailLevel = "metrics", modules: Sequence[str] = ()) -> Tables:
            tables, sources = super().load(level, modules), Sources(recording)
            with warn_on_error("the program's files"):
                later = {
                    recording.path / Path(name).name: its
                    for name, its in tables.later_starts.items()
                }
                for folder, start in ({recording.path: tables} | later).items():
                    stacks = start["stacks"].column("provenances")
                    sources.keep_lines(folder, (line for stack in stacks for line in stack))
            return tables

    run_input, room = Recorded([str(recording.given)], {}), recording.space()
    has_room = is_quiet or not room.space_problem(_PAGE_BYTES // (recording.ranks or 1), 1)
    try:
        if is_quiet:
            tables = run_input.load()
        else:
            print(file=sys.stderr)
            tables = quick.report(
                run_input,
                target=recording.given / PAGE,
                with_page=has_room,
                how_to_details=f"run `profview {shlex.quote(str(recording.given))} --details`",
            )
    except NothingReadableError:
        say(f"the job left no profile, and too few samples for a report; see {recording.given}")
        tables = None
    if tables and not has_room:
        say(f"there is no room for a page; `profview {recording.given}` writes one elsewhere")
    return _check(gates, recording, tables) if gates.are_set else 0


def _check(gates: Gates, recording: "Recording", tables: Tables | None) -> int:
    """The gates' exit code.

    A launcher takes the first failure of a rank for the job's, and kills the other ranks. So a gate
    fails no rank while another may still run, or is about to exit with the job's own failure.
    """
    from profview.record.messages import say
    from profview.record.recorder import CANNOT_TELL

    if recording.ranks and (seen := recording.recorders(STARTED)) < recording.ranks:
        say(
            f"warning: the gates are not checked, since only {seen} of the {recording.ranks} ranks "
            f"had a recorder; check them with `profview {recording.given}` after the job"
        )
        return 0
    code = gates.check(tables) if tables else CANNOT_TELL
    job = job_status(recording.path, recording.path)
    return 0 if job.exit_code and not job.was_stopped else code
