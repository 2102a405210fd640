"""A helper that passes the job's output from one pipe or terminal to another, and keeps a copy.

When the job has ended, it sends the recorder `PASSED_ON` once the job's bytes are passed on, and
`SAVED` once the copy is saved. It goes on for as long as any process that the job left behind has
the stream open.
"""

import os
import select
import socket
import threading
from contextlib import suppress

from profview.record.hook._profview_hook import losses
from profview.record.hook._profview_hook.files import write_all
from profview.record.output_copy import OutputCopy

PASSED_ON, SAVED = b"p", b"s"
_SAVE_SECONDS = 0.25
# The most that a pipe holds, and so the most that an ended job can have left in it.
_PIPE_BYTES = 1 << 20


def pass_on(source: int, destination: int, copy: OutputCopy | None, channel: socket.socket) -> None:
    """Run until the stream's writers or its reader have gone."""
    saver = Saver(copy, channel)
    waiting = select.poll()
    for descriptor, events in ((source, select.POLLIN), (channel, select.POLLIN), (destination, 0)):
        waiting.register(descriptor, events)
    has_ended, left = False, _PIPE_BYTES
    with suppress(OSError):  # A terminal ends with an error, and so does a pipe with no reader.
        while True:
            is_finishing = has_ended and not saver.is_finished
            ready = {descriptor for descriptor, _ in waiting.poll(0 if is_finishing else None)}
            if destination in ready:
                break
            if is_finishing and (source not in ready or left <= 0):
                saver.finish()
            if channel.fileno() in ready:
                waiting.unregister(channel)
                has_ended = True
            if source in ready:
                if not (data := os.read(source, 1 << 16)):
                    break
                saver.add(data)
                _write_lines(destination, data)
                left -= len(data) * has_ended
    os.close(source)
    os.close(destination)
    saver.finish()
    saver.join()


def _write_lines(destination: int, data: bytes) -> None:
    """Write whole lines in pieces that a pipe does not mix with those of its other writers."""
    start = 0
    while start < len(data):
        end = data.rfind(b"\n", start, start + select.PIPE_BUF) + 1 or len(data)
        write_all(destination, data[start:end])
        start = end


class Saver:
    """Saves the copy on a thread of its own, so that a slow disk does not hold the output up."""

    def __init__(self, copy: OutputCopy | None, channel: socket.socket) -> None:
        self._copy, self._channel = copy, channel
        self._finished = threading.Event()
        self._thread: threading.Thread | None = threading.Thread(target=self._run, daemon=True)
        try:
            self._thread.start()
        except RuntimeError:
            self._thread = None

    @property
    def is_finished(self) -> bool:
        return self._finished.is_set()

    def add(self, data: bytes) -> None:
        if self._copy and not self.is_finished:
            try:
                self._copy.add(data)
            except MemoryError:
                self._copy = None

    def finish(self) -> None:
        if not self.is_finished:
            answer(self._channel, PASSED_ON)
            self._finished.set()
            if not self._thread:
                self._run()

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._finished.wait(_SAVE_SECONDS)
            if self._copy:
                self._copy.save()
        if not self._copy:
            losses.warn_missing("the rest of the job's output", "the process that copied it failed")
        answer(self._channel, SAVED)


def answer(channel: socket.socket, word: bytes) -> None:
    """Tell the recorder, if it is still there."""
    with suppress(OSError):
        channel.sendall(word)
