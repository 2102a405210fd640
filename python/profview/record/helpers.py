"""The recorder's helper processes, which do all that could fail or hang.

The process that the user started only passes signals on and waits. Copying, sampling and reporting
happen in children of it, whose death costs evidence and nothing else.
"""

import os
import resource
import select
import socket
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from profview.record.hook._profview_hook import HELPER_NAME, losses

# Under `ulimit -u`, the helpers leave room for this many processes and threads of the job's.
_SPARE_PROCESSES = 32
_THREAD_STACK_BYTES = 1 << 20


class Helper(NamedTuple):
    """A helper, and our end of a socket to it."""

    pid: int
    channel: socket.socket

    def tell_terminated(self) -> None:
        """Say that the job was sent SIGTERM. Only the observer expects that."""
        with suppress(OSError):
            self.channel.send(b"T", socket.MSG_DONTWAIT)

    def tell_ended(self) -> None:
        """Say that the job has ended. The helper hears the same if this process dies."""
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_WR)


def start(work: Callable[[socket.socket], object], keep: Collection[int] = ()) -> Helper:
    """Call `work` in a child that has only the descriptors `keep`, and takes no signal.

    It has a session of its own, and so outlives the job's process group to write the last evidence.
    """

    def detached(channel: socket.socket) -> None:
        os.setsid()
        name_process(HELPER_NAME)
        work(channel)

    return fork(detached, keep)


def fork(work: Callable[[socket.socket], object], keep: Collection[int] = ()) -> Helper:
    """Call `work` in a child that has only the descriptors `keep`. It exits with 1 on an error."""
    ours, theirs = socket.socketpair()
    with theirs, _sparing_processes():
        if pid := os.fork():
            return Helper(pid, ours)
        code = 1
        try:
            ours.close()
            _close_all_but({*keep, theirs.fileno(), *losses.descriptors()})
            os.umask(0o077)
            threading.stack_size(_THREAD_STACK_BYTES)
            with losses.warn_on_error("part of its evidence, because a helper failed"):
                work(theirs)
                code = 0
        finally:
            os._exit(code)


def has_ended(channel: socket.socket, seconds: float = 0) -> bool:
    """In a helper: whether the job has ended, after waiting at most `seconds` for that."""
    return bool(readable([channel.fileno()], seconds))


def readable(descriptors: Collection[int], seconds: float | None) -> set[int]:
    """Those that can be read or have ended, after waiting at most `seconds` for one."""
    waiting = select.poll()
    for descriptor in descriptors:
        waiting.register(descriptor, select.POLLIN)
    return {ready for ready, _ in waiting.poll(None if seconds is None else 1000 * seconds)}


def watch_for_new_files(folder: str | Path) -> list[int]:
    """A descriptor that is readable once a file is made in `folder`, if Linux gives one."""
    if sys.platform != "linux":
        return []
    import ctypes

    libc, in_create = ctypes.CDLL(None), 0x100
    if (watch := libc.inotify_init1(os.O_NONBLOCK)) < 0:
        return []
    if libc.inotify_add_watch(watch, os.fsencode(folder), in_create) < 0:
        os.close(watch)
        return []
    return [watch]


def name_process(name: str, arguments: Sequence[str] = ()) -> None:
    """Set what `ps`, `top` and `pkill` show of this process, on Linux."""
    with suppress(OSError, ValueError):
        Path("/proc/self/comm").write_text(name)
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
        start, end = map(int, fields[45:47])  # Where its command line is.
        title = os.fsencode(" ".join([name, *arguments]))
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            memory.seek(start)
            memory.write(title[: end - start - 1].ljust(end - start, b"\0"))


def _close_all_but(keep: set[int]) -> None:
    """A reader of one of the job's pipes must see its end when the job closes it.

    Python's objects may still name the descriptors, so their numbers stay taken.
    """
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {*map(int, os.listdir("/dev/fd"))} - {null, *keep}:
        with suppress(OSError):
            os.dup2(null, descriptor)


@contextmanager
def _sparing_processes() -> Iterator[None]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    if soft != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NPROC, (max(soft - _SPARE_PROCESSES, 0), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NPROC, (soft, hard))
