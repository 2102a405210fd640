"""`profview record`, from start to end.

A recorded job gets the same settings, signals, terminal and disk, writes the same bytes and ends
the same way as without the recorder. If collecting something would change that, it is not
collected.
"""

import mmap
import os
import resource
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from profview.cgroup import CgroupMemory
from profview.errors import OutputError, ProfviewError
from profview.record import ending, folder, messages
from profview.record.folder import Recording
from profview.record.hook._profview_hook import losses
from profview.record.launch import Launch
from profview.record.limits import JobExit, Limits
from profview.record.messages import say

# The exit code of gates that could not be checked.
CANNOT_TELL = 2


def record(
    words: Sequence[str],
    target: str | None,
    limits: Limits,
    report: Callable[[Recording], int],
    *,
    has_gates: bool = False,
    is_quiet: bool = False,
    with_heap: bool = False,
) -> NoReturn:
    """Record the command `words` in the folder `target`, call `report`, and end as the job did.

    If the job succeeded and `has_gates`, the exit code is the one that `report` returns.
    """
    _fill_closed_streams()
    launch = Launch.of(words)
    try:
        from profview.record.job import Job

        recording = folder.claim(target, limits.max_bytes)
        # Warnings that the disk has no room for wait here.
        unstored, fallback = os.pipe()
        for end in (unstored, fallback):
            os.set_blocking(end, False)
        losses.store_in(recording.path, fallback)
        if not recording.rank and not messages.is_file() and not (is_quiet and target):
            say(f"recording to {recording.given}")
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        memory_before = CgroupMemory.read()
        # The helper that reports writes the gates' exit code here. Most ranks do not report.
        verdict = mmap.mmap(-1, 1)
        verdict[0] = CANNOT_TELL if recording.rank is None else 0
        job = Job(launch, recording, limits, with_heap=with_heap)
    except ProfviewError:
        raise
    except Exception as error:
        cause = (
            f"{getattr(error, 'filename', None) or 'the recorder failed'}: {losses.cause_of(error)}"
        )
        if has_gates:
            raise OutputError(
                f"the job was not started, since its gates need a recording: {cause}"
            ) from None
        say(
            f"warning: the job runs, but is not recorded, and has no time limit: {cause}"
            if limits.duration
            else f"warning: the job runs, but is not recorded: {cause}"
        )
        launch.replace_this_process()
    job_exit = job.wait()
    note_end = partial(ending.note, recording, job_exit, limits, memory_before)

    def judge() -> None:
        verdict[0] = CANNOT_TELL
        verdict[0] = report(recording)

    try:
        if not job.finish(partial(_write_report, recording, note_end, job_exit.code != 0, judge)):
            say(f"warning: the report was cut short; `profview {recording.given}` makes it again")
        with suppress(BlockingIOError):
            for line in dict.fromkeys(os.read(unstored, 1 << 16).splitlines()):
                say(f"warning: {line.decode(errors='replace')}")
    finally:
        _exit(job_exit, verdict[0] if has_gates else 0)


def _fill_closed_streams() -> None:
    """Keep our own files from taking the numbers of closed streams. The job finds them closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _write_report(
    recording: Recording,
    note_end: Callable[[], None],
    has_failed: bool,
    report: Callable[[], None],
    has_reached_disk: Callable[[], None],
) -> None:
    """Note the job's end, and report on standard error."""
    with losses.warn_on_error("the job's exit code"):
        note_end()
    has_reached_disk()
    os.dup2(2, 1)
    messages.go_to_end()
    try:
        recording.report_once(report, failed=has_failed)
    except Exception as error:
        say(f"warning: there is no report: {losses.cause_of(error)}")
    sys.stdout.flush()


def _exit(job_exit: JobExit, of_gates: int) -> NoReturn:
    """Exit with the job's code or else the gates', or die of its signal with no core of our own."""
    # The `legate` launcher exits with the negative number of its program's signal.
    terminated = (-signal.SIGTERM, 128 + signal.SIGTERM, 256 - signal.SIGTERM)
    code = 0 if job_exit.is_time_up and job_exit.code in terminated else job_exit.code
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError, ValueError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
    os._exit((code or of_gates) if code >= 0 else 128 - code)
