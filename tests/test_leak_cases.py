"""The leak rules on the real runs in `tests/cases/leaks`, whose README says what they are for."""

import json
from pathlib import Path

import pytest

import profview

CASES = Path(__file__).parent / "cases" / "leaks"


def load(name: str, **options: str) -> profview.Run:
    return profview.load(sorted((CASES / name).glob("*.gz")), **options)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in CASES.glob("*/truth.json")))
def test_a_run_gets_its_true_verdict(request: pytest.FixtureRequest, name: str) -> None:
    truth = json.loads((CASES / name / "truth.json").read_text("utf-8"))
    run = load(name, **truth.get("options", {}))
    assert not run.growth.is_empty()
    if "known_wrong" in truth:
        request.applymarker(pytest.mark.xfail(reason=truth["known_wrong"], strict=True))
    assert run.findings.filter(code="leak")["source"].to_list() == truth["leaks"]
    if truth.get("growth"):
        assert "growth" in run.findings["code"]


def test_arrays_that_are_cleared_at_once_are_not_called_a_cache() -> None:
    findings = load("cleared").findings
    assert "dropped later" in findings.filter(code="growth")["message"].item()
    assert "cache" not in findings["code"]


def test_a_history_that_is_read_now_and_then_is_growth() -> None:
    assert "reads it later" in load("running_mean").findings.filter(code="growth")["message"].item()


def test_arrays_that_slices_keep_alive_get_the_advice_to_copy_the_slice() -> None:
    assert ".copy()" in load("row_views").findings.filter(code="leak")["advice"].item()


def test_a_list_that_ends_with_its_function_is_not_also_called_a_cache() -> None:
    assert "cache" not in load("in_main").findings["code"]


def test_a_part_of_a_run_never_has_high_confidence() -> None:
    """The queue of 20 looks like a leak if the run is cut before it fills."""
    arrays = load("queue").growth.filter(source="queue.py:9", evidence="arrays").row(0, named=True)
    part = load("queue", stop=f"{(arrays['start_ns'] + 2 * arrays['stop_ns']) // 3}ns")
    assert part.findings.filter(code="leak")["confidence"].item() == "medium"


def test_legates_log_alone_tells_that_a_process_has_a_pool() -> None:
    samples, log = (CASES / "one_task" / name for name in ("memory.csv.gz", "legate_0.log.gz"))
    assert "leak" in profview.load(samples).findings["code"]
    assert "leak" not in profview.load([samples, log]).findings["code"]
