"""The commands. Each is a module with a typer `app`, and has the command's name with "_" for "-".

`default` runs when the command line names no command.
"""

# The commands that the help lists, in order.
LISTED = (
    "record",
    "memory",
    "lines",
    "statistics",
    "critical-path",
    "what-if",
    "diff",
    "scaling",
    "export",
    "explain",
)
NAMES = (*LISTED, "dump", "attach")


def named(arguments: list[str]) -> str | None:
    """The command that `arguments` start with, if they do."""
    return arguments[0] if arguments and arguments[0] in NAMES else None
