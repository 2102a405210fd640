"""Turns on the profile and Legate's log, around whatever the user has set.

The recorder does this to the job's environment. The hook does it again as Legate is imported,
since a script or the program itself may have changed the settings by then.
"""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

LEGATE, LEGION = "LEGATE_CONFIG", "LEGION_DEFAULT_ARGS"
_SWITCHES = ("--profile", "--log-to-file")
_OPTIONS = ("--logdir", "--logging", "--profile-name")
_OFF = ("0", "f", "false", "n", "no", "off")
# Older releases of Legion profile only this many nodes, and newer ones all.
_ALL_NODES = 1_000_000
# Realm aborts if it cannot write its log, and `log_guard` takes over only once it has started.
_LOG_ROOM_BYTES = 1 << 20


class Settings(NamedTuple):
    """What makes a job leave its evidence."""

    variables: dict[str, str]
    elsewhere: list[str]
    """The logs that the user sends to a place of their own, with % for the node."""


def for_legate(environment: Mapping[str, str], command: Sequence[str], folder: str) -> Settings:
    """The settings for a process that is known to run Legate, which tells Legion itself."""
    legion = environment.get(LEGION, "").replace(_profile_flags(folder), "").strip()
    own, others = _parse(shlex.split(environment.get(LEGATE, "")))
    launcher = _parse(_launcher_flags(command))[0]
    realm = [*shlex.split(legion), *command]
    chosen = {**own, **launcher}

    own.setdefault("--profile", "")
    own.setdefault("--logdir", folder)
    # Logging is one stream: to send ours to a file would take the user's off their screen.
    is_theirs = "--logging" in chosen or "-level" in realm or "--log-to-file" in chosen
    is_filed = _is_on(chosen, "--log-to-file") or "-logfile" in realm
    if (is_filed or not is_theirs) and shutil.disk_usage(folder).free >= _LOG_ROOM_BYTES:
        own.setdefault("--log-to-file", "")
        levels = [level for level in own.get("--logging", "").split(",") if level]
        if not any(level.startswith("legate=") for level in levels):
            own["--logging"] = ",".join([*levels, "legate=debug"])

    words = others
    for flag, value in own.items():
        words += [flag, value] if value else [flag]
    directory = chosen.get("--logdir", folder)
    logs = [
        _last(realm, "-lg:prof_logfile")
        or os.path.join(directory, chosen.get("--profile-name", "legate") + "_%.prof"),
        _last(realm, "-logfile").lstrip("+") or os.path.join(directory, "legate_%.log"),
    ]
    paths = [os.path.abspath(log) for log in logs if log not in ("stdout", "stderr")]
    return Settings(
        {LEGATE: shlex.join(words), LEGION: legion},
        [path for path in paths if os.path.dirname(path) != folder],
    )


def for_any(environment: Mapping[str, str], command: Sequence[str], folder: str) -> Settings:
    """The settings for a command that may run Legate, plain Legion or neither."""
    settings = for_legate(environment, command, folder)
    chosen = _parse([*shlex.split(settings.variables[LEGATE]), *_launcher_flags(command)])[0]
    # Legion takes the last of a repeated flag: these beat Legate's, and lose to the user's.
    is_placed = chosen["--logdir"] != folder or "--profile-name" in chosen
    if _is_on(chosen, "--profile") and not is_placed:
        flags = f"{_profile_flags(folder)} {settings.variables[LEGION]}"
        settings.variables[LEGION] = flags.strip()
    return settings


def _profile_flags(folder: str) -> str:
    return f'-lg:prof {_ALL_NODES} -lg:prof_logfile "{folder}/prof_%.gz"'


def _launcher_flags(command: Sequence[str]) -> list[str]:
    """What `command` gives to the `legate` launcher, ahead of the program."""
    for at, word in enumerate(command):
        if os.path.basename(word) == "legate":
            return list(takewhile(lambda flag: not flag.endswith(".py"), command[at + 1 :]))
    return []


def _parse(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The last value of each of Legate's flags that matter here, and the other words."""
    flags: dict[str, str] = {}
    others: list[str] = []
    waiting = None
    for word in words:
        flag, has_value, value = word.partition("=")
        if waiting and not word.startswith("-"):
            flags[waiting], waiting = word, None
        elif flag in _SWITCHES or flag in _OPTIONS:
            flags[flag], waiting = value, None if has_value else flag
        else:
            others.append(word)
            waiting = None
    return flags, others


def _is_on(flags: Mapping[str, str], switch: str) -> bool:
    return switch in flags and flags[switch].lower() not in _OFF


def _last(words: Sequence[str], flag: str) -> str:
    values = [words[at + 1] for at in range(len(words) - 1) if words[at] == flag]
    return values[-1] if values else ""
