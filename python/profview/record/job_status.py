"""What a recording says of its job: that it still runs, or how it ended."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from profview.record.hook._profview_hook.files import STATE
from profview.record.hook._profview_hook.starts import later_starts, start_number
from profview.record.layout import ENDED, HEARTBEAT_SECONDS, STARTED, TERMINATED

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

    is_running: bool = False
    exit_code: int | None = None
    """That of the rank which tells most, negative for a signal. None if no recorder saw an end."""
    rank: int | None = None
    """That rank, where each has its own recorder."""
    was_stopped: bool = False
    """Whether it was asked to end, by `stop_signal` or at the `--duration` of `duration_ns`."""
    stop_signal: int | None = None
    duration_ns: int | None = None
    has_uncaught_exception: bool = False
    oom_kills: int | None = None
    """How many processes of its cgroup the kernel killed for their memory."""
    memory_limit: int | None = None
    memory_peak: int | None = None
    has_output: bool = True
    """Whether the recording has a copy of what the job printed."""
    has_later_start: bool = False
    """Whether the job started Legion again, after the start that is being read."""

    @classmethod
    def of(cls, values: dict[str, Any]) -> "JobStatus":
        """The status that a file holds, without any value that is not of its field's type."""
        usable: dict[str, Any] = {}
        for name, default in cls._field_defaults.items():
            value = values.get(name)
            bits = 31 if name in ("exit_code", "rank", "stop_signal") else 62
            least = -(1 << bits) if name == "exit_code" else 0
            if type(value) is (int if default is None else bool) and least <= value < 1 << bits:
                usable[name] = value
        return cls(**usable)

    def diagnostics(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Correct the diagnostics `rows` with what the recording knows.

        The core takes an unfinished profile for a crash. It is none if the job still runs, or if
        the job succeeded and the recorder cut the file short.
        """
        others = [row for row in rows if row["code"] not in (*CUT_SHORT, "live_instances")]
        has_succeeded = self.exit_code == 0 and not self.was_stopped
        if has_succeeded and any(row["code"] == "evidence_lost" for row in rows):
            return others
        if not self.is_running:
            return rows
        own = {"code": "still_running", "severity": "warning", "count": 1, "file": None}
        own |= {"offset": None, "examples": [], "message": _STILL_RUNNING}
        return [own, *others]


def job_status(recording: Path, start: Path) -> JobStatus:
    """The status of the job in `recording`, for its start of Legion in the folder `start`."""
    recorders = sorted((recording / STATE).glob("*" + STARTED))
    ends = {started: _read_end(started.with_suffix(ENDED)) for started in recorders}
    known = [end for end in ends.values() if end.exit_code is not None]
    is_running = any(_is_alive(each) for each in ends if not each.with_suffix(ENDED).exists())
    status = min(known, key=_order_of_telling, default=JobStatus())
    has_failed = status.exit_code and not status.was_stopped
    if not has_failed and (is_running or (len(known) < len(ends) and not status.was_stopped)):
        was_stopped = not is_running and any((recording / STATE).glob("*" + TERMINATED))
        status = (
            JobStatus(was_stopped=True, stop_signal=int(signal.SIGTERM))
            if was_stopped
            else JobStatus()
        )
    numbers = [start_number(folder) or 1 for folder in later_starts(recording)]
    own_number = 1 if start == recording else start_number(start) or 1
    return status._replace(
        is_running=is_running,
        has_uncaught_exception=any(end.has_uncaught_exception for end in known),
        has_output=any(recording.glob("std*.txt")),
        has_later_start=own_number < max(numbers, default=1),
    )


def _order_of_telling(end: JobStatus) -> int:
    """One rank's failure makes the launcher stop or kill the others, so that rank tells most."""
    if end.was_stopped:
        return 3
    code = end.exit_code or 0
    return 4 if not code else 2 if code == -signal.SIGKILL else int(code > 0)


def _read_end(path: Path) -> JobStatus:
    state = _read_state(path)
    return JobStatus.of(state | {"was_stopped": state.get("stopped")})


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
