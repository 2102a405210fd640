"""What a recording says of its job: that it still runs, or how it ended."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from profview.record.hook._profview_hook.files import STATE
from profview.record.layout import ENDED, HEARTBEAT_SECONDS, STARTED

# A recorder on another host counts as dead when it has not touched its file for this long.
_TIMEOUT_SECONDS = 9 * HEARTBEAT_SECONDS
# The diagnostics of a profile that was not written to its end.
CUT_SHORT = ("startup_only", "unfinished_run", "truncated_file", "empty_file")
_STILL_RUNNING = (
    "The job is still running. Legion writes part of its profile at the end, so counts and peaks "
    "are lower bounds; samples and Legate's log are up to date."
)


class JobStatus(NamedTuple):
    """A recorded job, at the time of reading."""

    is_running: bool
    ending: str
    """How it ended, as a sentence."""
    was_killed: bool = False
    """Whether it ended by a signal that nobody had asked the recorder to send."""
    was_stopped: bool = False
    has_succeeded: bool = False
    has_output: bool = True
    """Whether the recording has a copy of what the job printed."""

    def diagnostics(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Correct the diagnostics `rows` with what the recording knows.

        The core takes an unfinished profile for a crash. It is none if the job still runs, or if
        the job succeeded and the recorder cut the file short.
        """
        if self.was_stopped:  # A launcher speaks of the signal as of a crash.
            return [row for row in rows if row["code"] != "job_died"]
        others = [row for row in rows if row["code"] not in (*CUT_SHORT, "live_instances")]
        if self.has_succeeded and any(row["code"] == "evidence_lost" for row in rows):
            return others
        if not self.is_running:
            return rows
        own = {"code": "still_running", "severity": "warning", "count": 1, "file": None}
        own |= {"offset": None, "examples": [], "message": _STILL_RUNNING}
        return [own, *others]


def job_status(folder: Path) -> JobStatus:
    """The status of the job that was recorded in `folder`."""
    return _status(folder)._replace(has_output=any(folder.glob("std*.txt")))


def _status(folder: Path) -> JobStatus:
    recorders = sorted((folder / STATE).glob("*" + STARTED))
    ends = {started: _read_state(started.with_suffix(ENDED)) for started in recorders}
    if any(_is_alive(started) for started in ends if not started.with_suffix(ENDED).exists()):
        return JobStatus(True, "")
    known = [end for end in ends.values() if isinstance(end.get("exit_code"), int)]
    # One rank's failure makes the launcher stop the others, so that rank tells most.
    for end in known:
        if (code := end["exit_code"]) and not end.get("stopped"):
            if code > 0:
                return JobStatus(False, f"The job exited with code {code}.")
            return JobStatus(False, f"The job was ended by {_signal(-code)}.", was_killed=True)
    if any(end.get("stopped") for end in known):
        return JobStatus(
            False, "The job was stopped, by a signal or by `--duration`.", was_stopped=True
        )
    if len(known) < len(ends) or not ends:
        return JobStatus(
            False, "The recorder did not see the job end: it was killed, or had no disk."
        )
    return JobStatus(False, "The job exited with code 0.", has_succeeded=True)


def _signal(number: int) -> str:
    if number == signal.SIGKILL:
        return "SIGKILL, which is also how the kernel ends a process when memory runs out"
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def _read_state(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file() and isinstance(info := json.loads(path.read_bytes()), dict):
            return info
    return {}


def _is_alive(started: Path) -> bool:
    import psutil

    recorder = _read_state(started)
    with suppress(OSError, ValueError, KeyError, TypeError, OverflowError, psutil.Error):
        return time.time() - started.stat().st_mtime < _TIMEOUT_SECONDS and (
            recorder["host"] != os.uname().nodename
            or psutil.Process(recorder["pid"]).status() != psutil.STATUS_ZOMBIE
        )
    return False
