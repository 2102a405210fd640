"""What is found in the recording of a job that was killed."""

import gzip
from pathlib import Path

import pytest
from conftest import case

import profview

KILLED = Path(__file__).parent / "cases" / "killed"


def found(run, code):
    return run.findings.filter(code=code).select("source", "confidence").rows()


def test_a_streamed_profile_names_the_leak_and_not_the_queue_and_finds_the_wait():
    run = profview.load(KILLED / "streamed")
    assert not run.complete
    assert found(run, "leak") == [("killed.py:11", "medium")]
    assert [source for source, _ in found(run, "blocking_read")] == ["killed.py:13"]
    assert set(run.diagnostics["code"]) == {"unfinished_run", "live_instances", "truncated_file"}


def test_a_job_that_still_runs_is_judged_as_far_as_its_profile_goes(tmp_path):
    profile = gzip.decompress((KILLED / "streamed/legate_0.prof.gz").read_bytes())
    (tmp_path / "legate_0.prof").write_bytes(profile[: len(profile) * 9 // 10])
    run = profview.load([tmp_path / "legate_0.prof", KILLED / "streamed/legate_0.log.gz"])
    assert found(run, "leak") == [("killed.py:11", "medium")]


def test_without_launches_the_samples_name_the_line_with_low_confidence():
    run = profview.load(KILLED / "buffered")
    assert run.tasks.is_empty()
    assert found(run, "leak") == [("killed.py:11", "low")]
    assert "record" not in " ".join(run.findings["advice"])


def test_legates_log_alone_guesses_no_line():
    (leak,) = profview.load(KILLED / "buffered/legate_0.log.gz").findings.iter_rows(named=True)
    assert (leak["code"], leak["source"]) == ("leak", None)
    assert "profview record" in leak["advice"]


@pytest.mark.parametrize(
    ("name", "code", "lines"),
    [
        ("endings/killed-no-line", "leak", ["d07_leak_killed.py:7"]),
        ("gpu/well-shapes", "growth", []),
    ],
)
def test_older_recordings(name, code, lines):
    assert [source for source, _ in found(profview.load(case(name) / "run"), code)] == lines
