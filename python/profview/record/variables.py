"""The few variables that the recorder adds to the job's environment.

Legate's settings are added by the hook, inside the process that starts Legate. Two variables must
be set ahead: PYTHONPATH brings the hook there, and LEGION_DEFAULT_ARGS is the only way to turn on
the profile of a program that is not Python. But a script that gives a variable a default, as
`${NAME:-value}` does, would then find ours and lose its own. Such a variable is left unset.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from profview.record import hook, legion_profiles
from profview.record.folder import Recording
from profview.record.hook._profview_hook import (
    EMPTY_ENTRY_VARIABLE,
    FLAGS_VARIABLE,
    FOLDER_VARIABLE,
    GRACE_SECONDS,
    GRACE_VARIABLE,
    losses,
    settings,
)
from profview.record.launch import Launch
from profview.record.legion_programs import LegionPrograms, line_buffering

_MAX_SCRIPT_BYTES, _MAX_WORDS = 1 << 18, 256
_SHELLS = r"(ba|da|z|k|c|tc)?sh"
# A default that is not empty, and a test for an empty or unset variable.
_DEFAULT = r"""\$\{NAME:?[-=](?!["']*\})|-z\s+"?\$\{?NAME\b|!\s*(-v\s+|\$\?)NAME\b"""
# `if [ -z "$NAME" ]; then NAME=a; else NAME=a:$NAME; fi` keeps its own either way.
_ADDITION = r"""NAME[= ]\S*(:"?\$\{?NAME\b|\$\{?NAME\}?"?:[^-=+])"""


def added(
    launch: Launch, recording: Recording, grace: float, programs: LegionPrograms
) -> dict[str, str]:
    """The variables to set for the job."""
    own, scripts = launch.environment, "\n".join(scripts_of(launch))
    variables = {FOLDER_VARIABLE: str(recording.path)}
    if grace != GRACE_SECONDS:
        variables[GRACE_VARIABLE] = str(grace)

    def may_set(name: str, evidence: str) -> bool:
        default, addition = (
            re.search(pattern.replace("NAME", name), scripts) for pattern in (_DEFAULT, _ADDITION)
        )
        if default and not addition and not own.get(name):
            losses.warn_missing(
                evidence, f"the job's script has a default for {name}; set that beforehand"
            )
            return False
        return True

    if may_set("PYTHONPATH", "the lines, the log and the samples of Legate"):
        paths = [str(Path(hook.__file__).parent), *filter(None, [own.get("PYTHONPATH")])]
        variables["PYTHONPATH"] = os.pathsep.join(paths)
        is_guarded = re.search(r"\$\{PYTHONPATH:?\+|-[nz]\s+\"?\$\{?PYTHONPATH", scripts)
        if not paths[1:] and re.search(r"\$\{?PYTHONPATH\b", scripts) and not is_guarded:
            variables[EMPTY_ENTRY_VARIABLE] = "1"
    # The flags of a recorder further out would beat ours, and ours would beat Legate's `--profile`.
    users = own.get(settings.LEGION, "").replace(own.get(FLAGS_VARIABLE, ""), "").strip()
    user_settings = settings.user_settings({**own, settings.LEGION: users}, launch.command)
    is_decided = user_settings.decides_profile or re.search(
        r"(LEGATE_CONFIG|legate ).*--profile", scripts
    )
    evidence = "the profile of any Legion program that is not Python"
    if not is_decided and may_set(settings.LEGION, evidence):
        with losses.warn_on_error(evidence):
            name = legion_profiles.new_name(recording)
            streams = programs.may_stream and not user_settings.decides_buffering
            ours = settings.profile_flags(str(recording.path), name, streams=streams)
            variables |= {FLAGS_VARIABLE: ours, settings.LEGION: f"{ours} {users}".strip()}
    # Realm's log shares the buffer of `printf`, which an abort loses. A verbose log needs it.
    if programs.may_preload and not user_settings.is_verbose:
        variables |= line_buffering(own)
    return variables


def scripts_of(launch: Launch) -> Iterator[str]:
    """The command's words, and the shell scripts that those and the scripts themselves name."""
    path = os.pathsep.join(os.get_exec_path(launch.environment))
    words = [shutil.which(launch.command[0], path=path) or "", *launch.command]
    yield " ".join(launch.command)
    words += _named(" ".join(launch.command))
    seen: set[str] = set()
    while words and len(seen) < _MAX_WORDS:
        if (word := words.pop(0)) not in seen:
            seen.add(word)
            if text := _script(word):
                yield text
                beside = [
                    os.path.join(os.path.dirname(word), os.path.basename(name))
                    for name in _named(text)
                ]
                words += [*_named(text), *beside]


def _named(text: str) -> list[str]:
    """What a script may run or source."""
    found = re.findall(r"""(?:^|[\s;&|(])(?:source|\.)\s+(\S+)|(\S+\.\w*sh\b|\./\S+)""", text)
    names = ("".join(parts).strip("\"';") for parts in found)
    return [os.path.expandvars(os.path.expanduser(name)) for name in names]


def _script(path: str) -> str:
    """The text of a shell script without its comments, or "" for any other file."""
    with suppress(OSError, ValueError):
        # Reading a pipe, such as /dev/stdin, would take the job's input.
        if os.path.isfile(path) and os.path.getsize(path) <= _MAX_SCRIPT_BYTES:
            text = Path(path).read_text("utf-8", "replace")
            is_other = text.startswith("#!") and not re.match(rf"#!.*\b{_SHELLS}\b", text)
            if "\0" not in text and not is_other and not path.endswith(".py"):
                return re.sub(r"(?m)^\s*#.*", "", text)
    return ""
