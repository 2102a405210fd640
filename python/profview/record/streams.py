"""Gets a copy of the job's standard output and standard error, as far as the job cannot tell.

| The stream is              | The job gets          | The copy is                        |
|----------------------------|-----------------------|------------------------------------|
| A file                     | That file             | Read back from it                  |
| A pipe or a socket         | A pipe                | Taken by a relay                   |
| A launcher's terminal      | Another such terminal | Taken by a relay                   |
| /dev/null                  | A file in memory      | Read back, and the file is emptied |
| The user's terminal, other | The same              | Not made                           |

No stand-in can be the user's terminal: programs read keys from it, set its modes and control jobs
through any of their descriptors. Two streams that go to one place stay one, and keep their order.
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
from profview.record.folder import Share
from profview.record.hook._profview_hook import losses
from profview.record.output_copy import OutputCopy

_NAMES = {1: "stdout", 2: "stderr"}
Work = Callable[[OutputCopy | None, socket.socket], None]


class Stream:
    """Starts the helper that copies what the job writes to the descriptors `numbers`."""

    def __init__(self, numbers: list[int], share: Share) -> None:
        self.numbers, outlet = numbers, numbers[0]
        self.helper: helpers.Helper | None = None
        # What the job is to have in the stream's place. The far end of that stays open here too.
        self.inlet: int | None = None
        self._source: int | None = None
        self._work: Work | None = None
        name = _NAMES[outlet]
        with losses.at_the_cost_of(f"{name}.txt"):
            self._choose(outlet)
            if self._work:
                self._start(OutputCopy(share.file(name, ".txt"), share.space()))
        self.has_stand_in = self.inlet is not None
        if not self.helper:
            self.close_inlet()
            self.close_source()

    def _choose(self, outlet: int) -> None:
        facts = os.fstat(outlet)
        if stat.S_ISREG(facts.st_mode):
            is_appending = fcntl.fcntl(outlet, fcntl.F_GETFL) & os.O_APPEND
            start = facts.st_size if is_appending else os.lseek(outlet, 0, os.SEEK_CUR)
            self._source = os.open(f"/proc/self/fd/{outlet}", os.O_RDONLY)
            self._work = partial(tailing.follow_file, self._source, start)
        elif os.path.samestat(facts, os.stat(os.devnull)):
            if resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY:
                self._source, self.inlet = tailing.null_stand_in()
                self._work = partial(tailing.follow_null, self._source)
        elif ends := _stand_in(outlet, facts.st_mode):
            self._source, self.inlet = ends
            os.set_blocking(self.inlet, os.get_blocking(outlet))
            self._work = partial(relay.pass_on, self._source, outlet)

    def _start(self, copy: OutputCopy | None) -> None:
        assert self._work
        assert self._source is not None
        self.helper = helpers.start(partial(self._work, copy), [self._source, self.numbers[0]])

    def replace_helper(self) -> None:
        """Start another helper for a stand-in whose first has died. This one keeps no copy."""
        self._start(None)

    def close_inlet(self) -> None:
        """Leave the stream to the job, once that has started."""
        if self.inlet is not None:
            os.close(self.inlet)
            self.inlet = None

    def close_source(self) -> None:
        """Stop standing by for the helper."""
        if self._source is not None:
            os.close(self._source)
            self._source = None


def start(share: Share) -> list[Stream]:
    """The streams that are copied. One that was closed stays so."""
    numbers = [number for number in _NAMES if _is_writable(number)]
    if len(numbers) == 2 and os.path.samestat(*map(os.fstat, numbers)):
        groups = [numbers]
    else:
        groups = [[number] for number in numbers]
    return [stream for group in groups if (stream := Stream(group, share)).helper]


def _is_writable(number: int) -> bool:
    """A descriptor that is not inherited has only taken the number of a closed one."""
    mode = fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE
    return os.get_inheritable(number) and mode != os.O_RDONLY


def _stand_in(outlet: int, mode: int) -> tuple[int, int] | None:
    """Both ends of a new pipe or terminal that the job cannot tell from `outlet`."""
    waiting = select.poll()
    waiting.register(outlet, 0)
    if waiting.poll(0):  # Its reader has gone already.
        return None
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        return os.pipe()
    if not os.isatty(outlet) or os.path.samestat(os.fstat(outlet), os.fstat(0)):
        return None
    with suppress(OSError):
        os.tcgetpgrp(outlet)  # Only the controlling terminal answers.
        return None
    ours, theirs = os.openpty()
    modes = termios.tcgetattr(outlet)
    modes[1] &= ~termios.OPOST  # The real terminal does that.
    termios.tcsetattr(theirs, termios.TCSANOW, modes)
    fcntl.ioctl(ours, termios.TIOCSWINSZ, fcntl.ioctl(outlet, termios.TIOCGWINSZ, bytes(8)))
    return ours, theirs
