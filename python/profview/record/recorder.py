"""The recorder's two processes: the front, which the user started, and the job's parent.

Each ends the job if the other is killed. And a signal that reaches both was sent to the whole
process group, as Ctrl-C is, so the job has it already and must not get it twice.
"""

import errno
import os
import resource
import shutil
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from profview.errors import OutputError
from profview.record import folder, job, processes
from profview.record.folder import Share
from profview.record.job import Ending, Job
from profview.record.losses import at_the_cost_of, say

# A shell's exit codes for a command that cannot be run, and for one that is not found.
_NOT_RUN, _NOT_FOUND = 126, 127


def record(work: Job, target: str | None, report: Callable[[Share], object]) -> NoReturn:
    """Record `work` in the folder `target`, call `report`, and end as the job did."""
    program = work.command[0]
    if not shutil.which(program):
        exists = os.sep in program and os.path.exists(program)
        say(f"cannot run {program}: {'it is not executable' if exists else 'no such command'}")
        sys.exit(_NOT_RUN if exists else _NOT_FOUND)
    share = _claim(work, target)
    if not share.rank:
        say(f"recording to {share.given}")
    ending = _supervise(work, share)
    if ending is None:
        sys.exit(_NOT_RUN)
    with at_the_cost_of("a report"):
        share.report_once(lambda: _apart(lambda: report(share)), failed=ending.code != 0)
    # The `legate` launcher exits with the negative number of its program's signal.
    terminated = (-signal.SIGTERM, 128 + signal.SIGTERM, 256 - signal.SIGTERM)
    _exit(0 if ending.is_time_up and ending.code in terminated else ending.code)


def _claim(work: Job, target: str | None) -> Share:  # noqa: RET503
    """The folder. If the disk has no room for one, this process becomes the job instead."""
    try:
        return folder.claim(target)
    except OSError as error:
        problem = f"cannot make {target or folder.DEFAULT}: {error.strerror}"
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OutputError(f"{problem}; choose another folder with -o") from None
    say(f"warning: the job runs, but is not recorded: {problem}")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(work.command[0], list(work.command))


def _supervise(work: Job, share: Share) -> Ending | None:
    """Run the job under a second process. None if it could not be started."""
    processes.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    (from_front, to_parent), (from_parent, to_front) = os.pipe(), os.pipe()
    heeded = job.heeded()
    signal.pthread_sigmask(signal.SIG_BLOCK, heeded)
    if not (parent := os.fork()):
        os.close(to_parent)
        _be_parent(work, share, from_front, to_front)
    os.close(to_front)
    os.set_blocking(to_parent, False)
    signal.set_wakeup_fd(to_parent, warn_on_full_buffer=False)
    for number in heeded:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, heeded)
    code = os.waitstatus_to_exitcode(os.waitpid(parent, 0)[1])
    signal.set_wakeup_fd(-1)
    if told := os.read(from_parent, 64).split():
        return Ending(int(told[0]), told[1] == b"True")
    if code == _NOT_RUN:
        return None
    say("warning: the recorder died, and with it the job's output, so the job is asked to end")
    processes.send(processes.descendants(), signal.SIGTERM)
    if not processes.have_ended(work.grace):
        processes.send(processes.descendants(), signal.SIGKILL)
    return Ending(code)


def _be_parent(work: Job, share: Share, from_front: int, to_front: int) -> NoReturn:
    code = 1
    try:
        ending = job.run(work, share, from_front)
        with suppress(BrokenPipeError):
            os.write(to_front, f"{ending.code} {ending.is_time_up}".encode())
        code = 0
    except OSError as error:
        say(f"cannot run {work.command[0]}: {error.strerror}")
        code = 1 if processes.descendants() else _NOT_RUN
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def _apart(work: Callable[[], object]) -> None:
    """Do `work` in a child whose output is standard error, so that it cannot change the job's."""
    heeded = job.heeded()
    if not (child := os.fork()):
        try:
            for number in heeded:
                signal.signal(number, signal.SIG_DFL)
            os.dup2(2, 1)
            with at_the_cost_of("a report"):
                work()
            sys.stdout.flush()
        finally:
            os._exit(0)
    reporter = processes.descendants()
    for number in heeded:
        signal.signal(number, lambda number, _: processes.send(reporter, number))
    if os.waitpid(child, 0)[1]:
        say("warning: the report was cut short; `profview FOLDER` makes it again")


def _exit(code: int) -> NoReturn:
    """Exit with `code`, or die of the signal that it stands for, leaving no core of our own."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)
