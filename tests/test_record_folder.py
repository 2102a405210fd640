"""The folder of a recording: which job gets which, who may read it, and how it opens."""

import json
import os
import shutil
import signal

import pytest
from conftest import codes, message
from logwriter import SAMPLES
from recording import (
    PYTHON,
    WAIT,
    finish,
    helpers_of,
    is_gone,
    record,
    rows,
    slurm_rank,
    start,
    until,
)

import profview

pytestmark = pytest.mark.slow


def test_words_streams_and_exit_code_pass_through(tmp_path):
    job = "import sys; print(sys.argv[1:], input()); print('oh', file=sys.stderr); sys.exit(7)"
    words = ["-v", "--dump", "-o", "$HOME", "a b", "--help"]
    secret = {"TOKEN": "hunter2"}
    out, errors = record(tmp_path, PYTHON, "-c", job, *words, code=7, typed="hi\n", env=secret)
    assert out == f"{words} hi\n"
    assert " oh " in errors
    assert "recording to profview-run" in errors
    folder = tmp_path / "profview-run"
    assert (folder / "stdout.txt").read_text() == out
    assert (folder / "stderr.txt").read_text() == "oh\n"
    assert not any(b"hunter2" in path.read_bytes() for path in folder.rglob("*.*"))


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["--", "no-such-program"], 127, "no such command"),
        (["--", "/dev/null"], 126, "not executable"),
        (["--duration", "soon", "--", "true"], 2, "a time such as 90s"),
        (["--duration", "0", "--", "true"], 2, "more than 0"),
        (["--", "A=1"], 2, "name the command"),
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
    recorders = [
        start(tmp_path, *job, env=slurm_rank(at, name)) for at in range(3) for name in "78"
    ]
    until(lambda: sum(bool(rows(path)) for path in tmp_path.glob("*/memory_*.csv")) == 6)
    said = " ".join(finish(recorder, typed="\n")[1] for recorder in recorders)
    assert said.count("Open ") == len(list(tmp_path.iterdir())) == 2
    for folder in tmp_path.iterdir():
        assert len({(folder / f"stdout_{at}.txt").read_text() for at in range(3)}) == 1
        assert {row["rank"] for row in rows(folder / "memory_2.csv")} == {"2"}


def test_a_batch_script_is_no_rank(tmp_path):
    record(tmp_path, "--", "true", env={"SLURM_PROCID": "0", "SLURM_NTASKS": "4"})
    assert (tmp_path / "profview-run/stdout.txt").exists()


@pytest.mark.parametrize(
    ("first", "again"),
    [
        (slurm_rank(0, count=1), slurm_rank(0, count=1) | {"SLURM_RESTART_COUNT": "1"}),
        ({"PBS_JOBID": "7.server"}, {"PBS_JOBID": "7.server"}),
    ],
)
def test_a_requeued_job_starts_and_its_first_recording_says_where(tmp_path, first, again):
    record(tmp_path, "-o", "run", "--", "echo", "first", env=first)
    assert record(tmp_path, "-o", "run/", "--", "echo", "again", env=again)[0] == "again\n"
    assert (tmp_path / "run/stdout.txt").read_text() == "first\n"
    assert (tmp_path / "run-2/stdout.txt").read_text() == "again\n"
    assert "went on in run-2" in message(profview.load(tmp_path / "run"), "evidence_lost")


OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "77", "SLURM_JOB_ID": "7"}


@pytest.mark.parametrize(
    "ranks",
    [
        # `mpirun` starts the ranks of other hosts in a Slurm step, and those of its own outside.
        [
            OPEN_MPI | {"OMPI_COMM_WORLD_RANK": "0"},
            OPEN_MPI | {"OMPI_COMM_WORLD_RANK": "1"} | slurm_rank(0),
        ],
        [{"PALS_APID": "a-1", "PALS_RANKID": at, "PALS_LOCAL_SIZE": "1"} for at in "01"],
        [{"PMIX_NAMESPACE": "prterun-a-1@1", "PMIX_RANK": at} | slurm_rank(0) for at in "01"],
        # The other tasks of `srun --pty` run no recorder.
        [slurm_rank(0, count=4)],
    ],
    ids=["mpirun inside Slurm", "PALS", "PMIx", "one of four"],
)
def test_the_ranks_of_any_launcher_find_each_other_and_get_one_report(tmp_path, ranks):
    recorders = [start(tmp_path, "-o", "run", "--", PYTHON, "-c", WAIT, env=env) for env in ranks]
    until(lambda: sum(bool(rows(path)) for path in tmp_path.glob("run/memory_*")) == len(ranks))
    assert " ".join(finish(recorder)[1] for recorder in recorders).count("Open ") == 1


def test_a_recording_is_for_its_owner_only(tmp_path):
    (tmp_path / "app.py").write_text("import time; time.sleep(0.5); 1 / 0")
    record(tmp_path, "-o", "run", "--", PYTHON, "app.py", code=1, umask=0)
    paths = [tmp_path / "run", *(tmp_path / "run").rglob("*")]
    assert {"app.py", "profview.html", "stderr.txt"} <= {path.name for path in paths}
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_a_folder_that_cannot_be_made_does_not_keep_the_job_from_running(tmp_path):
    (tmp_path / "file").touch()
    out, errors = record(tmp_path, "-o", "file/run", "--", "echo", "ran")
    assert (out, "is not recorded" in errors) == ("ran\n", True)


@pytest.mark.parametrize("victim", ["job", "recorder", "group"])
def test_a_recording_opens_while_it_runs_and_after_kill_9(tmp_path, cli, victim):
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, "-c", WAIT)
    pid, folder = int(recorder.stdout.readline()), tmp_path / "run"
    until(lambda: rows(folder / "memory.csv"))
    assert "still_running" in codes(profview.load(folder))
    helpers = helpers_of(recorder)
    os.kill({"job": pid, "recorder": recorder.pid, "group": -recorder.pid}[victim], signal.SIGKILL)
    until(lambda: is_gone(pid) and all(is_gone(helper.pid) for helper in helpers))
    finish(recorder, -signal.SIGKILL)
    done = cli("run", "--details")
    assert "still running" not in done.stdout + done.stderr
    assert f"pid {pid}" in done.stdout
    assert "Killed:" in done.stdout
    assert ("The job and its recorder ended together" in done.stdout) == (victim != "job")


def test_a_running_job_is_not_said_to_have_died(tmp_path, cli):
    log = SAMPLES / "legate2606-oom-1n/legate_0.prof"
    job = ["sh", "-c", 'cp "$0" run; echo; cat', log]
    recorder = start(tmp_path, "-o", "run", "--", *job)
    recorder.stdout.readline()
    done = cli("run")
    finish(recorder)
    assert "is still running" in done.stdout
    assert "died" not in done.stderr
    assert "did not finish" not in done.stdout
    assert "startup_only" in cli("run").stderr


def test_a_real_cupy_job_gets_its_leak_and_its_crash():
    run = profview.load(SAMPLES / "recording-cupy-oom")
    assert {"leak", "out_of_memory"} <= set(run.findings["code"])
    assert "cupy_leak.py:12" in run.findings.filter(code="out_of_memory")["message"].item()


def test_a_later_format_is_refused(tmp_path, cli):
    folder = shutil.copytree(SAMPLES / "recording-cupy-oom", tmp_path / "run")
    made = json.loads((folder / "profview.json").read_text())
    (folder / "profview.json").write_text(json.dumps(made | {"format": 4}))
    assert "recording in format 4" in cli("run", code=2).stderr
