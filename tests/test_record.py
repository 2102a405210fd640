"""`profview record` on jobs without Legion: streams, signals, folders and samples."""

import json
import os
import re
import resource
import shutil
import signal
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pynvml
import pytest
from conftest import RING, codes
from logwriter import SAMPLES
from recording import PYTHON, finish, is_gone, parent_of_job, record, rows, start, until

import profview
from profview.record import gpus, stopping

WAIT = "import os, sys; print(os.getpid(), flush=True); sys.stdin.read()"
DEAF = "import signal as s; s.signal(s.SIGTERM, s.SIG_IGN); s.signal(s.SIGINT, s.SIG_IGN);" + WAIT


def rank(number, job="7"):
    names = ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
    return dict(zip(names, (job, "0", str(number), "3"), strict=True))


def test_words_streams_and_exit_code_pass_through(tmp_path):
    job = "import sys; print(sys.argv[1:], input()); print('oh', file=sys.stderr); sys.exit(7)"
    words = ["-v", "--dump", "-o", "$HOME", "a b", "--help"]
    secret = {"TOKEN": "hunter2"}
    out, errors = record(tmp_path, PYTHON, "-c", job, *words, code=7, typed="hi\n", env=secret)
    assert out == f"{words} hi\n"
    assert " oh " in errors
    folder = tmp_path / "profview-run"
    assert (folder / "stdout.txt").read_text() == out
    assert (folder / "stderr.txt").read_text() == "oh\n"
    assert not any(b"hunter2" in path.read_bytes() for path in folder.rglob("*.*"))


def test_a_job_sees_a_terminal_where_the_user_has_one(tmp_path):
    ours, theirs = os.openpty()
    job = "import os; print(os.isatty(1), os.isatty(2))"
    record(tmp_path, "-o", "run", "--", PYTHON, "-c", job, stdout=theirs)
    assert os.read(ours, 100) == b"True False\r\n"
    assert (tmp_path / "run/stdout.txt").read_bytes() == b"True False\n"
    os.close(ours)
    os.close(theirs)


def test_a_reader_that_leaves_ends_the_job_as_it_would_have(tmp_path):
    recorder = start(tmp_path, "--", "yes")
    recorder.stdout.close()
    finish(recorder, -signal.SIGPIPE)


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["--", "no-such-program"], 127, "no such command"),
        (["--", "/dev/null"], 126, "not executable"),
        (["--duration", "soon", "--", "true"], 2, "a time such as 90s"),
        (["--duration", "0", "--", "true"], 2, "more than 0"),
        (["-o", "100%", "--", "true"], 2, "choose another folder"),
    ],
)
def test_a_job_that_cannot_start_leaves_nothing(tmp_path, words, code, said):
    assert said in record(tmp_path, *words, code=code)[1]
    assert not list(tmp_path.iterdir())


def test_a_second_job_never_takes_the_folder_of_the_first(tmp_path):
    for word in ("first", "second"):
        record(tmp_path, "--", "echo", word)
    out, errors = record(tmp_path, "-o", "profview-run", "--", "echo", "third", code=2)
    assert (out, "another job's recording" in errors) == ("", True)
    assert "other files" in record(tmp_path, "-o", ".", "--", "true", code=2)[1]
    assert (tmp_path / "profview-run/stdout.txt").read_text() == "first\n"
    assert (tmp_path / "profview-run-2/stdout.txt").read_text() == "second\n"


def test_ranks_share_a_folder_and_report_once_while_another_job_starts(tmp_path):
    job = ["--", PYTHON, "-c", "import os, sys; print(os.environ['SLURM_JOB_ID']); input()"]
    recorders = [start(tmp_path, *job, env=rank(at, name)) for at in range(3) for name in "78"]
    until(lambda: sum(bool(rows(path)) for path in tmp_path.glob("*/memory_*.csv")) == 6)
    said = " ".join(finish(recorder, typed="\n")[1] for recorder in recorders)
    assert said.count("Wrote") == len(list(tmp_path.iterdir())) == 2
    for folder in tmp_path.iterdir():
        assert len({(folder / f"stdout_{at}.txt").read_text() for at in range(3)}) == 1
        assert {row["rank"] for row in rows(folder / "memory_2.csv")} == {"2"}


def test_a_batch_script_is_no_rank(tmp_path):
    record(tmp_path, "--", "true", env={"SLURM_PROCID": "0", "SLURM_NTASKS": "4"})
    assert (tmp_path / "profview-run/stdout.txt").exists()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_reaches_the_job_once(tmp_path, send, number):
    job = (
        f"import signal, time; got = []; signal.signal({int(number)}, lambda *_: got.append(1))\n"
        "print(flush=True)\nwhile not got: time.sleep(0.01)\ntime.sleep(0.5); print(len(got))"
    )
    recorder = start(tmp_path, "--", PYTHON, "-c", job)
    recorder.stdout.readline()
    send(recorder.pid, number)
    assert finish(recorder)[0] == "1\n"


def test_a_hung_job_is_killed_after_the_grace_time(tmp_path):
    recorder = start(tmp_path, "--grace", "0.3s", "--", PYTHON, "-c", DEAF)
    pid = int(recorder.stdout.readline())
    recorder.terminate()
    recorder.wait(120)
    assert "killed 0.3 s after" in finish(recorder, -signal.SIGKILL)[1]
    assert is_gone(pid)


def test_mpirun_is_told_only_once_its_ranks_have_written_their_profiles(monkeypatch, tmp_path):
    launcher, solver, clock = Mock(pid=1), Mock(pid=2), Mock()
    launcher.name.return_value = "mpirun"
    (tmp_path / f"lines_0_{os.uname().nodename}_2.csv").touch()
    monkeypatch.setattr(stopping.processes, "descendants", lambda: [launcher, solver])
    monkeypatch.setattr(stopping, "time", clock)
    ending = stopping.Stopping(1, 30, tmp_path)
    clock.monotonic.return_value = 0
    ending.ask(signal.SIGTERM, has_reached_job=False)
    clock.monotonic.return_value = 29
    ending.advance()
    launcher.send_signal.assert_not_called()
    solver.is_running.return_value = False
    ending.advance()
    for process in (launcher, solver):
        process.send_signal.assert_called_once_with(signal.SIGTERM)


def test_duration_ends_the_job_and_is_no_failure(tmp_path):
    assert "0.2 s are recorded" in record(tmp_path, "--duration", "200ms", "sleep", "600")[1]


def test_a_daemon_is_not_left_behind(tmp_path):
    job = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
    out, errors = record(tmp_path, "--", PYTHON, "-c", job)
    assert is_gone(int(out))
    assert "the processes that it left" in errors


@pytest.mark.parametrize("victim", ["job", "front", "parent", "group"])
def test_a_recording_opens_while_it_runs_and_after_kill_9(tmp_path, cli, victim):
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, "-c", WAIT)
    pid, folder = int(recorder.stdout.readline()), tmp_path / "run"
    until(lambda: rows(folder / "memory.csv"))
    assert "still_running" in codes(profview.load(folder))
    parent = parent_of_job(folder)
    pids = {"job": pid, "front": recorder.pid, "parent": parent, "group": -recorder.pid}
    os.kill(pids[victim], signal.SIGKILL)
    until(lambda: is_gone(pid) and is_gone(parent))
    finish(recorder, -signal.SIGKILL)
    done = cli("run")
    assert "still running" not in done.stdout + done.stderr
    assert f"pid {pid}" in done.stdout
    assert ("SIGKILL" in done.stdout) == (victim == "job")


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


def test_a_running_job_is_not_said_to_have_died(tmp_path, cli):
    log = SAMPLES / "legate2606-oom-1n/legate_0.prof"
    job = ["sh", "-c", 'cp "$0" run; echo; cat', log]
    recorder = start(tmp_path, "-o", "run", "--", *job)
    recorder.stdout.readline()
    done = cli("run")
    finish(recorder)
    assert "The job is still running" in done.stdout
    assert "died" not in done.stderr
    assert "did not finish" not in done.stdout
    assert "startup_only" in cli("run").stderr


@pytest.mark.parametrize("room", [0, 1000])
def test_a_full_disk_costs_the_evidence_and_not_the_job(tmp_path, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    job = "print('x' * 5000); raise SystemExit(3)"
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    out, errors = record(tmp_path, "--", PYTHON, "-c", job, code=3, preexec_fn=limit, env=env)
    assert out == "x" * 5000 + "\n"
    assert ("lacks the rest of stdout.txt" if room else "is not recorded") in errors


def test_a_failed_gpu_sampler_costs_only_its_samples(tmp_path):
    (tmp_path / "pynvml.py").write_text("raise RuntimeError('the driver is broken')")
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, "-c", WAIT, env=path)
    until(lambda: rows(tmp_path / "run/memory.csv"))
    assert "lacks samples of GPUs: the driver is broken" in finish(recorder)[1]


@pytest.mark.parametrize(
    ("namespace", "visible", "expected"),
    [
        ("pid:[4026531836]", "0,1,2", {1: {100: 5}}),
        ("pid:[4026532999]", "GPU-2", {1: {100: 5}, 2: {}}),
        ("pid:[4026532999]", "0, 1", {0: {}, 1: {100: 5}}),
    ],
)
def test_only_the_gpus_that_may_be_the_jobs_are_sampled(monkeypatch, namespace, visible, expected):
    users = {0: [psutil.Process().pid], 1: [100], 2: []}
    driver = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: 3,
        "nvmlDeviceGetHandleByIndex": int,
        "nvmlDeviceGetName": lambda _: "H200",
        "nvmlDeviceGetUUID": lambda index: f"GPU-{index}abc",
        "nvmlDeviceGetMemoryInfo": lambda _: SimpleNamespace(used=6, free=4),
        "nvmlDeviceGetComputeRunningProcesses": lambda index: [
            SimpleNamespace(pid=pid, usedGpuMemory=5) for pid in users[index]
        ],
    }
    for name, function in driver.items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.setattr(gpus.os, "readlink", lambda _: namespace)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    readings = list(gpus.Gpus().read({100}))
    assert {each.gpu: each.processes for each in readings} == expected
    assert {(each.used, each.capacity) for each in readings} == {(6, 10)}


DRIVER = """
import os
from types import SimpleNamespace

NVML_ERROR_LIBRARY_NOT_FOUND = NVML_ERROR_DRIVER_NOT_LOADED = None
NVMLError = NVMLError_NoPermission = LookupError
nvmlInit = lambda: None
nvmlDeviceGetCount = lambda: 1
nvmlDeviceGetHandleByIndex = int
nvmlDeviceGetName = lambda _: "H200"
nvmlDeviceGetUUID = lambda _: os.environ["UUID"]
nvmlDeviceGetMemoryInfo = lambda _: SimpleNamespace(used=int(os.environ["SLURM_PROCID"]), free=9)
nvmlDeviceGetComputeRunningProcesses = lambda _: [
    SimpleNamespace(pid=int(pid), usedGpuMemory=5) for pid in os.listdir("/proc") if pid.isdigit()
]
"""


def test_each_gpu_is_sampled_by_one_rank_at_a_time(tmp_path):
    """Ranks 0 and 1 share a GPU, and rank 2 has another. Each sees its own as GPU 0."""
    (tmp_path / "pynvml.py").write_text(DRIVER)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])

    def samplers(uuid):
        files = tmp_path.glob(f"run/gpu_*_{uuid}.csv")
        return "".join(row["bytes"] for file in files for row in rows(file))

    def has_gpu(at):
        return sum(row["kind"] == "gpu_process" for row in rows(tmp_path / f"run/memory_{at}.csv"))

    recorders = []
    for at, uuid in enumerate(["GPU-aaaa", "GPU-aaaa", "GPU-bbbb"]):
        env = rank(at) | {"PYTHONPATH": path, "UUID": uuid}
        recorders.append(start(tmp_path, "-o", "run", "--", PYTHON, "-c", WAIT, env=env))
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


def test_a_real_cupy_job_gets_its_leak_and_its_crash():
    run = profview.load(SAMPLES / "recording-cupy-oom")
    assert {"leak", "out_of_memory"} <= set(run.findings["code"])
    assert "cupy_leak.py:12" in run.findings.filter(code="out_of_memory")["message"].item()


def test_a_later_format_is_refused(tmp_path, cli):
    folder = shutil.copytree(SAMPLES / "recording-cupy-oom", tmp_path / "run")
    made = json.loads((folder / "profview.json").read_text())
    (folder / "profview.json").write_text(json.dumps(made | {"format": 2}))
    assert "recording in format 2" in cli("run", code=2).stderr


def test_a_folder_called_record_still_opens(tmp_path, cli):
    shutil.copytree(RING, tmp_path / "record")
    assert "4 nodes" in cli("record").stdout
    assert cli("record", "--", "echo", "hi").stdout == "hi\n"
