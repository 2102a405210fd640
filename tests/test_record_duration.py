"""`--duration`, the one way in which the recorder ends a job."""

import signal
import subprocess
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from recording import PYTHON, WAIT, finish, is_gone, record, start

from profview.record import duration

pytestmark = pytest.mark.slow

DEAF = "import signal as s; s.signal(s.SIGTERM, s.SIG_IGN);" + WAIT


def test_duration_ends_the_job_and_is_no_failure(tmp_path):
    assert "0.2 s is over" in record(tmp_path, "--duration", "200ms", "sleep", "600")[1]


def test_the_programs_of_a_script_are_ended_too(tmp_path):
    out, _ = record(tmp_path, "--duration", "2s", "--", "sh", "-c", "sleep 600 & echo $!; wait")
    assert is_gone(int(out))


def test_a_job_that_does_not_end_is_killed_after_the_grace_time(tmp_path):
    job = ["sh", "-c", "trap '' TERM; echo $$; exec sleep 600"]
    recorder = start(tmp_path, "--duration", "2s", "--grace", "0.3s", "--", *job)
    pid = int(recorder.stdout.readline())
    assert "killed 0.3 s after" in finish(recorder, -signal.SIGKILL)[1]
    assert is_gone(pid)


def test_a_job_that_ignores_a_signal_from_outside_is_left_alone(tmp_path):
    recorder = start(tmp_path, "--grace", "0.1s", "--", PYTHON, "-c", DEAF)
    pid = int(recorder.stdout.readline())
    recorder.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        recorder.wait(2)
    assert not is_gone(pid)
    finish(recorder)


def test_mpirun_is_told_only_once_its_ranks_have_written_their_profiles(monkeypatch):
    launcher, solver, clock = Mock(pid=1), Mock(pid=2), Mock()
    launcher.name.return_value = "mpirun"
    tree = SimpleNamespace(job=[launcher, solver], collectors={Mock(): 2})
    monkeypatch.setattr(duration.processes, "Tree", lambda _: SimpleNamespace(update=lambda: tree))
    monkeypatch.setattr(duration, "time", clock)
    clock.monotonic.return_value = 0
    limit = duration.Duration(1, 1, 30)
    for clock.monotonic.return_value in (1, 20):
        limit.advance()
    launcher.send_signal.assert_not_called()
    tree.job.remove(solver)
    clock.monotonic.return_value = 26
    limit.advance()
    for process in (launcher, solver):
        process.send_signal.assert_called_once_with(signal.SIGTERM)


def test_a_job_whose_first_thread_ends_first_keeps_its_own_exit_code(tmp_path):
    job = (
        "import ctypes, os, signal, threading, time; signal.signal(15, signal.SIG_IGN)\n"
        "threading.Timer(3, os._exit, [5]).start(); ctypes.CDLL(None).pthread_exit(0)"
    )
    record(tmp_path, "--duration", "2s", "--", PYTHON, "-c", job, code=5)


def test_a_script_that_ends_its_own_group_after_a_crash_was_not_stopped(tmp_path):
    script = "trap '' TERM; kill 0; sleep 0.3; exit 1"
    record(tmp_path, "-o", "run", "--", "sh", "-c", script, code=1)
    assert '"stopped": false' in (tmp_path / "run/state/0.ended").read_text()
