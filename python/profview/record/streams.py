"""Passes one of the job's output streams on, and keeps a copy."""

import fcntl
import os
import select
import termios
import threading
from contextlib import suppress
from pathlib import Path

from profview.record.losses import at_the_cost_of, say


class Stream:
    """What the job writes to `inlet` goes to our descriptor `outlet`, and into the file `copy`."""

    def __init__(self, outlet: int, copy: Path) -> None:
        self._outlet, self._name = outlet, copy.name
        # A program buffers and colours its output by whether it sees a terminal.
        self._source, self.inlet = _terminal(outlet) or os.pipe()
        self.resize()
        self._copy: int | None = None
        with at_the_cost_of(self._name):
            self._copy = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        self._job_ended = False
        self._thread = threading.Thread(target=self._pump, daemon=True)

    def start(self) -> None:
        """Begin, once the job has its end of the stream."""
        os.close(self.inlet)
        self._thread.start()

    def resize(self) -> None:
        """Give the job's terminal the size of ours."""
        with suppress(OSError):
            size = fcntl.ioctl(self._outlet, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self._source, termios.TIOCSWINSZ, size)

    def has_drained(self, seconds: float) -> bool:
        """Whether all that the ended job wrote is passed on, after waiting at most `seconds`."""
        self._job_ended = True
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _pump(self) -> None:
        while data := self._read():
            if self._copy is not None:
                copy, self._copy = self._copy, None
                with at_the_cost_of(f"the rest of {self._name}"):
                    _write(copy, data)
                    self._copy = copy
            try:
                _write(self._outlet, data)
            except BrokenPipeError:
                break  # The job now finds its reader gone, as it would have without us.
            except OSError as error:
                say(f"warning: the job's output cannot be passed on: {error.strerror}")
        os.close(self._source)

    def _read(self) -> bytes:
        """Empty at the end. A process that is not the job's may hold the stream open beyond it."""
        while True:
            was_over = self._job_ended
            if select.select([self._source], [], [], 0.5)[0]:
                try:
                    return os.read(self._source, 1 << 16)
                except OSError:  # A terminal ends with an error.
                    return b""
            if was_over:
                return b""


def _terminal(like: int) -> tuple[int, int] | None:
    """Both ends of a new terminal that changes no byte, if `like` is a terminal."""
    with suppress(OSError, termios.error):
        modes = termios.tcgetattr(like)
        modes[1] &= ~termios.OPOST
        ours, theirs = os.openpty()
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        return ours, theirs
    return None


def _write(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
