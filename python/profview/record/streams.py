"""Gets a copy of the job's standard output and standard error, as far as the job cannot tell.

| The stream is              | The job gets          | The copy is                        |
|----------------------------|-----------------------|------------------------------------|
| A file                     | That file             | Read back from it                  |
| A pipe or a socket         | A pipe                | Taken by a relay                   |
| A launcher's terminal      | Another such terminal | Taken by a relay                   |
| /dev/null                  | A file in memory      | Read back, and the file is emptied |
| The user's terminal, other | The same              | Not made                           |

No substitute can replace the user's terminal: programs read keys from it, set its modes and control
jobs through any of their descriptors. The exception is a compiled Legion program with no library
for that, which gets another terminal. Two streams that go to one place stay one, and in order.
"""

import fcntl
import os
import resource
import select
import socket
import stat
import termios
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from profview.record import helpers, relay, tailing
from profview.record.folder import Recording
from profview.record.hook._profview_hook import losses
from profview.record.output_copy import OutputCopy

_NAMES = {1: "stdout", 2: "stderr"}
Work = Callable[[OutputCopy | None, socket.socket], None]


class Stream:
    """Starts the helper that copies what the job writes to the descriptors `numbers`."""

    def __init__(self, numbers: list[int], recording: Recording, copies_terminal: bool) -> None:
        self.numbers, destination = numbers, numbers[0]
        self.helper: helpers.Helper | None = None
        # What the job is to have in the stream's place. The far end of that stays open here too.
        self.job_end: int | None = None
        self._source: int | None = None
        self._work: Work | None = None
        name = _NAMES[destination]
        with losses.warn_on_error(f"{name}.txt"):
            self._choose(destination, copies_terminal)
            if self._work:
                self._start(OutputCopy(recording.file(name, ".txt"), recording.space()))
        self.has_substitute = self.job_end is not None
        if not self.helper:
            self.close_job_end()
            self.close_source()

    def _choose(self, destination: int, copies_terminal: bool) -> None:
        info = os.fstat(destination)
        if stat.S_ISREG(info.st_mode):
            is_appending = fcntl.fcntl(destination, fcntl.F_GETFL) & os.O_APPEND
            start = info.st_size if is_appending else os.lseek(destination, 0, os.SEEK_CUR)
            self._source = os.open(f"/proc/self/fd/{destination}", os.O_RDONLY)
            self._work = partial(tailing.follow_file, self._source, start)
        elif os.path.samestat(info, os.stat(os.devnull)):
            if resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY:
                self._source, self.job_end = tailing.null_substitute()
                self._work = partial(tailing.follow_null, self._source)
        elif ends := _substitute(destination, info.st_mode, copies_terminal):
            self._source, self.job_end = ends
            os.set_blocking(self.job_end, os.get_blocking(destination))
            self._work = partial(relay.pass_on, self._source, destination)

    def _start(self, copy: OutputCopy | None) -> None:
        assert self._work
        assert self._source is not None
        self.helper = helpers.start(partial(self._work, copy), [self._source, self.numbers[0]])

    def replace_helper(self) -> None:
        """Start another helper for a substitute whose first has died. This one keeps no copy."""
        self._start(None)

    def close_job_end(self) -> None:
        """Close our copy of the job's end of the substitute, once the job has started."""
        if self.job_end is not None:
            os.close(self.job_end)
            self.job_end = None

    def close_source(self) -> None:
        """Close the end that we kept open in case the helper had to be replaced."""
        if self._source is not None:
            os.close(self._source)
            self._source = None


def start(recording: Recording, *, copies_terminal: bool) -> list[Stream]:
    """The streams that are copied. One that was closed stays so."""
    numbers = [number for number in _NAMES if _is_writable(number)]
    if len(numbers) == 2 and os.path.samestat(*map(os.fstat, numbers)):
        groups = [numbers]
    else:
        groups = [[number] for number in numbers]
    streams = (Stream(group, recording, copies_terminal) for group in groups)
    return [stream for stream in streams if stream.helper]


def _is_writable(number: int) -> bool:
    """A descriptor that is not inherited has only taken the number of a closed one."""
    mode = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE
    return os.get_inheritable(number) and mode != os.O_RDONLY


def _is_users(terminal: int) -> bool:
    with suppress(OSError):
        os.tcgetpgrp(terminal)  # Only the controlling terminal answers.
        return True
    return os.path.samestat(os.fstat(terminal), os.fstat(0))


def _substitute(destination: int, mode: int, copies_terminal: bool) -> tuple[int, int] | None:
    """Both ends of a new pipe or terminal that the job cannot tell from `destination`."""
    waiting = select.poll()
    waiting.register(destination, 0)
    if waiting.poll(0):  # Its reader has gone already.
        return None
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        return os.pipe()
    if not os.isatty(destination) or (_is_users(destination) and not copies_terminal):
        return None
    ours, theirs = os.openpty()
    modes = termios.tcgetattr(destination)
    modes[1] &= ~termios.OPOST  # The real terminal does that.
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    fcntl.ioctl(ours, termios.TIOCSWINSZ, fcntl.ioctl(destination, termios.TIOCGWINSZ, bytes(8)))
    return ours, theirs
