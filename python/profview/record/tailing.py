"""Helpers that copy the job's output by reading back the file that it goes to."""

import errno
import fcntl
import mmap
import os
import socket
import time
from contextlib import suppress

from profview.record import helpers
from profview.record.hook._profview_hook import losses
from profview.record.output_copy import OutputCopy
from profview.record.relay import PASSED_ON, SAVED, Saver, answer

_FILE_SECONDS, _NULL_SECONDS = 0.25, 0.01
_NULL_BYTES = 1 << 20


def follow_file(source: int, start: int, copy: OutputCopy | None, channel: socket.socket) -> None:
    """Copy what the file gains from `start` on, until the job has ended."""
    assert copy
    position, has_ended, sharing = start, False, _Sharing(source)
    while not has_ended:
        if has_ended := helpers.has_ended(channel, _FILE_SECONDS):
            answer(channel, PASSED_ON)
        if sharing.is_shared():
            copy.remove()
            losses.warn_missing("the job's output", "another recorded job writes to the same file")
        else:
            position = _read_on(source, position, copy)
            copy.save()
    answer(channel, SAVED)


class _Sharing:
    """Notices another recorder with the same file, as jobs side by side in one batch script have.

    Their lines cannot be told apart, and one job's crash must not be reported as the other's. The
    first recorder binds a socket that is named after the file. Any other finds that name taken, and
    sends the first a byte, so that both know.
    """

    def __init__(self, file: int) -> None:
        info = os.fstat(file)
        self._name = f"\0profview-{os.getuid()}-{info.st_dev}-{info.st_ino}"
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._is_shared = False
        self.is_shared()

    def is_shared(self) -> bool:
        with suppress(OSError):
            try:
                if not self._socket.getsockname():
                    self._socket.bind(self._name)
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    self._is_shared = True
                    self._socket.sendto(b".", self._name)
            else:
                self._is_shared |= bool(self._socket.recv(1))
        return self._is_shared


def null_substitute() -> tuple[int, int]:
    """Our descriptor and the job's for a file in memory. Like /dev/null, it never blocks."""
    source = os.memfd_create("profview-output")
    job_end = os.open(f"/proc/self/fd/{source}", os.O_RDWR | os.O_APPEND)
    # The lock lasts until every process of the job has closed the file.
    fcntl.flock(job_end, fcntl.LOCK_SH)
    return source, job_end


def follow_null(source: int, copy: OutputCopy | None, channel: socket.socket) -> None:
    """Copy the substitute for /dev/null, and keep it empty for as long as any process has it."""
    saver, position, freed = Saver(copy, channel), 0, 0
    while True:
        has_ended, is_closed = helpers.has_ended(channel), _is_closed(source)
        is_copying = copy and not saver.is_finished
        position = _read_on(source, position, copy if is_copying else None)
        if has_ended or is_closed:
            saver.finish()
        if is_closed:
            break
        if (end := position - position % _NULL_BYTES) == freed:
            time.sleep(_NULL_SECONDS)
            continue
        # Truncating would lose what the job has written meanwhile, so this leaves a hole.
        start, freed = freed if freed < end else 0, end
        with suppress(OSError, ValueError), mmap.mmap(source, end - start, offset=start) as read:
            read.madvise(mmap.MADV_REMOVE)
    saver.join()


def _is_closed(source: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(source, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _read_on(source: int, position: int, copy: OutputCopy | None) -> int:
    """Add what the file has after `position`, and return its size. A long middle is not read."""
    size = os.fstat(source).st_size
    if not copy:
        return size
    if size < position:  # The job has begun the file again.
        position = 0
    if size - position > 4 * copy.part_bytes:
        copy.add(os.pread(source, copy.part_bytes, position))
        tail = os.pread(source, copy.part_bytes, size - copy.part_bytes)
        copy.add(tail, skipped=size - position - 2 * copy.part_bytes)
    elif size > position:
        copy.add(os.pread(source, size - position, position))
    return size
