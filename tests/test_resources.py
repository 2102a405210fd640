"""The threads and the memory that a load may use."""

import os
import resource
import subprocess
import sys

import pytest

from profview import cgroup, resources

MIB = 2**20
STEP = "slurm/job_7/step_0"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")


@pytest.fixture(autouse=True)
def no_chosen_limit(monkeypatch):
    monkeypatch.delenv("PROFVIEW_MEMORY_LIMIT", raising=False)


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """Stands a folder in for the kernel's control groups."""

    def make(membership, files):
        for name, value in {"own": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")
        monkeypatch.setattr(cgroup, "_OWN_GROUPS", str(tmp_path / "own"))
        monkeypatch.setattr(cgroup, "_ROOT", str(tmp_path))

    return make


def in_child(call, restrict):
    code = f"from profview import resources; print(resources.{call})"
    return int(subprocess.check_output([sys.executable, "-c", code], preexec_fn=restrict))


def test_the_job_limits_a_v2_task_that_has_no_memory_controller(cgroups):
    files = {
        "slurm/memory.max": 90 * MIB,
        "slurm/job_7/memory.max": 64 * MIB,
        "slurm/job_8/memory.max": MIB,
        f"{STEP}/memory.max": "max",
    }
    cgroups(f"0::/{STEP}/task_0", files)
    assert resources.available_bytes() == 64 * MIB


def test_the_job_limits_a_v1_step(cgroups):
    files = {
        "memory/slurm/job_7/memory.limit_in_bytes": 64 * MIB,
        f"memory/{STEP}/memory.limit_in_bytes": 2**63 - 4096,
    }
    cgroups(f"4:memory:/{STEP}\n3:cpu,cpuacct:/\n0::/", files)
    assert resources.available_bytes() == 64 * MIB


def test_the_machine_limits_a_process_outside_any_job(cgroups):
    cgroups("0::/", {})
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 64 * MIB < resources.available_bytes() < installed


def test_a_chosen_limit_overrides_the_job(cgroups, monkeypatch):
    cgroups("0::/", {"memory.max": MIB})
    monkeypatch.setenv("PROFVIEW_MEMORY_LIMIT", "3GiB")
    assert resources.available_bytes() == 3 * 2**30


@linux_only
@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_half_of_a_ulimit_is_available(kind):
    def restrict():
        resource.setrlimit(kind, (512 * MIB, 512 * MIB))

    assert in_child("available_bytes()", restrict) == 256 * MIB


@linux_only
def test_threads_follow_the_affinity():
    core = min(os.sched_getaffinity(0))
    assert in_child("threads(None)", lambda: os.sched_setaffinity(0, {core})) == 1
