"""Samples the memory of the job's processes and GPUs into a file."""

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
from profview.record.hook._profview_hook.ranks import place
from profview.record.losses import at_the_cost_of

if TYPE_CHECKING:
    from profview.record.gpus import Gpus

HEADER = ("time_ns", "host", "rank", "pid", "name", "gpu", "kind", "bytes", "capacity_bytes")
# Programs that only start others, wait, or pass bytes on.
_WAITERS = processes.MPI_LAUNCHERS | {
    *("sh", "bash", "dash", "zsh", "legate", "legate-bind.sh", "timeout", "time", "sleep", "ssh"),
    "cat",
}
Row = tuple[object, ...]


def pause(elapsed: float) -> float:
    """The seconds until the next sample: 100 in the first ten seconds, and 9,000 in a day."""
    return min(max(elapsed / 100, 0.1), 10)


class MemorySampler:
    """Writes a row for each process, each GPU, and each process on a GPU."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("xb", buffering=0)
        self._host = _plain(os.uname().nodename)
        # The processes of the last sample, each with its row if that is not yet written.
        self._seen: dict[tuple[psutil.Process, str], Row | None] = {}
        self._ranks: dict[psutil.Process, int | None] = {}
        self._gpus: Gpus | None = None
        self._write([HEADER])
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
                row = (*names[process.pid], None, "resident", resident, None)
                self._seen[key] = None if key in before else row
                if key in before:
                    rows += filter(None, (before[key], row))
        rows.sort(key=lambda row: row[0] == now)
        for gpu in self._gpus.read(names) if self._gpus else ():
            whole = (now, self._host, None, None, _plain(gpu.model))
            rows.append((*whole, gpu.gpu, "gpu", gpu.used, gpu.capacity))
            for pid, size in gpu.processes.items():
                rows.append((*names[pid], gpu.gpu, "gpu_process", size, None))
        self._write(rows)

    def _write(self, rows: Iterable[Row]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        data = text.getvalue().encode("utf-8", "replace")
        while data:
            data = data[self._file.write(data) :]


def _rank(process: psutil.Process) -> int | None:
    with suppress(psutil.AccessDenied):
        return place(process.environ())[0]
    return None


def _plain(name: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", name)
