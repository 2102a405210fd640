"""The helper that takes each process's table of samples, and looks at them all now and then."""

import os
import resource
import socket
import struct
import time
from contextlib import suppress
from pathlib import Path

import psutil

from profview.record import helpers, memory, processes
from profview.record.folder import Recording
from profview.record.heap import EVIDENCE, LIBRARY
from profview.record.heap.file import HeapFile
from profview.record.heap.process import Places, Process
from profview.record.heap.table import Table
from profview.record.hook._profview_hook import HELPER_NAME
from profview.record.hook._profview_hook.losses import warn_missing, warn_on_error
from profview.record.relay import PASSED_ON, SAVED, answer

# Looks take at most this share of one core, once the libraries' tables are read.
_CPU_SHARE, _TABLES_SECONDS = 0.05, 5
# A process sends its table right after it has connected.
_SENDING_SECONDS = 2
_PEER = struct.Struct("iII")


def run(recording: Recording, listener: socket.socket, channel: socket.socket) -> None:
    """Run until the job has ended."""
    began = due = time.monotonic()
    credit = float(_TABLES_SECONDS)
    with listener, warn_on_error(f"the rest of the {EVIDENCE}"):
        # Each process's table and each of its libraries keeps a descriptor open.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        job = _Job(recording, os.getppid())
        waiting = [listener.fileno(), channel.fileno()]
        while channel.fileno() not in (
            ready := helpers.readable(waiting, max(0, due - time.monotonic()))
        ):
            if ready:
                job.receive_table(listener.accept()[0])
            if (started := time.monotonic()) >= due:
                cpu, interval = time.process_time(), memory.sample_interval(started - began)
                job.look()
                cost = time.process_time() - cpu
                credit = min(credit + _CPU_SHARE * interval, _TABLES_SECONDS) - cost
                due, credit = started + interval + max(0, -credit) / _CPU_SHARE, max(credit, 0)
        answer(channel, PASSED_ON)
        job.finish(time.monotonic() - began)
    answer(channel, PASSED_ON)
    answer(channel, SAVED)


class _Job:
    """The job's processes that have a table."""

    def __init__(self, recording: Recording, recorder: int) -> None:
        self._recording, self._tree, self._places = recording, processes.Tree(recorder), Places()
        self._processes: dict[int, Process] = {}
        self._files: dict[Path, HeapFile] = {}
        self._starts: dict[int, Path] = {}
        # The processes that did not have the library at the last look, and whether they were named.
        self._without_library: dict[tuple[psutil.Process, str], bool] = {}
        self._has_samples = self._has_explained = False
        self._file(recording.path)

    def receive_table(self, connection: socket.socket) -> None:
        """Any process of this host can connect, so only the user's own are heard."""
        with connection, suppress(OSError, ValueError, psutil.Error):
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER.size)
            pid, user, _ = _PEER.unpack(peer)
            if user != os.geteuid():
                return
            connection.settimeout(_SENDING_SECONDS)
            for descriptor in socket.recv_fds(connection, 1, 1)[1]:
                try:
                    self._processes[pid] = Process(pid, Table(descriptor))
                finally:
                    os.close(descriptor)

    def look(self) -> None:
        """The last look at a process that has ended shows what it never freed."""
        tree = self._tree.update()
        known = {pid: self._starts[pid] for pid in self._starts.keys() & self._processes.keys()}
        self._starts = known | memory.find_starts(self._recording, tree, known)
        for pid, process in [*self._processes.items()]:
            is_alive, file = process.is_alive(), None
            if process.name not in (*memory.UNSAMPLED_PROGRAMS, HELPER_NAME):
                file = self._file(self._starts.get(pid, self._recording.path))
                self._has_samples = True
                now, held = time.time_ns(), process.look(self._places)
                file.add_look(pid, now, held, process.table.take_reuse())
            if not is_alive:
                self._processes.pop(pid).table.close()
                if file:
                    file.forget(pid)
        self._warn_of_processes_without_library(tree)

    def finish(self, seconds: float) -> None:
        """Take the last look at a job that has run for so long."""
        self.look()
        for file in self._files.values():
            file.describe_places()
        if not self._has_samples and not self._has_explained and seconds > _SENDING_SECONDS:
            warn_missing(
                EVIDENCE,
                "no process got 64 KiB from a shared library's `malloc`, or `ulimit -f` is under "
                "14 MiB",
            )

    def _file(self, folder: Path) -> HeapFile:
        if folder not in self._files:
            self._files[folder] = HeapFile(self._recording, folder, self._places)
        return self._files[folder]

    def _warn_of_processes_without_library(self, tree: processes.Tree) -> None:
        """One look may catch a process before it has loaded any library, so it takes two."""
        before, self._without_library = self._without_library, {}
        for process in tree.job:
            with suppress(OSError, psutil.Error):
                key = process, process.name()
                if process.pid in self._processes or key[1] in memory.UNSAMPLED_PROGRAMS:
                    continue
                if before.get(key):
                    self._without_library[key] = True
                    continue
                mapped = Path(f"/proc/{process.pid}/maps").read_bytes()
                is_ours = "_profview_hook" in "".join(process.cmdline())
                has_library = is_ours or not mapped or LIBRARY.encode() in mapped
                self._without_library[key] = has_library or key in before
                if not has_library and key in before:
                    self._has_explained = True
                    warn_missing(
                        f"{EVIDENCE} of {key[1]}",
                        "it is linked statically, or was started without LD_PRELOAD",
                    )
