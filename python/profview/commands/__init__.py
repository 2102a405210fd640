"""The commands. Each is a module with a function `command`, which typer reads its options from.

A command's module has its name, with "_" for "-". `default` runs when none is named.
"""

# The commands that the help lists, in order.
LISTED = ("memory", "statistics", "critical-path", "diff", "export")
NAMES = (*LISTED, "dump", "attach")
