"""A recorder's share in a recording. The ranks of one job share a folder, and two jobs never do.

Recorders may be on different hosts, so they agree only by making files that must be new.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from profview._core import VERSION
from profview.errors import OutputError, UsageError
from profview.output.manifest import MANIFEST, manifest
from profview.record.hook._profview_hook.ranks import place
from profview.record.layout import CONTENT, ENDED, FORMAT, STARTED, STATE

DEFAULT = "profview-run"
# Variables that are the same for all ranks of a job, and differ between jobs.
_JOB = (
    *("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "FLUX_JOB_ID", "PBS_JOBID"),
    *("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_hnp_uri", "PMI_KVSNAME"),
)
# Legion reads these as the node's number, or as quotation.
_UNFIT = "%\"'\\\n"
_REPORTING, _REPORTED, _TAKEN = "reporting", "reported", ".taken"
# How long a failed rank holds back its exit: for the other ranks, and for the report.
_RANKS_SECONDS, _REPORT_SECONDS = 5, 120


class Share(NamedTuple):
    """The folder, and which of the job's recorders this is."""

    given: Path
    """The folder as the user would type it."""
    path: Path
    rank: int | None
    """None if this recorder has the whole job."""
    ranks: int

    def file(self, stem: str, suffix: str) -> Path:
        """A file of this recorder's own."""
        return self.path / (stem + ("" if self.rank is None else f"_{self.rank}") + suffix)

    def state(self, suffix: str) -> Path:
        """The file that says that this recorder has started or ended."""
        return self.path / STATE / f"{self.rank or 0}{suffix}"

    def began(self) -> float:
        """When the recording began, by the file system's clock."""
        return (self.path / MANIFEST).stat().st_mtime

    def mark_started(self) -> None:
        """Name this process as the one whose life says that the job runs."""
        facts = {"host": os.uname().nodename, "pid": os.getpid()}
        self.state(STARTED).write_text(json.dumps(facts), "utf-8")

    def mark_ended(self, code: int, *, stopped: bool) -> None:
        """Note the job's exit code, negative for a signal, and whether it was asked to end."""
        self.state(ENDED).write_text(json.dumps({"exit_code": code, "stopped": stopped}), "utf-8")

    def take(self, duty: str) -> bool:
        """Take on what only one of the job's recorders may do at a time, unless another has."""
        return _create(self.path / STATE / f"{duty}{_TAKEN}", "")

    def give_up(self, duty: str) -> None:
        """Leave a duty that this recorder took to the next that asks."""
        (self.path / STATE / f"{duty}{_TAKEN}").unlink()

    def report_once(self, report: Callable[[], object], *, failed: bool) -> None:
        """Call `report` if this recorder is the last to end, or the first whose rank failed.

        A launcher kills every rank when one exits with an error, so that one awaits the report.
        """
        if self.rank is None:
            report()
            return
        state = self.path / STATE

        def all_ended() -> bool:
            return sum(name.endswith(ENDED) for name in os.listdir(state)) >= self.ranks

        if failed:
            _wait(all_ended, _RANKS_SECONDS)
        elif not all_ended():
            return
        if _create(state / _REPORTING, ""):
            report()
            (state / _REPORTED).touch()
        elif failed:
            _wait((state / _REPORTED).exists, _REPORT_SECONDS)


def claim(target: str | None) -> Share:
    """A share in the folder `target`, or in the first default folder that is free or this job's."""
    rank, ranks = place(os.environ)
    if ranks == 1:
        rank, job = None, os.urandom(8).hex()
    else:
        told = repr([ranks, *map(os.environ.get, _JOB)])
        job = hashlib.sha256(told.encode()).hexdigest()[:16]
    defaults = (DEFAULT if number == 1 else f"{DEFAULT}-{number}" for number in count(1))
    for name in defaults if target is None else [os.path.expanduser(target)]:
        share = Share(Path(name), Path(os.path.realpath(name)), rank, ranks)
        if unfit := next((sign for sign in _UNFIT if sign in str(share.path)), None):
            raise UsageError(
                f"Legion cannot log to {share.path}, which has a {unfit!r} in it; "
                "choose another folder with -o"
            )
        if _join(share, job):
            return share
    held = "another job's recording" if _made(share.path).get("job") else "other files"
    raise OutputError(f"{target} already holds {held}; choose a new folder with -o")


def _join(share: Share, job: str) -> bool:
    try:
        share.path.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        return False
    made = {"generator": "profview", "version": VERSION, "content": CONTENT, "format": FORMAT}
    if not os.access(share.path, os.R_OK):
        return False
    if {*os.listdir(share.path)} <= {"lost+found"}:
        _create(share.path / MANIFEST, json.dumps(made | {"job": job, "files": []}))
    if _made(share.path).get("job") != job:
        return False
    (share.path / STATE).mkdir(exist_ok=True)
    return _create(share.state(STARTED), "")


def _made(folder: Path) -> dict[str, object]:
    """The folder's manifest, which another rank may be about to fill."""
    with suppress(OSError):
        _wait(lambda: (folder / MANIFEST).stat().st_size > 0, _RANKS_SECONDS)
    return manifest(folder) or {}


def _create(path: Path, text: str) -> bool:
    """Make a new file, unless somebody else has."""
    try:
        file = path.open("x", encoding="utf-8")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(text)
    except OSError:
        path.unlink()
        raise
    return True


def _wait(is_done: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not is_done() and time.monotonic() < deadline:
        time.sleep(0.05)
