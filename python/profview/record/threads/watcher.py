"""The helper that looks at the job's threads now and then, and keeps the last look in a file.

The file is replaced whole, so it stays small, and is right whenever the job is killed or read. A
job that is asked to end stops behaving as it did, so the last look before that is kept.
"""

import json
import os
import socket
import time
from contextlib import suppress

import psutil

from profview.record import helpers, processes
from profview.record.folder import Recording
from profview.record.hook._profview_hook import space
from profview.record.hook._profview_hook.files import create
from profview.record.hook._profview_hook.losses import warn_on_error
from profview.record.hook._profview_hook.user_code import note_source
from profview.record.relay import SAVED, answer
from profview.record.threads import source_lines
from profview.record.threads.activity import Activity
from profview.record.threads.process import Process, Row
from profview.record.threads.progress import NO_SAMPLES
from profview.record.threads.python_stacks import PythonStacks

# Looks take at most this share of one core, once the libraries' tables are read.
_CPU_SHARE, _TABLES_SECONDS = 0.02, 2
_SAMPLING_SECONDS = 0.1
# A scheduler signals the job and the recorder at about the same time.
_SIGNAL_SECONDS = 0.15
# A job that lives this much longer than `--grace` has shrugged the signal off.
_SURVIVAL_SECONDS = 60
# When one rank is killed, its launcher takes this long to end the others.
_TEARDOWN_SECONDS = 3
# While the job makes progress, a shared file system is spared.
_WRITE_SECONDS = 10


def look_interval(elapsed: float) -> float:
    """The seconds until the next look."""
    return min(max(elapsed / 25, 0.5), 30)


def run(recording: Recording, grace: float, channel: socket.socket) -> None:
    """Run until the job has ended. A byte on `channel` says that it has been asked to."""
    looks, file = _Looks(recording, os.getppid()), _File(recording)
    began = time.monotonic()
    due, credit = began, float(_TABLES_SECONDS)
    with warn_on_error("the rest of the threads' stacks"):
        while True:
            if helpers.readable([channel.fileno()], max(0, due - time.monotonic())):
                if not channel.recv(1):
                    break
                file.write()
                due = time.monotonic() + grace + _SURVIVAL_SECONDS
                continue
            started, cpu = time.monotonic(), looks.cpu_seconds()
            rows = looks.look()
            if rows and not helpers.readable([channel.fileno()], _SIGNAL_SECONDS):
                file.keep(rows, has_progressed=looks.has_progressed)
            cost, interval = looks.cpu_seconds() - cpu, look_interval(started - began)
            credit = min(credit + _CPU_SHARE * interval, _TABLES_SECONDS) - cost
            due, credit = started + interval + max(0, -credit) / _CPU_SHARE, max(credit, 0)
    looks.close()
    with warn_on_error("the threads' stacks"):
        # The ranks that go on need to know that this one has ended.
        if recording.rank is not None and not file.rows:
            file.rows = [looks.header(time.monotonic())]
        file.write(ended_ns=time.time_ns())
    answer(channel, SAVED)


class _Looks:
    """The job's processes, from look to look."""

    def __init__(self, recording: Recording, recorder: int) -> None:
        self._recording, self._tree = recording, processes.Tree(recorder)
        self._processes: dict[tuple[psutil.Process, str], Process] = {}
        self._python, self._lacks = PythonStacks(), set[str]()
        self._ended: dict[int, tuple[Process, float]] = {}
        self._began = self._last_progress = time.monotonic()
        self._unfinished_pause = self._longest_pause = self._held_until = 0.0
        self._noted: set[str] = set()
        # A wait in MPI may last as long as another host works, and tells nothing of the next.
        self._is_own_pause = True
        self.has_progressed = True

    def cpu_seconds(self) -> float:
        """What looking has cost so far."""
        return time.process_time() + self._python.cpu_seconds()

    def look(self) -> list[Row]:
        """The rows of the file, or none if the last look tells more."""
        now = time.monotonic()
        has_exits = self._update_processes(now)
        # It matters only while a thread is taken for working because of it.
        self._lacks.discard(NO_SAMPLES)
        every = [*self._processes.values()]
        for process in every:
            with suppress(OSError, psutil.Error):
                process.measure()
        threads = [thread for process in every for thread in process.threads.values()]
        deadline = time.monotonic() + _SAMPLING_SECONDS
        while any(thread.awaits_samples for thread in threads) and time.monotonic() < deadline:
            time.sleep(0.01)
        for process in every:
            with suppress(OSError, psutil.Error):
                process.judge(self._python)
        measured = max([now, *(process.last_progress for process in every)])
        self.has_progressed = has_exits or any(each.last_progress >= now for each in every)
        if self.has_progressed:
            if has_exits and self._unfinished_pause > _TEARDOWN_SECONDS:
                self._held_until = now + _TEARDOWN_SECONDS
            self._longest_pause = max(
                self._longest_pause, self._unfinished_pause * self._is_own_pause
            )
            self._last_progress = now
        self._unfinished_pause = now - self._last_progress
        self._is_own_pause = all(thread.activity is not Activity.MPI for thread in threads)
        if now < self._held_until or not every:
            return []
        still = (thread for thread in threads if thread.since < now)
        source_lines.look_up(frame for thread in still for frame in thread.place.own)
        rows = [row for process in every for row in process.rows(measured)]
        rows += [process.row(Activity.ENDED, now - at) for process, at in self._ended.values()]
        self._note_sources(rows)
        return [self.header(now), *rows]

    def _update_processes(self, now: float) -> bool:
        """True if one has ended. A process that starts another program counts as a new one."""
        before, self._processes = self._processes, {}
        for process in self._tree.update().job:
            with suppress(psutil.Error):
                key = process, process.name()
                is_known = key in before
                self._processes[key] = (
                    before.pop(key) if is_known else Process(process, self._lacks)
                )
        self._ended |= {each.rank.number: (each, now) for each in before.values() if each.rank}
        for rank in filter(None, (each.rank for each in self._processes.values())):
            self._ended.pop(rank.number, None)
        if before and not any(each.rank for each in self._processes.values()):
            self._ended.clear()
        return bool(before)

    def header(self, now: float) -> Row:
        """The file's first row."""
        every = self._processes.values()
        sizes = [each.rank.size or 0 for each in every if each.rank]
        frames = (
            frame for each in every for one in each.threads.values() for frame in one.place.own
        )
        lacks_tool = any(frames) and not source_lines.has_tool()
        return {
            "profview_threads": 1,
            "time_ns": time.time_ns(),
            "host": os.uname().nodename,
            "rank": self._recording.rank,
            "ranks": max(sizes, default=0)
            if self._recording.rank is None
            else self._recording.ranks or 0,
            "has_all_ranks": self._recording.rank is None
            and any(each.has_all_ranks_here for each in every),
            "age_ns": int((now - self._began) * 1e9),
            "quiet_ns": int(self._unfinished_pause * 1e9),
            "longest_pause_ns": int(self._longest_pause * 1e9),
            "lacks": sorted(self._lacks | ({"no_addr2line"} if lacks_tool else set())),
        }

    def _note_sources(self, rows: list[Row]) -> None:
        """Have the files copied in which threads wait."""
        waiting = (row for row in rows if row["for_ns"] and not self.has_progressed)
        files = {line.rpartition(":")[0] for row in waiting for line in row.get("lines", ())}
        with warn_on_error("the program's files"):
            for file in files - self._noted:
                note_source(
                    self._recording.path, self._recording.path, file, self._recording.began()
                )
        self._noted |= files

    def close(self) -> None:
        self._python.close()


class _File:
    """`threads.jsonl`, and the look that it is to hold."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._path = recording, recording.file("threads", ".jsonl")
        self.rows: list[Row] = []
        self._due = 0.0

    def keep(self, rows: list[Row], *, has_progressed: bool) -> None:
        """Take a new look, and write it unless it only repeats that all is well."""
        self.rows = rows
        if not has_progressed or time.monotonic() >= self._due:
            with warn_on_error("the latest stacks of the threads"):
                self.write()
            self._due = time.monotonic() + _WRITE_SECONDS * has_progressed

    def write(self, ended_ns: int | None = None) -> None:
        if not self.rows:
            return
        rows = [self.rows[0] | {"ended_ns": ended_ns}, *self.rows[1:]]
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        data, draft = text.encode(errors="replace"), self._path.with_name(f".{self._path.name}")
        try:
            if problem := self._recording.space().space_problem(len(data), space.SAMPLES):
                raise OSError(problem)
            create(draft, data)
            draft.replace(self._path)
        except OSError:
            # An old look would tell of a wait that may be long over.
            self._path.unlink(missing_ok=True)
            raise
