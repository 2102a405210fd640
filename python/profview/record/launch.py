"""Starts the job as `env` would: with the variables, descriptors and signals that we were given."""

import ctypes
import errno
import os
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, NoReturn

from profview.errors import UsageError
from profview.record.messages import say

# A shell's exit codes for a command that cannot be run, and for one that is not found.
_NOT_RUN, _NOT_FOUND = 126, 127
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_PTRACER = 1, 36, 0x59616D61


class Launch(NamedTuple):
    """A job that is ready to start."""

    command: Sequence[str]
    environment: Mapping[str, str]
    blocked: set[int]
    ignores_children: bool

    @classmethod
    def of(cls, words: Sequence[str]) -> "Launch":
        """`words` are a command, after any NAME=VALUE. Exits if there is no such command."""
        settings = list(takewhile(lambda word: "=" in word, words))
        if not (command := words[len(settings) :]):
            raise UsageError("name the command to run, after --")
        environment = _first_environment() | dict(word.split("=", 1) for word in settings)
        path = os.pathsep.join(os.get_exec_path(environment))
        if not shutil.which(command[0], path=path):
            exists = shutil.which(command[0], os.F_OK, path) or (
                os.sep in command[0] and os.path.exists(command[0])
            )
            cause = "it is not executable" if exists else "no such command"
            say(f"cannot run {command[0]}: {cause}")
            sys.exit(_NOT_RUN if exists else _NOT_FOUND)
        blocked = {int(number) for number in signal.pthread_sigmask(signal.SIG_BLOCK, [])}
        return cls(
            command, environment, blocked, signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        )

    def start(
        self,
        variables: Mapping[str, str],
        streams: Mapping[int, int],
        reader: int | None,
        prepare: Callable[[int], None],
    ) -> int:
        """Start it as a child, with more `variables`, and other descriptors for some streams.

        The process `reader` may read its memory, also where Yama allows only a parent that.
        The job runs only once `prepare`, which gets its pid and must not raise, has returned.
        """
        parent = os.getpid()
        # The processes that the job leaves behind stay in sight of the samples.
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)
        held, release = os.pipe()
        if child := os.fork():
            prepare(child)
            os.write(release, b"\n")
            os.close(held)
            os.close(release)
            return child
        try:
            # SIGKILL is the one signal that ends the recorder before it can pass it on.
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            if reader:
                _prctl(_PR_SET_PTRACER, reader)
            os.close(release)
            if os.getppid() == parent and os.read(held, 1):
                for stream, descriptor in streams.items():
                    os.dup2(descriptor, stream)
                self._replace(environment={**self.environment, **variables}).replace_this_process()
        finally:
            os._exit(_NOT_RUN)

    def replace_this_process(self) -> NoReturn:
        """Run the job in place of this process, with `exec`."""
        # Python has changed these, and has not noted whether the last two were ignored before.
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN if self.ignores_children else signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.blocked)
        program, *arguments = self.command
        path = shutil.which(program, path=os.pathsep.join(os.get_exec_path(self.environment)))
        try:
            try:
                os.execve(path or program, [program, *arguments], self.environment)
            except OSError as error:
                if error.errno != errno.ENOEXEC:
                    raise
            # A script with no #! line is the shell's.
            os.execve("/bin/sh", ["/bin/sh", path or program, *arguments], self.environment)
        except OSError as error:
            say(f"cannot run {program}: {error.strerror}")
            os._exit(_NOT_FOUND if error.errno == errno.ENOENT else _NOT_RUN)


def _first_environment() -> dict[str, str]:
    """The variables that this process started with. Python adds LC_CTYPE under the C locale."""
    with suppress(OSError):
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        return dict(entry.split("=", 1) for entry in entries if entry.find("=") > 0)
    return dict(os.environ)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
