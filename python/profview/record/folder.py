"""The folder of a recording. The ranks of one job share a folder, and two jobs never do."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from profview._core import VERSION
from profview.errors import OutputError
from profview.output.manifest import MANIFEST, manifest
from profview.record.hook._profview_hook import losses
from profview.record.hook._profview_hook.files import STATE, content, create, make_folder
from profview.record.hook._profview_hook.ranks import launch_of, rank_of
from profview.record.hook._profview_hook.space import Space
from profview.record.layout import CONTENT, ENDED, FORMAT, STARTED

DEFAULT = "profview-run"
# A job that PBS or LSF requeues keeps its id, and is not told that it has run before.
_BATCH_IDS = ("PBS_JOBID", "LSB_JOBID")
_TAKEN = ".taken"
# How long after the first rank the others are taken to have started.
_STARTING_SECONDS = 3
# How long a failed rank holds back its exit: for the other ranks, and for the report.
_RANKS_SECONDS, _REPORT_SECONDS = 5, 120


class Recording(NamedTuple):
    """The folder, and which of the job's recorders this is. Each rank may run its own."""

    given: Path
    """The folder as the user would type it."""
    path: Path
    job: str
    """Tells this job from any other."""
    rank: int | None
    """None if this recorder has the whole job."""
    ranks: int | None
    """None if the launcher does not tell."""

    def file(self, stem: str, suffix: str) -> Path:
        """A file of this recorder's own."""
        return self.path / (stem + ("" if self.rank is None else f"_{self.rank}") + suffix)

    def state(self, suffix: str) -> Path:
        """The file that says that this recorder has started or ended."""
        return self.path / STATE / f"{self.rank or 0}{suffix}"

    def space(self) -> Space:
        """What this recorder may use of the disk."""
        return Space.of(self.path, self.ranks or 1)

    def began(self) -> float:
        """When the recording began, by the file system's clock."""
        return (self.path / MANIFEST).stat().st_mtime

    def mark_started(self) -> None:
        """Note this process's host and pid, by which a reader can tell that the job still runs."""
        info = {"host": os.uname().nodename, "pid": os.getpid()}
        self.state(STARTED).write_text(json.dumps(info), "utf-8")

    def mark_ended(self, status: dict[str, object]) -> None:
        """Note how the job ended, in the fields that `job_status` reads."""
        create(self.state(ENDED), json.dumps(status | {"rank": self.rank}).encode())

    def acquire(self, resource: str) -> bool:
        """Become the only recorder that uses `resource`, such as a GPU. False if another is."""
        return create(self.path / STATE / f"{resource}{_TAKEN}")

    def release(self, resource: str) -> None:
        """Let another recorder acquire `resource`."""
        (self.path / STATE / f"{resource}{_TAKEN}").unlink()

    def recorders(self, suffix: str) -> int:
        """How many of the job's recorders have started, or have ended."""
        return sum(name.endswith(suffix) for name in os.listdir(self.path / STATE))

    def report_once(self, report: Callable[[], object], *, failed: bool) -> None:
        """Call `report` if this recorder is the last to end, or the first whose rank failed.

        It does not wait for ranks that run no recorder, as the other tasks of `srun --pty` do. A
        launcher kills every rank when one exits with an error, so that one awaits the report.
        """
        if self.rank is None:
            report()
            return
        state, recorders = self.path / STATE, self.recorders

        def all_ended() -> bool:
            return recorders(ENDED) >= recorders(STARTED)

        age = self.state(ENDED).stat().st_mtime - self.began()
        _wait(lambda: recorders(STARTED) == self.ranks, _STARTING_SECONDS - age)
        if failed:
            _wait(all_ended, _RANKS_SECONDS)
        elif not all_ended():
            return
        # A rank that starts after all the others have ended makes a new report.
        started = recorders(STARTED)
        reporting, reported = state / f"reporting_{started}", state / f"reported_{started}"
        if create(reporting):
            try:
                report()
            finally:
                create(reported)
        elif failed:
            _wait(reported.exists, _REPORT_SECONDS)


def claim(target: str | None, max_bytes: int | None) -> Recording:
    """Join the recording in `target`, or in the first default folder that is free or this job's.

    A job that its scheduler has started again takes `target`-2, and so on.
    """
    rank, requeued = rank_of(os.environ), []
    place: tuple[str, int | None, int | None] = os.urandom(8).hex(), None, 1
    if rank and rank.size != 1:
        place = launch_of(os.environ, os.getpid()), rank.number, rank.size
    for name in _numbered(DEFAULT if target is None else os.path.expanduser(target)):
        recording = Recording(Path(name), Path(os.path.realpath(name)), *place)
        if _join(recording, max_bytes):
            break
        if target is not None:
            made = _made(recording.path)
            if not _is_earlier_attempt(made):
                held = "another job's recording" if made.get("job") else "other files"
                raise OutputError(f"{name} already holds {held}; choose a new folder with -o")
            requeued.append(recording.path)
    for earlier in requeued[-1:]:
        with suppress(OSError):
            losses.store(
                earlier, f"The job was started again, and went on in {recording.path.name}."
            )
    return recording


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{os.path.normpath(name)}-{number}" for number in count(2))


def _batch() -> str | None:
    ids = [os.environ.get(name) for name in _BATCH_IDS]
    return hashlib.sha256(repr(ids).encode()).hexdigest()[:16] if any(ids) else None


def _is_earlier_attempt(made: dict[str, Any]) -> bool:
    is_requeued = os.environ.get("SLURM_RESTART_COUNT", "0") != "0"
    is_same_batch = bool(_batch()) and made.get("batch") == _batch()
    return made.get("content") == CONTENT and (is_requeued or is_same_batch)


def _join(recording: Recording, max_bytes: int | None) -> bool:
    """Start or join the recording. False if its folder holds another job or other files."""
    try:
        recording.path.mkdir(0o700, parents=True, exist_ok=True)
    except FileExistsError:
        return False
    if not os.access(recording.path, os.R_OK):
        return False
    if {*os.listdir(recording.path)} <= {"lost+found"}:
        made = {"generator": "profview", "version": VERSION, "content": CONTENT, "format": FORMAT}
        job: dict[str, Any] = {"job": recording.job, "batch": _batch(), "files": []}
        space = {"free_bytes": shutil.disk_usage(recording.path).free, "max_bytes": max_bytes}
        create(recording.path / MANIFEST, json.dumps(made | job | space).encode())
    if _made(recording.path).get("job") != recording.job:
        return False
    make_folder(recording.path / STATE)
    return create(recording.state(STARTED))


def _made(folder: Path) -> dict[str, Any]:
    """The folder's manifest, which another rank may be about to fill."""
    with suppress(OSError):
        content(folder / MANIFEST)
    return manifest(folder) or {}


def _wait(is_done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not is_done():
        time.sleep(0.05)
