"""The flags that turn on Legion's profile and Legate's log, where the user has set neither.

What the user has set stays as it is. A profile or a log of their own goes where it would have
gone, and the recording takes a copy.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

LEGATE, LEGION = "LEGATE_CONFIG", "LEGION_DEFAULT_ARGS"
_OFF = ("0", "f", "false", "n", "no", "off")
_PROFILE_FLAGS = (
    # Older releases of Legion profile only this many nodes, and newer ones all.
    "-lg:prof 1000000"
    # The cycle counter drifts from the clock of the samples, by up to 1 ms in 3 s.
    " -ll:cputsc 0"
    # Otherwise Legion prints banners about debug builds and the default mapper, and pauses.
    " -lg:debug_ok"
)
# Legion would keep all its records in the job's memory until the end, and a kill would lose them.
# The footprint is the MB above which a thread that adds a record writes some out, and the latency
# is for how many microseconds. With both at 0, each new record writes exactly one. That is safe
# only before Legion 26.03, which starts a task for each write and profiles that task too.
_STREAMING_FLAGS = "-lg:prof_footprint 0 -lg:prof_latency 0"
# These suit every release. Legate 26.06 counts some records as freed again and again, by up to 1 MB
# a turn. The count must not fall below 0 when all threads take a turn at once, so there is 1 MB for
# each core.
_BUFFERING_FLAGS = f"-lg:prof_footprint {16 + (os.cpu_count() or 1)} -lg:prof_latency 400"
# The releases of Legate that are known to bear streaming, and the last Legion that they use.
_FIRST_STREAMING_LEGATE, _LAST_STREAMING_LEGATE, _LAST_STREAMING_LEGION = (25, 7), (26, 6), (25, 12)


class UserSettings(NamedTuple):
    """What the user's own settings ask for. A path has % for the node."""

    decides_profile: bool
    profile: str | None
    decides_log: bool
    log: str | None
    decides_buffering: bool
    is_verbose: bool


def user_settings(environment: Mapping[str, str], command: Sequence[str] = ()) -> UserSettings:
    """From Legate's and Legion's variables, and from the words of `command`."""
    legate = _legate_flags([*_words(environment.get(LEGATE, "")), *_launcher_flags(command)])
    legion = [
        *_words(environment.get("REALM_DEFAULT_ARGS", "")),
        *_words(environment.get(LEGION, "")),
        *command,
    ]

    def is_on(switch: str) -> bool:
        return switch in legate and legate[switch].lower() not in _OFF

    def path(flag: str, switch: str, name: str) -> str | None:
        given = [legion[at + 1] for at in range(len(legion) - 1) if legion[at] == flag]
        usual = [os.path.join(legate.get("--logdir", ""), name)] if is_on(switch) else []
        chosen = [*usual, *given][-1:]
        is_file = chosen and chosen[0] not in ("stdout", "stderr")
        return os.path.abspath(chosen[0].removeprefix("+")) if is_file else None

    return UserSettings(
        decides_profile="--profile" in legate or bool({"-lg:prof", "-lg:prof_logfile"} & {*legion}),
        profile=path(
            "-lg:prof_logfile", "--profile", legate.get("--profile-name", "legate") + "_%.prof"
        ),
        decides_log="--logging" in legate
        or is_on("--log-to-file")
        or bool({"-level", "-logfile", "-errlevel", "-cat", "-logtime"} & {*legion}),
        log=path("-logfile", "--log-to-file", "legate_%.log"),
        decides_buffering=bool({"-lg:prof_footprint", "-lg:prof_latency"} & {*legion}),
        is_verbose="-level" in legion and "-logfile" not in legion,
    )


def legate_may_stream(legate: ModuleType | None) -> bool:
    """Whether the package `legate` has a Legion that can write each record as it is made."""
    with suppress(AttributeError, OSError, TypeError, ValueError):
        build = Path(getattr(legate, "__file__", "")).with_name("install_info.py").read_text()
        legion = re.search(r'^legion_version\b.*?"\D*(\d+)\.(\d+)', build, re.MULTILINE)
        release = tuple(map(int, getattr(legate, "__version__", "").split(".")[:2]))
        return (
            _FIRST_STREAMING_LEGATE <= release <= _LAST_STREAMING_LEGATE
            and legion is not None
            and (int(legion[1]), int(legion[2])) <= _LAST_STREAMING_LEGION
            # A debug build checks a count that streaming takes below 0.
            and re.search(r'^build_type\b.*"Release"', build, re.MULTILINE) is not None
        )
    return False


def profile_flags(folder: str, name: str, *, streams: bool) -> str:
    """Legion's flags for a profile in `folder`. ValueError if Legion would misread that."""
    quote = "'" if '"' in folder else '"'
    if "%" in folder or quote in folder:
        raise ValueError("Legion cannot write to a path with % or both kinds of quotation mark")
    writing = _STREAMING_FLAGS if streams else _BUFFERING_FLAGS
    return f"{_PROFILE_FLAGS} {writing} -lg:prof_logfile {quote}{folder}/{name}{quote}"


def log_flags(descriptor: int) -> str:
    """Realm's flags for Legate's log in a pipe. No line is repeated on standard error."""
    return f"-level legate=1 -errlevel 7 -logfile +/dev/fd/{descriptor}"


def _words(text: str) -> list[str]:
    """As Legate and Legion split their variables: quotes count only at the start of a word."""
    return ["".join(parts) for parts in re.findall(r"""'([^']*)'|"([^"]*)"|(\S+)""", text)]


def _launcher_flags(command: Sequence[str]) -> list[str]:
    """What `command` gives to the `legate` launcher, ahead of the program."""
    for at, word in enumerate(command):
        if os.path.basename(word) == "legate":
            return list(takewhile(lambda flag: not flag.endswith(".py"), command[at + 1 :]))
    return []


def _legate_flags(words: Sequence[str]) -> dict[str, str]:
    """The last value of each flag, or "" where it has none."""
    flags = {}
    for word, following in zip(words, [*words[1:], ""]):
        flag, has_value, value = word.partition("=")
        if flag.startswith("--"):
            flags[flag] = value if has_value or following.startswith("-") else following
    return flags
