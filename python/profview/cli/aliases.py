"""Translates a `legion_prof` command line into ours."""

import os

from profview.cli.commands import NAMES
from profview.cli.printing import say
from profview.errors import UsageError

# legion_prof's modes, which are subcommands since 24.09 and were flags before.
MODES = {
    "archive": ["--archive"],
    "view": ["--view"],
    "serve": ["--serve"],
    "statistics": ["statistics"],
    "trace": ["export", "--to", "perfetto"],
    "duckdb": ["export", "--to", "duckdb"],
    "dump": ["dump"],
    "attach": ["attach"],
}
REMOVED_MODES = {
    "legacy": "there is no legacy viewer; `profview LOG... --archive` writes an offline site",
    "nvtxw": "there is no Nsight export; `profview export LOG... --to perfetto` writes a trace",
}
# legion_prof's flags that mean nothing here, and whether each takes a value.
IGNORED_FLAGS = {
    "--levels": True,
    "--branch-factor": True,
    "--zstd-compression": True,
    "--min-tile-size": True,
    "--no-filter-input": False,
    "--verbose": False,
    "-v": False,
}


def _command_first(arguments: list[str]) -> list[str]:
    """Move a command that follows flags to the front, and refuse one that is mistyped."""
    commands = {*NAMES, *MODES, *REMOVED_MODES}
    for at, word in enumerate(arguments):
        if (at == 0 and word in commands) or (at > 0 and not arguments[0].startswith("-")):
            break
        is_value = at > 0 and arguments[at - 1] in ("-o", "--output", "--shared-folder")
        if not is_value and word[:1].isalpha() and not os.path.lexists(word):
            if word in commands:
                return [word, *arguments[:at], *arguments[at + 1 :]]
            from difflib import get_close_matches

            if at == 0 and (near := get_close_matches(word, commands, 1, 0.8)):
                raise UsageError(f"{word} is no file or command; did you mean {near[0]}?")
    return arguments


def translate(arguments: list[str]) -> list[str]:
    """`arguments` as profview spells them."""
    arguments = _command_first(arguments)
    if arguments and arguments[0] in REMOVED_MODES:
        raise UsageError(REMOVED_MODES[arguments[0]])
    words = iter(arguments)
    mode = MODES[next(words)] if arguments and arguments[0] in MODES else []
    kept: list[str] = []
    for word in words:
        flag, has_value, _ = word.partition("=")
        if word == "--":
            kept += [word, *words]
        elif flag in IGNORED_FLAGS:
            if IGNORED_FLAGS[flag] and not has_value:
                next(words, None)
            say(f"note: {flag} is not needed here, and is ignored")
        elif word in ("--statistics", "--trace", "--dump", "--attach") and not mode:
            mode = MODES[word[2:]]
        else:
            kept.append(word)
    return mode + kept
