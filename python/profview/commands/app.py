"""Hands a command line to typer. Only the command that it names is imported."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand

from profview.commands import LISTED, named
from profview.commands.options import expanded


def _function(name: str) -> Callable[..., None]:
    module = importlib.import_module(f"profview.commands.{name.replace('-', '_')}")
    function: Callable[..., None] = module.command
    return function


class _Default(TyperCommand):
    """The default command, whose help also lists the others."""

    def format_help(self, *arguments: Any) -> None:
        lines = (f"[bold]profview {name}[/]: {inspect.getdoc(_function(name))}" for name in LISTED)
        self.epilog = "\n\n".join([*lines, "legion_prof's own command lines work too."])
        super().format_help(*arguments)


def build(name: str | None) -> typer.Typer:
    """The command called `name`, or the default one."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich")
    app.command(
        cls=TyperCommand if name else _Default,
        no_args_is_help=True,
        # The flags that follow a job's first word are the job's.
        context_settings={
            "help_option_names": ["-h", "--help"],
            "allow_interspersed_args": name != "record",
        },
    )(expanded(_function(name or "default")))
    return app


def run(arguments: list[str]) -> None:
    """Read `arguments`, and run the command that they name."""
    if name := named(arguments):
        build(name)(arguments[1:], prog_name=f"profview {name}")
    else:
        build(None)(arguments, prog_name="profview")
