"""A process's place in a parallel job, as its launcher tells it."""

from __future__ import annotations

from collections.abc import Mapping

# The variables for the rank and for the number of ranks. An MPI launcher may run inside a Slurm
# step, so Slurm comes last. A batch script has SLURM_PROCID too, but is not a step.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def place(environment: Mapping[str, str]) -> tuple[int | None, int]:
    """The rank, if there is one, and the number of ranks."""
    for names in _LAUNCHERS:
        rank, ranks = (environment.get(name, "") for name in names)
        if rank.isdecimal() and ranks.isdecimal() and int(rank) < int(ranks):
            return int(rank), int(ranks)
    return None, 1
