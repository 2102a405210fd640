"""Samples the memory of the job's processes and GPUs into files, and now and then their cores."""

import csv
import io
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from profview.record import cores, pages, processes, shared_memory
from profview.record.folder import Recording
from profview.record.hook._profview_hook import space
from profview.record.hook._profview_hook.losses import warn_on_error
from profview.record.hook._profview_hook.ranks import rank_of
from profview.record.hook._profview_hook.space import CappedFile
from profview.record.hook._profview_hook.starts import start_number

if TYPE_CHECKING:
    from profview.record.gpus import Gpus

GPU_HEADER = ("time_ns", "host", "rank", "pid", "name", "gpu", "kind", "bytes", "capacity_bytes")
HEADER = (*GPU_HEADER, *pages.HEADER)
_NO_PAGES = (None,) * len(pages.HEADER)
# These programs only start others, wait, or pass bytes on.
UNSAMPLED_PROGRAMS = processes.MPI_LAUNCHERS | {
    *("sh", "bash", "dash", "zsh", "legate", "legate-bind.sh", "timeout", "time", "sleep", "ssh"),
    "cat",
}
# Shared memory is left out until it is this large. MPI's own buffers are often smaller.
_MIN_SHARED_BYTES = 16 << 20
Row = tuple[object, ...]


def sample_interval(elapsed: float) -> float:
    """The seconds until the next sample: 100 samples in the first 10 s, and 9,000 in a day."""
    return min(max(elapsed / 100, 0.1), 10)


class _Table:
    """A file of samples, which is on the disk after each write."""

    def __init__(self, path: Path, header: Row, recording: Recording) -> None:
        self._file = CappedFile(path, recording.space(), space.SAMPLES, "the memory samples")
        if not self._file.size:
            self.write([header])

    def write(self, rows: Iterable[Row]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        self._file.write(text.getvalue().encode("utf-8", "replace"))

    def close(self) -> None:
        self._file.close()


class MemorySampler:
    """Writes a row for each process, each GPU, each process on a GPU, and shared memory.

    Ranks may share a GPU, and share the host. So each GPU, and the host's shared memory, has a file
    of its own, which one recorder writes at a time.
    A process of a later start of Legion has its rows in that start's folder, beside the profile
    that tells its pools from a leak.
    """

    def __init__(self, recording: Recording, recorder: int) -> None:
        self._recording, self._tree = recording, processes.Tree(recorder)
        self._files: dict[Path, _Table] = {}
        self._common_files: dict[str, _Table] = {}
        self._host = _plain(os.uname().nodename)
        # The processes of the last sample, each with its row if that is not yet written.
        self._seen: dict[tuple[psutil.Process, str], Row | None] = {}
        self._ranks: dict[psutil.Process, int | None] = {}
        self._starts: dict[int, Path] = {}
        self._gpus: Gpus | None = None
        self._cores = cores.CoreSampler(self._host)
        self._core_files: dict[Path, _Table] = {}
        self._proportional = pages.ProportionalSizes(has_other_ranks=recording.rank is not None)
        self._shared = shared_memory.SharedMemory(psutil.Process(recorder).create_time() - 1)
        self._shared_name = _file_name(f"shared_{self._host}")
        # The rows of shared memory that are not yet written.
        self._shared_rows: list[Row] = []
        self._file(recording.path)
        with warn_on_error("samples of GPUs"):
            from profview.record import gpus

            self._gpus = gpus.Gpus()

    def sample(self) -> None:
        """Take one sample. A process that only one sample finds is left out."""
        tree = self._tree.update()
        now, rows = time.time_ns(), list[tuple[int, Row]]()
        before, self._seen = self._seen, {}
        ranks, self._ranks = self._ranks, {}
        names: dict[int, Row] = {}
        job = _sampled(tree.job)
        proportional = self._proportional.read({it.pid: sizes for it, (_, sizes) in job.items()})
        for process, (name, sizes) in job.items():
            with suppress(psutil.Error):
                key = process, name
                first, rank = before.get(key), ranks[process] if key in before else _rank(process)
                # A process has its new name before its environment, which is empty during `exec`.
                if first and rank is None:
                    rank = _rank(process)
                    first = (*first[:2], rank, *first[3:])
                self._ranks[process] = rank
                names[process.pid] = (now, self._host, rank, process.pid, _plain(name))
                row = (*names[process.pid], None, "resident", sizes.resident, None, *sizes[1:-1])
                # A new child may still run in its parent's memory, and report all of that.
                row += (proportional.get(process.pid) if key in before else None, sizes.threads)
                self._seen[key] = None if key in before else row
                if key in before:
                    rows += [(process.pid, each) for each in (first, row) if each]
        rows.sort(key=lambda row: row[1][0] == now)
        for gpu in self._gpus.read(names) if self._gpus else ():
            whole = (now, self._host, None, None, _plain(gpu.model))
            name = f"gpu_{self._host}_{gpu.uuid.partition('-')[2][:8]}"
            if gpu.used is not None and (file := self._common_file(name, GPU_HEADER)):
                file.write([(*whole, gpu.gpu, "gpu", gpu.used, gpu.capacity)])
            for pid, size in gpu.processes.items():
                rows.append((pid, (*names[pid], gpu.gpu, "gpu_process", size, None, *_NO_PAGES)))
        self._find_starts(tree)
        folders = defaultdict[Path, list[Row]](list)
        for pid, row in rows:
            folders[self._starts.get(pid, self._recording.path)].append(row)
        for folder, own in folders.items():
            self._file(folder).write(own)
        self._write_cores(self._cores.rows(names))
        self._write_shared(now, [process.pid for process in tree.job])

    def close(self) -> None:
        """Leave this recorder's GPUs and the shared memory to the ranks that go on."""
        for file in (
            *self._files.values(),
            *self._common_files.values(),
            *self._core_files.values(),
        ):
            file.close()
        for name in self._common_files:
            self._recording.release(name)

    def _find_starts(self, tree: processes.Tree) -> None:
        self._starts = find_starts(self._recording, tree, self._starts)
        for folder in self._files.keys() - {self._recording.path, *self._starts.values()}:
            self._files.pop(folder).close()
            if folder in self._core_files:
                self._core_files.pop(folder).close()

    def _write_cores(self, rows: dict[int, Row]) -> None:
        folders = defaultdict[Path, list[Row]](list)
        for pid, row in rows.items():
            folders[self._starts.get(pid, self._recording.path)].append(row)
        for folder, own in folders.items():
            if folder not in self._core_files:
                path = folder / self._recording.file("cores", ".csv").name
                self._core_files[folder] = _Table(path, cores.HEADER, self._recording)
            self._core_files[folder].write(own)

    def _file(self, folder: Path) -> _Table:
        if folder not in self._files:
            path = folder / self._recording.file("memory", ".csv").name
            self._files[folder] = _Table(path, HEADER, self._recording)
        return self._files[folder]

    def _write_shared(self, now: int, pids: list[int]) -> None:
        if not (size := self._shared.read(pids)):
            return
        sizes = (size.resident, None, None, size.allocated, *_NO_PAGES[2:])
        # Until the job's own files are known, a 0 would look like a jump.
        if not size.resident and not self._shared_rows and not self._has_shared_file():
            return
        self._shared_rows.append((now, self._host, None, None, None, None, "shared", *sizes))
        if size.resident >= _MIN_SHARED_BYTES or self._has_shared_file():
            if file := self._common_file(self._shared_name, HEADER):
                file.write(self._shared_rows)
            self._shared_rows.clear()

    def _has_shared_file(self) -> bool:
        return self._shared_name in self._common_files

    def _common_file(self, name: str, header: Row) -> _Table | None:
        """The file of what several ranks use, unless another recorder samples that."""
        name = _file_name(name)
        if name not in self._common_files and self._recording.acquire(name):
            path = self._recording.path / f"{name}.csv"
            self._common_files[name] = _Table(path, header, self._recording)
        return self._common_files.get(name)


def find_starts(
    recording: Recording, tree: processes.Tree, known: dict[int, Path]
) -> dict[int, Path]:
    """The folder of each process of a later start: that in which it or its collector writes."""
    if not (recording.path / "start-2").is_dir():
        return {}
    starts = {}
    for writer, pid in ({process: process.pid for process in tree.job} | tree.collectors).items():
        if pid in known:
            starts[pid] = known[pid]
            continue
        with suppress(psutil.Error):
            for folder in (Path(file.path).parent for file in writer.open_files()):
                if folder.parent == recording.path and start_number(folder):
                    starts[pid] = folder
    return starts


def _sampled(job: list[psutil.Process]) -> dict[psutil.Process, tuple[str, pages.Pages]]:
    """The name and the sizes of each process that gets a row."""
    found = {}
    for process in job:
        with suppress(psutil.Error):
            if (name := process.name()) not in UNSAMPLED_PROGRAMS:
                sizes = pages.read(process.pid)
                if resident := sizes.resident or process.memory_info().rss:
                    found[process] = name, sizes._replace(resident=resident)
    return found


def _rank(process: psutil.Process) -> int | None:
    with suppress(psutil.AccessDenied):
        rank = rank_of(process.environ())
        return rank.number if rank else None
    return None


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)


def _plain(name: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", name)
