"""Finds the compiled Legion programs that a job names, and what may be done to record them.

The hook cannot run in such a program, so all its settings are fixed before the job starts. Some
that keep more evidence would harm other programs, or other releases of Legion. They are used only
where the files themselves show that they are safe.
"""

import mmap
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from profview.record.launch import Launch

# Names and texts come first in an ELF file, ahead of its debugging information.
_SEARCHED_BYTES = 256 << 20
_MAX_WORDS, _TOOL_SECONDS = 256, 5
_LEGION_LIBRARY, _LEGION_FLAG = b"liblegion", b"-lg:prof_footprint"
# The function with which a thread writes its own records, which Legion has before 26.03.
_WRITES_IN_THREAD = b"10dump_interEPNS0_20LegionProfSerializerEd"
# A debug build checks a count that writing every record at once can take below 0.
_CHECKS_FOOTPRINT = b"footprint >= diff"
# These start their arguments as they are.
_WRAPPERS = r"env|time|timeout|nice|numactl|taskset|stdbuf|srun|(mpirun|mpiexec)(\.\w+)?"
_SHELLS = r"(ba|da|z|k|c|tc)?sh"
# A preloaded library may be missing in a container or on another host.
ELSEWHERE = (
    r"\b(singularity|apptainer|shifter|podman|docker|enroot|ch-run|srun|jsrun|aprun|flux|ssh)\b"
)
# A sanitizer refuses to start after a preloaded library.
_SANITIZER = (b"libasan.so", b"__asan_init")
_USES_TERMINAL = re.compile(rb"lib(n?curses|tinfo|readline|edit|python)")


class LegionPrograms(NamedTuple):
    """What is safe for the job's compiled Legion programs. With none, nothing is."""

    may_stream: bool = False
    """Whether Legion may write each record of the profile as it is made."""
    may_preload: bool = False
    """Whether a library may be preloaded, to keep output from waiting in a buffer."""
    may_replace_terminal: bool = False
    """Whether the output may go through another terminal than the user's."""

    @classmethod
    def of(cls, launch: Launch, scripts: Sequence[str]) -> "LegionPrograms":
        """`scripts` are the command's words as one text, and the shell scripts that it runs."""
        text, command, environment = "\n".join(scripts), launch.command, launch.environment
        is_wrapped = re.fullmatch(_WRAPPERS, os.path.basename(command[0]))
        files = _executables(command if is_wrapped else command[:1], environment)
        if is_shell := any(map(_is_shell_or_script, files)):
            files = _executables(re.findall(r"""[^\s;&|()<>"']+""", text), environment)
        programs = [file for file in files if _has(file, _LEGION_LIBRARY, _LEGION_FLAG)]
        if not programs:
            return cls()
        # A script may also run programs that it does not name plainly, and those are unknown.
        is_alone = not is_shell and len(programs) == 1
        linked = {file: _run(["ldd", file], environment) for file in programs}
        library = re.search(rb"liblegion\S* => (/.*) \(0x", linked[programs[0]])
        legion = os.fsdecode(library[1]) if library else programs[0]
        return cls(
            may_stream=is_alone
            and _has(legion, _WRITES_IN_THREAD)
            and not _has(legion, _CHECKS_FOOTPRINT),
            may_preload=not re.search(ELSEWHERE + "|LD_PRELOAD", text)
            and all(b"libc.so.6" in libraries for libraries in linked.values())
            and not any(_has(file, *_SANITIZER) for file in files),
            may_replace_terminal=is_alone and not _USES_TERMINAL.search(linked[programs[0]]),
        )


def line_buffering(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables with which `stdbuf` has C's standard output written line by line, if any."""
    if "_STDBUF_O" in environment:
        return {}
    library = _run(["stdbuf", "-oL", "printenv", "LD_PRELOAD"], {"PATH": os.defpath}).strip()
    if not os.path.isfile(library):
        return {}
    preloaded = filter(None, [environment.get("LD_PRELOAD"), os.fsdecode(library)])
    return {"LD_PRELOAD": ":".join(preloaded), "_STDBUF_O": "L"}


def _executables(words: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    path = os.pathsep.join(os.get_exec_path(environment))
    distinct = [*dict.fromkeys(words)][:_MAX_WORDS]
    found = (shutil.which(word, path=path) for word in distinct if "\0" not in word)
    return [*dict.fromkeys(os.path.abspath(file) for file in found if file)]


def _is_shell_or_script(path: str) -> bool:
    return bool(re.fullmatch(_SHELLS, os.path.basename(path))) or not _has(path, b"ELF")


def _has(path: str, *texts: bytes) -> bool:
    """Whether `path` is an ELF file with one of `texts` in it."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                found = (data.find(text, 0, _SEARCHED_BYTES) >= 0 for text in texts)
                return data[:4] == b"\x7fELF" and any(found)
    return False


def _run(command: Sequence[str], environment: Mapping[str, str]) -> bytes:
    """What a tool prints, or nothing if it cannot be run."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TOOL_SECONDS,
            check=False,
        ).stdout
    return b""
