"""What Linux says of a thread in /proc: whether it runs, what it has used, and what it waits in."""

import os
from contextlib import suppress
from typing import NamedTuple

from profview.record.hook._profview_hook import TIMER_NAME
from profview.record.threads.activity import Activity


class _Call(NamedTuple):
    """A system call that blocks."""

    numbers: tuple[int | None, int | None]
    """On x86-64 and on Arm."""
    activity: Activity | None
    """None if that depends on the file that its first argument is."""
    timeout: int | None = None
    """Which argument can make it return with nothing having happened."""


_CALLS = [
    # read, write, pread, pwrite, readv and writev
    *(
        _Call(numbers, None)
        for numbers in ((0, 63), (1, 64), (17, 67), (18, 68), (19, 65), (20, 66))
    ),
    _Call((42, 203), Activity.NETWORK),  # connect
    _Call((43, 202), Activity.NETWORK),  # accept
    _Call((288, 242), Activity.NETWORK),  # accept4
    _Call((44, 206), Activity.NETWORK),  # sendto
    _Call((45, 207), Activity.NETWORK),  # recvfrom
    _Call((46, 211), Activity.NETWORK),  # sendmsg
    _Call((47, 212), Activity.NETWORK),  # recvmsg
    _Call((257, 56), Activity.FILE),  # openat
    _Call((72, 25), Activity.FILE_LOCK),  # fcntl
    _Call((73, 32), Activity.FILE_LOCK),  # flock
    _Call((202, 98), Activity.LOCK, 3),  # futex
    _Call((65, 193), Activity.LOCK),  # semop
    _Call((220, 192), Activity.LOCK, 3),  # semtimedop
    _Call((61, 260), Activity.CHILD),  # wait4
    _Call((247, 95), Activity.CHILD),  # waitid
    _Call((35, 101), Activity.SLEEP, 0),  # nanosleep
    _Call((230, 115), Activity.SLEEP, 2),  # clock_nanosleep
    _Call((7, None), Activity.EVENT, 2),  # poll
    _Call((271, 73), Activity.EVENT, 2),  # ppoll
    _Call((23, None), Activity.EVENT, 4),  # select
    _Call((270, 72), Activity.EVENT, 4),  # pselect6
    _Call((232, None), Activity.EVENT, 3),  # epoll_wait
    _Call((281, 22), Activity.EVENT, 3),  # epoll_pwait
]
_SELECTS, _CLOCK_SLEEP = ((23, None), (270, 72)), (230, 115)
_COLUMN = {"x86_64": 0, "aarch64": 1}.get(os.uname().machine)
_BY_NUMBER = {} if _COLUMN is None else {call.numbers[_COLUMN]: call for call in _CALLS}
# A null pointer, or -1 milliseconds.
_NO_TIMEOUT = (0, (1 << 32) - 1, (1 << 64) - 1)


class Usage(NamedTuple):
    """What a thread has used since it began."""

    state: str
    """R if it runs or could, S or D if it is blocked, T or t if it is suspended."""
    cpu_ns: int
    turns: int | None
    """How often it was given a core. None if the kernel does not count that."""
    moved_bytes: int
    """What it has read and written."""


class Blocked(NamedTuple):
    """Where a thread is in the kernel."""

    activity: Activity
    may_time_out: bool
    stack_pointer: int
    instruction: int
    sleep: "Sleep | None" = None


class Sleep(NamedTuple):
    """Where a sleeping thread has the seconds that it asked for, and what those count from."""

    address: int
    clock: int | None
    """None if they are a length of time."""


def _text(pid: int, tid: int, name: str) -> bytes:
    descriptor = os.open(f"/proc/{pid}/task/{tid}/{name}", os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def usage(pid: int, tid: int) -> Usage:
    """OSError if the thread is gone."""
    fields = _text(pid, tid, "stat").rpartition(b")")[2].split()
    cpu_ns = (int(fields[11]) + int(fields[12])) * 10**9 // os.sysconf("SC_CLK_TCK")
    turns, moved = None, 0
    with suppress(OSError, ValueError):
        exact_ns, _, count = map(int, _text(pid, tid, "schedstat").split())
        if count:
            cpu_ns, turns = exact_ns, count
    with suppress(OSError, ValueError):
        moved = sum(map(int, _text(pid, tid, "io").split()[1:4:2]))
    return Usage(fields[0].decode(), cpu_ns, turns, moved)


def thread_ids(pid: int) -> list[int]:
    """OSError if the process is gone."""
    return sorted(map(int, os.listdir(f"/proc/{pid}/task")))


def is_recorders(pid: int, tid: int) -> bool:
    """Whether it is the hook's timer, whose work is no progress of the job's."""
    return _text(pid, tid, "comm").strip() == TIMER_NAME.encode()


def blocked(pid: int, tid: int) -> Blocked | None:
    """None if the thread runs. PermissionError where a debugger would be refused too."""
    words = _text(pid, tid, "syscall").split()
    if len(words) < 3:
        return None
    *arguments, stack_pointer, instruction = (int(word, 16) for word in words[1:])
    if not (call := _BY_NUMBER.get(int(words[0]))):
        return Blocked(Activity.BLOCKED, False, stack_pointer, instruction)
    activity = call.activity or _kind_of_file(pid, arguments[0])
    if call.numbers in _SELECTS and not arguments[0]:  # As Python sleeps before 3.11.
        activity = Activity.SLEEP
    may_time_out = call.timeout is not None and arguments[call.timeout] not in _NO_TIMEOUT
    sleep = None
    if activity is Activity.SLEEP and call.timeout is not None:
        is_deadline = call.numbers == _CLOCK_SLEEP and arguments[1] & 1
        sleep = Sleep(arguments[call.timeout], arguments[0] & 15 if is_deadline else None)
    return Blocked(activity, may_time_out, stack_pointer, instruction, sleep)


def _kind_of_file(pid: int, descriptor: int) -> Activity:
    """By its name alone, since asking a file system that hangs would hang too."""
    with suppress(OSError):
        name = os.readlink(f"/proc/{pid}/fd/{descriptor}")
        for prefix, activity in (
            ("pipe:", Activity.PIPE),
            ("socket:", Activity.NETWORK),
            ("anon_inode:", Activity.EVENT),
            (("/dev/pts/", "/dev/tty"), Activity.TERMINAL),
        ):
            if name.startswith(prefix):
                return activity
    return Activity.FILE
