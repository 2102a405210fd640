"""The `profview` command. This module picks the command and turns errors into exit codes.

Exit 0: a report was made. Exit 1: a gate that the user asked for tripped. Exit 2: wrong usage,
nothing readable, or a refusal.
"""

import io
import os
import sys

import typer

from profview.cli import report
from profview.errors import ProfviewError
from profview.units import printable


def main() -> None:
    """Run the command line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]})(
        report.command
    )
    try:
        app(prog_name="profview")
    except ProfviewError as error:
        print("profview:", "\n  ".join(map(printable, str(error).split("\n  "))), file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
