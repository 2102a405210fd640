"""Hands a command line to typer. Only the command that it names is imported."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand

from profview.cli.commands import LISTED, named
from profview.cli.help import print_help, spelling
from profview.cli.options import expanded


def _function(name: str) -> Callable[..., None]:
    module = importlib.import_module(f"profview.cli.commands.{name.replace('-', '_')}")
    function: Callable[..., None] = module.command
    return function


class _Command(TyperCommand):
    """A command with our own help. Typer's shows Python's types, and takes twice the lines."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """What follows the command's name. Flags come last, unless a job's own words do."""
        arguments = [spelling(one) for one in self.params if one.param_type_name == "argument"]
        flags = ["[OPTIONS]"]
        return arguments + flags if ctx.allow_interspersed_args else flags + arguments

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Print the help. That of the default command also lists the others."""
        usages = [" ".join([ctx.command_path, *self.collect_usage_pieces(ctx)])]
        about, commands = self.help or "", {}
        if self.name == "default":
            usages.append("profview COMMAND ... [--help]")
            about += " legion_prof's own command lines work too."
            commands = {name: inspect.getdoc(_function(name)) or "" for name in LISTED}
        print_help(usages, about, commands, self.get_params(ctx))


def build(name: str | None) -> typer.Typer:
    """The command called `name`, or the default one."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich")
    app.command(
        name or "default",
        cls=_Command,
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
