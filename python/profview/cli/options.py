"""The flags that several commands take.

A command asks for a set of them with one parameter, of type `RunInput`, `GivenOptions` or `Gates`.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from profview import units
from profview._core import VERSION
from profview.cli.gates import CONDITIONS, Gates
from profview.cli.quick import DEFAULT_PAGE
from profview.cli.run_input import RunInput, SlowMessages
from profview.errors import UsageError
from profview.output.files import file_at
from profview.read.options import OPTION_SPECS, GivenOptions


def _print_version(asked: bool) -> None:
    if asked:
        print(f"profview {VERSION}")
        raise typer.Exit


def _reading(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="What to read")


def _gate(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel="Gates, which exit 1")


Logs = Annotated[
    list[str],
    typer.Argument(
        metavar="LOG...",
        help="One run's files, quoted globs or a directory: Legion's logs, the job's error output, "
        "RMM's log, samples from nvidia-smi, ps, top or free, a recording or a Parquet folder.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON instead.")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace an output that profview made.")]
Top = Annotated[
    int, typer.Option(min=1, max=10**9, metavar="N", help="The rows to show of each table.")
]
Page = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="PAGE",
        parser=lambda given: file_at(given, DEFAULT_PAGE.name),
        help="Also write a page of plots.",
    ),
]
MaxSlowdown = Annotated[
    str | None,
    _gate("If the working time, without start-up, warm-up and shutdown, grew by more.", "10%"),
]
Host = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Where to listen; by default loopback.")
]
Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="N", help="By default 8080, or any if that is taken."),
]
Version = Annotated[
    bool,
    typer.Option(
        "--version", "-V", callback=_print_version, is_eager=True, help="Print the version."
    ),
]


def _takes(function: Callable[..., Any], flags: list[inspect.Parameter]) -> None:
    """Tell typer that `function`, which takes any keywords, takes `flags`."""
    function.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flags])  # type: ignore[attr-defined]
    function.__annotations__ = {p.name: p.annotation for p in flags}


def _choices(**given: Any) -> GivenOptions:
    return {
        name: OPTION_SPECS[name].parse(value) for name, value in given.items() if value is not None
    }


_takes(
    _choices,
    [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                choice.takes | None, _reading(choice.help, choice.metavar, choice.flag)
            ],
        )
        for name, choice in OPTION_SPECS.items()
    ],
)


def _source(
    logs: Logs,
    given_options: GivenOptions,
    message_threshold: Annotated[
        str | None, _reading("Warn if messages take this long.", "1ms")
    ] = None,
    message_percentage: Annotated[
        float | None, _reading("The share that must; by default 5.", "N")
    ] = None,
) -> RunInput:
    if message_threshold is None and message_percentage is None:
        return RunInput(logs, given_options)
    defaults = SlowMessages()
    latency = (
        defaults.latency_ns
        if message_threshold is None
        else units.parse_microseconds(message_threshold)
    )
    share = defaults.share if message_percentage is None else message_percentage / 100
    if not 0 <= share <= 1 or latency < 0:
        raise UsageError(
            "--message-threshold must be at least 0, and --message-percentage from 0 to 100"
        )
    return RunInput(logs, given_options, SlowMessages(latency, share))


def _gates(
    fail_on: Annotated[
        list[str] | None, _gate("On any of: " + ", ".join(CONDITIONS) + ".", "leak,...")
    ] = None,
    max_memory: Annotated[
        str | None, _gate("If any memory's peak is above this.", "90%|12GiB")
    ] = None,
    strict: Annotated[bool, _gate("On any warning.", None, "--strict")] = False,
) -> Gates:
    return Gates.parse(strict, fail_on or [], max_memory)


_SETS: dict[object, Callable[..., Any]] = {GivenOptions: _choices, RunInput: _source, Gates: _gates}


def expanded(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with each parameter that stands for a set of flags replaced by those flags."""
    own = inspect.signature(function).parameters
    makers = {
        name: expanded(_SETS[p.annotation]) for name, p in own.items() if p.annotation in _SETS
    }
    sets = {name: inspect.signature(maker).parameters for name, maker in makers.items()}
    flat = [
        flag for name, p in own.items() for flag in (sets[name].values() if name in sets else [p])
    ]

    @wraps(function)
    def call(**given: Any) -> Any:
        made = {name: makers[name](**{key: given.pop(key) for key in sets[name]}) for name in sets}
        return function(**made, **given)

    _takes(call, flat)
    return call
