"""Samples the memory of the job's processes and GPUs into files."""

import csv
import io
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from profview.record import processes
from profview.record.folder import Share
from profview.record.hook._profview_hook.ranks import place
from profview.record.losses import at_the_cost_of

if TYPE_CHECKING:
    from profview.record.gpus import Gpus

GPU_HEADER = ("time_ns", "host", "rank", "pid", "name", "gpu", "kind", "bytes", "capacity_bytes")
HEADER = (*GPU_HEADER, "code_bytes")
# Programs that only start others, wait, or pass bytes on.
_WAITERS = processes.MPI_LAUNCHERS | {
    *("sh", "bash", "dash", "zsh", "legate", "legate-bind.sh", "timeout", "time", "sleep", "ssh"),
    "cat",
}
Row = tuple[object, ...]


def pause(elapsed: float) -> float:
    """The seconds until the next sample: 100 in the first ten seconds, and 9,000 in a day."""
    return min(max(elapsed / 100, 0.1), 10)


class _Table:
    """A file of samples, which is on the disk after each write."""

    def __init__(self, path: Path, header: Row) -> None:
        self._file = path.open("ab", buffering=0)
        if not self._file.tell():
            self.write([header])

    def write(self, rows: Iterable[Row]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        data = text.getvalue().encode("utf-8", "replace")
        while data:
            data = data[self._file.write(data) :]

    def close(self) -> None:
        self._file.close()


class MemorySampler:
    """Writes a row for each process, each GPU, and each process on a GPU.

    Ranks may share a GPU. So each GPU has a file of its own, which one recorder writes at a time.
    """

    def __init__(self, share: Share) -> None:
        self._share = share
        self._file = _Table(share.file("memory", ".csv"), HEADER)
        self._gpu_files: dict[str, _Table] = {}
        self._host = _plain(os.uname().nodename)
        # The processes of the last sample, each with its row if that is not yet written.
        self._seen: dict[tuple[psutil.Process, str], Row | None] = {}
        self._ranks: dict[psutil.Process, int | None] = {}
        self._gpus: Gpus | None = None
        with at_the_cost_of("samples of GPUs"):
            from profview.record import gpus

            self._gpus = gpus.Gpus()

    def sample(self) -> None:
        """Take one sample. A process that only one sample finds is left out."""
        now, rows = time.time_ns(), list[Row]()
        before, self._seen = self._seen, {}
        ranks, self._ranks = self._ranks, {}
        names: dict[int, Row] = {}
        for process in processes.descendants():
            with suppress(psutil.Error):
                name, resident = process.name(), process.memory_info().rss
                if name in _WAITERS or not resident:
                    continue
                key = process, name
                rank = ranks[process] if key in before else _rank(process)
                self._ranks[process] = rank
                names[process.pid] = (now, self._host, rank, process.pid, _plain(name))
                row = (*names[process.pid], None, "resident", resident, None, _code(process))
                self._seen[key] = None if key in before else row
                if key in before:
                    rows += filter(None, (before[key], row))
        rows.sort(key=lambda row: row[0] == now)
        for gpu in self._gpus.read(names) if self._gpus else ():
            whole = (now, self._host, None, None, _plain(gpu.model))
            if file := self._gpu_file(gpu.uuid):
                file.write([(*whole, gpu.gpu, "gpu", gpu.used, gpu.capacity)])
            for pid, size in gpu.processes.items():
                rows.append((*names[pid], gpu.gpu, "gpu_process", size, None, None))
        self._file.write(rows)

    def close(self) -> None:
        """Leave this recorder's GPUs to the ranks that go on."""
        self._file.close()
        for name, file in self._gpu_files.items():
            file.close()
            self._share.give_up(name)

    def _gpu_file(self, uuid: str) -> _Table | None:
        """The file of a GPU, unless another recorder samples it."""
        name = re.sub(r"[^\w.-]", "_", f"gpu_{self._host}_{uuid.removeprefix('GPU-')[:8]}")
        if name not in self._gpu_files and self._share.take(name):
            self._gpu_files[name] = _Table(self._share.path / f"{name}.csv", GPU_HEADER)
        return self._gpu_files.get(name)


def _rank(process: psutil.Process) -> int | None:
    with suppress(psutil.AccessDenied):
        return place(process.environ())[0]
    return None


def _code(process: psutil.Process) -> int | None:
    """The bytes of code in its libraries, which grow as it imports. Only Linux tells them."""
    with suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_bytes()
        if found := re.search(rb"^VmLib:\s*(\d+) kB", status, re.MULTILINE):
            return int(found[1]) * 1024
    return None


def _plain(name: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", name)
