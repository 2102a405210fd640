"""The commands. Each is a module with a function `command`, which typer reads its options from.

A command's module has its name, with "_" for "-". `default` runs when none is named.
"""

import os
from itertools import pairwise

# The commands that the help lists, in order.
LISTED = ("record", "memory", "lines", "statistics", "critical-path", "diff", "export")
NAMES = (*LISTED, "dump", "attach")
# Earlier releases opened a folder with one of these names, which `profview NAME` still does.
_ALSO_FOLDERS = ("lines", "record")
# The default command's flags that take no value.
SWITCHES = frozenset(
    {"--json", "--archive", "--view", "--serve", "--force", "-f", "--strict", "--align-clocks"}
    | {"--version", "-V"}
)


def named(arguments: list[str]) -> str | None:
    """The command that `arguments` start with, if they do."""
    if not arguments or arguments[0] not in NAMES:
        return None
    name = arguments[0]
    if name in _ALSO_FOLDERS and os.path.exists(name) and not {"-h", "--help", "--"} & {*arguments}:
        values = (word[:1] == "-" or _takes_value(last) for last, word in pairwise(arguments))
        return None if all(values) else name
    return name


def _takes_value(word: str) -> bool:
    return word == "-o" or (word.startswith("--") and "=" not in word and word not in SWITCHES)
