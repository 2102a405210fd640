"""`profview record` with gates: its exit code is the job's, and else the gates'."""

import pytest
from recording import PYTHON, finish, start

WORK = "import sys, time; time.sleep(0.6); sys.exit(int(sys.argv[1]))"


@pytest.mark.parametrize(
    ("flags", "own", "status"),
    [
        (["--max-memory", "1KiB"], 0, 1),
        (["--max-memory", "1KiB"], 7, 7),
        (["--max-memory", "100GiB", "--fail-on", "leak,incomplete"], 0, 0),
    ],
)
def test_a_gate_fails_only_a_job_that_succeeded(tmp_path, flags, own, status):
    job = start(tmp_path, "--no-report", "-o", "run", *flags, "--", PYTHON, "-c", WORK, str(own))
    _, errors = finish(job, status)
    assert errors.startswith("profview: --max-memory: ") if status else not errors
    assert not (tmp_path / "run/profview.html").exists()


def test_a_gate_with_nothing_to_judge_does_not_pass(tmp_path):
    job = start(tmp_path, "-o", "run", "--fail-on", "leak", "--", "sh", "-c", "rm -r run/*")
    assert "Traceback" not in finish(job, 2)[1]


def test_a_wrong_gate_starts_no_job(tmp_path):
    _, errors = finish(start(tmp_path, "--fail-on", "leek", "--", "touch", "ran"), 2)
    assert "cannot fail on 'leek'" in errors
    assert list(tmp_path.iterdir()) == []


def test_a_gate_fails_no_rank_while_others_may_run_unrecorded(tmp_path):
    rank = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "job"}
    words = ["--no-report", "--max-memory", "1KiB", "--", PYTHON, "-c", WORK, "0"]
    assert "only 1 of the 2 ranks had a recorder" in finish(start(tmp_path, *words, env=rank))[1]
