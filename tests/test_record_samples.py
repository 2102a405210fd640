"""The samples of the memory of processes and GPUs. The GPUs' driver is a stand-in."""

import os
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import psutil
import pynvml
import pytest
from recording import PYTHON, WAIT, finish, rows, slurm_rank, start, until

import profview
from profview.record import gpus, shared_memory
from profview.record.folder import MANIFEST, Recording
from profview.record.memory import MemorySampler

pytestmark = pytest.mark.slow


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells the size of loaded code")
def test_the_samples_show_a_library_being_loaded(tmp_path):
    job = "print(flush=True); input(); import polars; print(flush=True); input()"
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, "-c", job)

    def code():
        return [int(row["code_bytes"]) for row in rows(tmp_path / "run/memory.csv")]

    recorder.stdout.readline()
    until(code)
    before = code()[-1]
    print(file=recorder.stdin, flush=True)
    recorder.stdout.readline()
    until(lambda: code()[-1] > before + 2**24)
    finish(recorder, typed="\n")


FORKS = """
import os
from multiprocessing import shared_memory
table = b"x" * (100 << 20)
block = shared_memory.SharedMemory(create=True, size=40 << 20)
block.buf[:] = table[: block.size]
end, kept = os.pipe()
for _ in range(3):
    if not os.fork():
        os.close(kept), os.read(end, 1), os._exit(0)
input()
block.unlink()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which pages are shared")
def test_the_total_has_a_forked_table_once_and_its_shared_memory(tmp_path):
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, "-c", FORKS)

    def measured():
        found = rows(tmp_path / "run/memory.csv")
        return {
            row["pid"]
            for row in found
            if row["proportional_bytes"] and int(row["bytes"]) > 100 << 20
        }

    until(lambda: len(measured()) >= 4 and any(map(rows, tmp_path.glob("run/shared_*.csv"))))
    finish(recorder, typed="\n")
    peaks = dict(profview.load(tmp_path / "run").memories["kind", "peak_bytes"].rows())
    assert peaks["shared"] >= 40 << 20
    assert 100 << 20 < peaks["job"] - peaks["shared"] < 200 << 20


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists shared memory")
def test_shared_memory_counts_only_once_the_job_is_seen_to_open_it():
    job = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    with job, tempfile.NamedTemporaryFile(dir="/dev/shm", prefix="own") as block:
        block.write(bytes(2 << 20))
        block.flush()
        assert shared_memory.SharedMemory(0).read([job.pid]).resident == 0
        assert shared_memory.SharedMemory(0).read([os.getpid()]).resident >= 2 << 20


def with_driver(folder, text):
    """Options for a recorder that finds `text` as its pynvml."""
    (folder / "driver").mkdir(exist_ok=True)
    (folder / "driver/pynvml.py").write_text(text)
    main = f"import sys; sys.path.insert(0, '{folder}/driver'); import profview.__main__"
    return {"command": [PYTHON, "-c", main, "record"]}


def test_a_failed_gpu_sampler_costs_only_its_samples_and_the_warning_is_stored(tmp_path, cli):
    broken = with_driver(tmp_path, "raise RuntimeError('the driver is broken')")
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, "-c", WAIT, **broken)
    until(lambda: rows(tmp_path / "run/memory.csv"))
    said = "lacks samples of GPUs: the driver is broken"
    assert "part of the recording was lost" in finish(recorder)[1]
    cli("export", "run", "-o", "stored")
    for folder in ("run", "stored"):
        assert said in cli(folder, "--strict", code=1).stderr


def test_a_process_that_is_first_seen_during_exec_has_its_rank(tmp_path, monkeypatch):
    (tmp_path / MANIFEST).write_text('{"free_bytes": 0, "max_bytes": 1000000}')
    sampler = MemorySampler(Recording(tmp_path, tmp_path, "job", None, None), os.getpid())
    with subprocess.Popen([PYTHON, "-c", "input()"], stdin=subprocess.PIPE) as job:
        for environment in ({}, slurm_rank(2)):
            monkeypatch.setattr(psutil.Process, "environ", lambda _, own=environment: own)
            sampler.sample()
        job.communicate(b"\n")
    sampler.close()
    own = [row for row in rows(tmp_path / "memory.csv") if row["pid"] == str(job.pid)]
    assert [row["rank"] for row in own] == ["2", "2"]


def fail(code):
    raise pynvml.NVMLError(code)


def readings(monkeypatch, users, namespace="pid:[4026531836]", visible=None, **functions):
    """What a job with the pid 100 is told, where `users` are the pids on each device."""
    driver = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: sum(isinstance(device, int) for device in users),
        "nvmlDeviceGetHandleByIndex": int,
        "nvmlDeviceGetMigMode": lambda _: fail(pynvml.NVML_ERROR_NOT_SUPPORTED),
        "nvmlDeviceGetName": lambda _: "H200",
        "nvmlDeviceGetUUID": lambda at: f"{'GPU' if isinstance(at, int) else 'MIG'}-{at}abc",
        "nvmlDeviceGetMemoryInfo": lambda _: SimpleNamespace(used=6, free=4),
        "nvmlDeviceGetComputeRunningProcesses": lambda device: [
            SimpleNamespace(pid=pid, usedGpuMemory=5) for pid in users[device]
        ],
    }
    for name, function in (driver | functions).items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.setattr(gpus.os, "readlink", lambda _: namespace)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    return {each.gpu: each[3:] for each in gpus.Gpus().read({100})}


CONTAINER = "pid:[4026532999]"


@pytest.mark.parametrize(
    ("namespace", "visible", "expected"),
    [
        ("pid:[4026531836]", "0,1,2", {"1": {100: 5}}),
        (CONTAINER, "GPU-2", {"1": {100: 5}, "2": {}}),
        (CONTAINER, "0, 1", {"0": {}, "1": {100: 5}}),
    ],
)
def test_only_the_gpus_that_may_be_the_jobs_are_sampled(monkeypatch, namespace, visible, expected):
    found = readings(monkeypatch, {0: [os.getpid()], 1: [100], 2: []}, namespace, visible)
    assert found == {gpu: (6, 10, processes) for gpu, processes in expected.items()}


@pytest.mark.parametrize(
    ("own", "namespace", "expected"),
    [([100], "pid:[4026531836]", {100: 5}), ([999], CONTAINER, {})],
)
def test_a_mig_device_is_sampled_by_its_own_handle(monkeypatch, own, namespace, expected):
    def memory(device):
        return SimpleNamespace(used=2, free=1) if device else fail(pynvml.NVML_ERROR_NO_PERMISSION)

    parts = {0: "a", 2: "c"}
    found = readings(
        monkeypatch,
        {0: [], "a": [os.getpid()], "c": own},
        namespace,
        "MIG-cabc",
        nvmlDeviceGetMigMode=lambda _: [1, 1],
        nvmlDeviceGetMaxMigDeviceCount=lambda _: 7,
        nvmlDeviceGetMigDeviceHandleByIndex=lambda _, at: (
            parts.get(at) or fail(pynvml.NVML_ERROR_NOT_FOUND)
        ),
        nvmlDeviceGetMemoryInfo=memory,
    )
    assert found == {"0:2": (2, 3, expected)}


def test_a_gpu_with_unified_memory_has_the_sum_of_its_processes(monkeypatch):
    found = readings(
        monkeypatch,
        {0: [100, os.getpid()]},
        nvmlDeviceGetMemoryInfo=lambda _: fail(pynvml.NVML_ERROR_NOT_SUPPORTED),
    )
    assert found == {"0": (10, psutil.virtual_memory().total, {100: 5})}


DRIVER = """
import os, psutil
from types import SimpleNamespace

NVML_ERROR_LIBRARY_NOT_FOUND = NVML_ERROR_DRIVER_NOT_LOADED = None
NVML_DEVICE_MIG_ENABLE = 1
NVMLError = NVMLError_NoPermission = NVMLError_NotSupported = LookupError
nvmlDeviceGetMigMode = lambda _: [0, 0]
nvmlInit = lambda: None
nvmlDeviceGetCount = lambda: 1
nvmlDeviceGetHandleByIndex = int
nvmlDeviceGetName = lambda _: "H200"
nvmlDeviceGetUUID = lambda _: os.environ["UUID"]
nvmlDeviceGetMemoryInfo = lambda _: SimpleNamespace(used=int(os.environ["SLURM_PROCID"]), free=9)
nvmlDeviceGetComputeRunningProcesses = lambda _: [
    SimpleNamespace(pid=each.pid, usedGpuMemory=5)
    for each in psutil.process_iter(["environ"])
    if "PROFVIEW_RECORDING_PATH" in (each.info["environ"] or {})
]
"""


def test_each_gpu_is_sampled_by_one_rank_at_a_time(tmp_path):
    """Ranks 0 and 1 share a GPU, and rank 2 has another. Each sees its own as GPU 0."""
    driver = with_driver(tmp_path, DRIVER)

    def samplers(uuid):
        files = tmp_path.glob(f"run/gpu_*_{uuid}.csv")
        return "".join(row["bytes"] for file in files for row in rows(file))

    def has_gpu(at):
        return sum(row["kind"] == "gpu_process" for row in rows(tmp_path / f"run/memory_{at}.csv"))

    recorders = []
    for at, uuid in enumerate(["GPU-aaaa", "GPU-aaaa", "GPU-bbbb"]):
        env = slurm_rank(at) | {"UUID": uuid}
        recorders.append(start(tmp_path, "-o", "run", "--", PYTHON, "-c", WAIT, env=env, **driver))
        until(lambda at=at: has_gpu(at) > 2)
    assert (set(samplers("aaaa")), set(samplers("bbbb"))) == ({"0"}, {"2"})
    finish(recorders[0])
    until(lambda: "1" in samplers("aaaa"))
    for recorder in recorders[1:]:
        finish(recorder)
    assert re.fullmatch("0+1+", samplers("aaaa"))
    memories = profview.load(tmp_path / "run").memories
    assert sorted(memories.filter(kind="gpu")["peak_bytes"]) == [1, 2]
    assert len(memories.filter(kind="gpu_process")) == 3
