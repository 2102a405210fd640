"""The groups of flags that the reports share: what to read, slow messages, and gates.

Typer cannot give one group of flags to several commands. So each group is written here as a typer
command of its own, which returns what its flags mean. A command with `cls=Report` takes the flags
of all the groups, and finds their meanings in `context.obj`, which is a `SharedFlags`.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, NamedTuple

import typer

from profview import units
from profview.cli.base import Command, new_app
from profview.cli.gates import CONDITIONS, Gates
from profview.cli.run_input import RunInput, SlowMessages
from profview.errors import UsageError
from profview.read.options import GivenOptions

_reading, _messages, _gates = (new_app() for _ in range(3))


def _option(panel: str, metavar: str | None, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel)


_read, _message = partial(_option, "What to read"), partial(_option, "Slow messages")
_gate = partial(_option, "Gates, which exit 1")


def _time(text: str | None) -> int | None:
    return None if text is None else units.parse_time(text, "us")


@_reading.command()
def _read_flags(
    nodes: Annotated[str | None, _read("0,2-5", "Read only these nodes.")] = None,
    start_trim: Annotated[
        str | None, _read("1.5s", "Start here: microseconds, or with a unit.")
    ] = None,
    stop_trim: Annotated[str | None, _read("2s", "Stop here.")] = None,
    steps: Annotated[str | None, _read("10-20", "Only these steps of the loop, from 0.")] = None,
    align_clocks: Annotated[
        bool | None, _read(None, "Put all nodes on one clock.", "--align-clocks")
    ] = None,
    call_threshold: Annotated[
        str | None, _read("10us", "Drop shorter mapper and runtime calls.")
    ] = None,
    threads: Annotated[int | None, _read("N", "Threads; by default one for each core.")] = None,
    scheduler: Annotated[str | None, _read("ADDRESS", "Work on this Dask cluster.")] = None,
    shared_folder: Annotated[
        Path | None, _read("DIR", "Where its workers keep their files.")
    ] = None,
    capacity: Annotated[
        str | None, _read("1GiB", "The limit of RMM's pool, or of a sampled process.")
    ] = None,
    interval: Annotated[
        float | None, _read("SECONDS", "The time between samples that have no times.")
    ] = None,
    columns: Annotated[
        str | None, _read("a,b,c", "The columns of samples that have no header.")
    ] = None,
    timezone: Annotated[
        str | None, _read("ZONE", "The zone of a text log's times, if not this machine's.")
    ] = None,
    source_root: Annotated[
        Path | None, _read("DIR", "Where the program's files are, to show their text.")
    ] = None,
) -> GivenOptions:
    given = {
        "nodes": nodes,
        "start_ns": _time(start_trim),
        "stop_ns": _time(stop_trim),
        "steps": steps,
        "align_clocks": align_clocks,
        "call_threshold_ns": _time(call_threshold),
        "threads": threads,
        "client": scheduler,
        "shared_folder": shared_folder,
        "capacity": capacity,
        "interval": interval,
        "columns": columns,
        "timezone": timezone,
        "source_root": source_root,
    }
    return {name: value for name, value in given.items() if value is not None}


@_messages.command()
def _message_flags(
    message_threshold: Annotated[
        str | None, _message("1ms", "Warn if messages between nodes take this long.")
    ] = None,
    message_percentage: Annotated[
        float | None, _message("N", "The percentage of them that must; by default 5.")
    ] = None,
) -> SlowMessages | None:
    if message_threshold is None and message_percentage is None:
        return None
    latency, share = SlowMessages()
    if message_threshold is not None:
        latency = units.parse_time(message_threshold, "us")
    if message_percentage is not None:
        share = message_percentage / 100
    if not 0 <= share <= 1 or latency < 0:
        raise UsageError(
            "--message-threshold must be at least 0, and --message-percentage from 0 to 100"
        )
    return SlowMessages(latency, share)


@_gates.command()
def _gate_flags(
    fail_on: Annotated[
        list[str] | None, _gate("leak,...", f"On any of: {', '.join(CONDITIONS)}.")
    ] = None,
    max_memory: Annotated[
        str | None, _gate("90%|12GiB", "If any memory held more, without Legate's cache.")
    ] = None,
    strict: Annotated[bool, _gate(None, "On any warning.", "--strict")] = False,
) -> Gates:
    return Gates.parse(strict, fail_on or [], max_memory)


class SharedFlags(NamedTuple):
    """What the groups of flags mean. A group that the command lacks has its default."""

    options: GivenOptions = MappingProxyType({})
    slow_messages: SlowMessages | None = None
    gates: Gates = Gates()

    def run_input(self, logs: Sequence[str]) -> RunInput:
        """The run in `logs`, to be read as the flags say."""
        return RunInput(logs, self.options, self.slow_messages)


class Report(Command):
    """A command that takes the shared flags as well as its own."""

    GROUPS: ClassVar = {"options": _reading, "slow_messages": _messages, "gates": _gates}

    def __init__(self, *positional: Any, **named: Any) -> None:
        super().__init__(*positional, **named)
        self._groups: dict[str, Any] = {
            field: typer.main.get_command(group) for field, group in self.GROUPS.items()
        }
        self.params += [flag for group in self._groups.values() for flag in group.params]

    def invoke(self, ctx: Any) -> Any:
        """Hand each group its flags, and the command the rest."""
        meanings = {
            field: group.callback(**{flag.name: ctx.params.pop(flag.name) for flag in group.params})
            for field, group in self._groups.items()
        }
        ctx.obj = SharedFlags(**meanings)
        return super().invoke(ctx)


class Comparison(Report):
    """A report on two runs, which does not warn of slow messages."""

    GROUPS: ClassVar = {"options": _reading, "gates": _gates}


class Ungated(Report):
    """A report that judges no run, and so has no gates."""

    GROUPS: ClassVar = {"options": _reading}


class Recorder(Report):
    """A command that makes the run which it judges, and so has only the gates."""

    GROUPS: ClassVar = {"gates": _gates}


class Dump(Report):
    """Accepts the flags that `legion_prof dump` does. They have no effect, so they are hidden."""

    GROUPS: ClassVar = {"options": _reading, "slow_messages": _messages}

    def __init__(self, *positional: Any, **named: Any) -> None:
        super().__init__(*positional, **named)
        for group in self._groups.values():
            for flag in group.params:
                flag.hidden = True
