"""Hands a command line to typer. Only the command that it names is imported, to start quickly."""

from importlib import import_module
from typing import Any

import typer

from profview.cli.commands import LISTED, named

HELP_FLAGS = ["-h", "--help"]


def command(name: str | None) -> Any:
    """Typer's object for the command called `name`, or for the default command."""
    module = import_module(f"profview.cli.commands.{(name or 'default').replace('-', '_')}")
    return typer.main.get_command(module.app)


def run(arguments: list[str]) -> None:
    """Parse `arguments`, and run the command that they name."""
    name = named(arguments)
    chosen = command(name)
    rest = arguments[1:] if name else arguments
    needs_arguments = any(parameter.required for parameter in chosen.params)
    if wants_help := (needs_arguments and not rest) or {*HELP_FLAGS} & {*rest}:
        # Typer's boxed help would show Python's types.
        chosen.rich_markup_mode, chosen.no_args_is_help = None, True
    if wants_help and not name:
        # Typer does not wrap a paragraph that starts with \b.
        chosen.help += "\n\n\b\nCommands, which are run as `profview COMMAND ...`:\n"
        summaries = {other: command(other).help.splitlines()[0] for other in LISTED}
        chosen.help += "\n".join(f"  {other:15}{text}" for other, text in summaries.items())
    prog_name = f"profview {name}" if name else "profview"
    chosen(rest, prog_name, help_option_names=HELP_FLAGS)
