"""A process's place in a parallel job, as its launcher tells it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _Launcher(NamedTuple):
    """The names of its variables."""

    rank: str
    size: str
    launch: tuple[str, ...]
    """Those that are the same for all ranks of one launch, and differ between launches."""


_SLURM_STEP = ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT")
_OPEN_MPI = ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports")
_PMI = ("PMI_KVSNAME", "PMI_JOBID", "PALS_APID", "FLUX_JOB_ID", *_SLURM_STEP)
# One launcher may run inside another, so schedulers come last. A launch is told by the innermost
# launcher's variables alone: `mpirun` starts the ranks of its own host itself, and those of other
# hosts in a Slurm step. A batch script has SLURM_PROCID too, but is no step and has no size.
_LAUNCHERS = (
    _Launcher("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", _OPEN_MPI),
    _Launcher("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", ("MPIRUN_ID", "PMI_KVSNAME")),
    _Launcher("PMI_RANK", "PMI_SIZE", _PMI),
    _Launcher("PALS_RANKID", "", ("PALS_APID",)),
    _Launcher("PMIX_RANK", "", ("PMIX_NAMESPACE", "SLURM_RESTART_COUNT")),
    _Launcher("FLUX_TASK_RANK", "FLUX_JOB_SIZE", ("FLUX_JOB_ID",)),
    _Launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", _SLURM_STEP),
)


class Rank(NamedTuple):
    """One of the processes that a launcher started."""

    number: int
    size: int | None
    """The number of ranks. PALS and PMIx do not tell."""
    launcher: _Launcher


def rank_of(environment: Mapping[str, str]) -> Rank | None:
    """None unless a launcher started the process."""
    is_slurms_pmix = environment.get("PMIX_NAMESPACE", "").startswith("slurm.")
    for launcher in _LAUNCHERS:
        rank, size = environment.get(launcher.rank, ""), environment.get(launcher.size, "")
        if not rank.isdecimal() or (launcher.rank == "PMIX_RANK" and is_slurms_pmix):
            continue
        if not launcher.size:
            return Rank(int(rank), None, launcher)
        if size.isdecimal() and int(rank) < int(size):
            return Rank(int(rank), int(size), launcher)
    return None


def launch_of(environment: Mapping[str, str], pid: int) -> str:
    """A digest that all ranks of one launch share."""
    told: object = None
    if rank := rank_of(environment):
        hydra = rank.launcher.rank == "PMI_RANK" and (
            environment.get("I_MPI_HYDRA_UUID") or _hydra_address(pid)
        )
        told = rank.size, hydra or [*map(environment.get, rank.launcher.launch)]
    return hashlib.sha256(repr(told).encode()).hexdigest()[:16]


def _hydra_address(pid: int) -> bytes | None:
    """Where MPICH's `mpiexec` listens. It sets no variable for a launch, but tells its proxies."""
    with suppress(OSError, ValueError, IndexError):
        while pid > 1:
            words = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            if words[0].endswith(b"hydra_pmi_proxy"):
                return words[words.index(b"--control-port") + 1]
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return None
