"""Notes in the recording how its job ended. `job_status` reads that back."""

import os
import signal
from contextlib import suppress

from profview.cgroup import CgroupMemory
from profview.record.folder import Recording
from profview.record.hook._profview_hook import tracebacks
from profview.record.hook._profview_hook.files import create
from profview.record.limits import JobExit, Limits


def note(recording: Recording, job_exit: JobExit, limits: Limits, before: CgroupMemory) -> None:
    """Write the job's exit, and what its cgroup has seen since it had the figures `before`."""
    memory, has_raised = CgroupMemory.read().since(before), False
    with suppress(OSError):
        outputs = (recording.file(name, ".txt") for name in ("stdout", "stderr"))
        has_succeeded = recording.rank is None and job_exit.code == 0
        has_raised = tracebacks.drop_redundant(recording.path, outputs, has_succeeded=has_succeeded)
        # A cgroup may hold other processes too, so a job that died of something else was not hit.
        if memory.kills and (job_exit.code > 0 or job_exit.code == -signal.SIGKILL):
            _note_kills(recording, memory)
    seconds = limits.duration if job_exit.is_time_up else None
    recording.mark_ended(
        {
            "exit_code": job_exit.code,
            "stopped": job_exit.was_stopped,
            "stop_signal": job_exit.stop_signal,
            "duration_ns": seconds and round(seconds * 1e9),
            "has_uncaught_exception": has_raised,
            "oom_kills": memory.kills,
            "memory_limit": memory.limit,
            "memory_peak": memory.peak,
        }
    )


def _note_kills(recording: Recording, memory: CgroupMemory) -> None:
    """Write a line that is read as a scheduler's message is. A host's ranks share it."""
    host, sizes = os.uname().nodename, {"peak": memory.peak, "limit": memory.limit}
    figures = ", ".join(f"cgroup {name} {size} bytes" for name, size in sizes.items() if size)
    line = f"The kernel's OOM killer ended {memory.kills} of the job's processes on {host}: "
    line += f"{figures}.\n"
    create(recording.path / f"oom_kills_{host}.txt", line.encode())
