"""The settings of typer that all commands have."""

from typing import Any

import typer
from typer.core import TyperCommand


def new_app() -> typer.Typer:
    """An app for one command."""
    return typer.Typer(add_completion=False, rich_markup_mode="rich")


class Command(TyperCommand):
    """A command whose plain help has a section for each group of flags."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """What follows the command's name. Flags come last, unless a job's command line does."""
        names = [str(one.metavar) for one in self.params if one.param_type_name == "argument"]
        return [*names, "[OPTIONS]"] if ctx.allow_interspersed_args else ["[OPTIONS]", *names]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List the arguments and flags, each under its `rich_help_panel`."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        parameters: list[Any] = self.get_params(ctx)
        for one in parameters:
            if one.param_type_name == "argument":
                sections["Arguments"].append((one.metavar, one.help))
            elif record := one.get_help_record(ctx):
                sections.setdefault(one.rich_help_panel or "Options", []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
