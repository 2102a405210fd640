"""Advice must fit the evidence, so that following it helps and breaks nothing."""

from pathlib import Path

import pytest

import profview

TESTS = Path(__file__).parent


def findings(folder: str) -> list[dict]:
    return profview.load(TESTS / folder).findings.to_dicts()


def test_a_scalar_that_is_used_two_steps_later_is_not_unused() -> None:
    assert findings("cases/advice/late") == []


def test_a_scalar_is_never_called_unused_for_certain() -> None:
    (found,) = findings("rules/unused_result/bad")
    assert found["advice"].startswith("Check that no later line or step uses them")


@pytest.mark.parametrize(("folder", "codes"), [("once", []), ("again", ["slow_operation"])])
def test_mixed_dtypes_count_only_if_the_same_data_is_converted_again(folder, codes) -> None:
    found = findings(f"cases/advice/{folder}")
    assert [finding["code"] for finding in found] == codes
    assert all("`int32`" in finding["message"] for finding in found)


def test_a_test_of_each_element_is_not_to_be_skipped_and_tiny_arrays_belong_in_numpy() -> None:
    first, *others = findings("cases/advice/elements")
    assert (first["code"], first["source"]) == ("blocking_read", "labels.py:8")
    assert "(`==`)" in first["message"]
    assert first["advice"].startswith("Test all elements at once")
    assert "No array here has more than 16 elements, so NumPy" in first["advice"]
    assert not any("No array here" in finding["advice"] for finding in others)


def test_a_test_of_convergence_on_large_arrays_can_be_skipped() -> None:
    advice = findings("rules/blocking_read/bad")[0]["advice"]
    assert "only every so many steps" in advice
    assert "NumPy" not in advice


def test_a_read_is_blamed_where_the_result_is_read_and_not_in_the_helper() -> None:
    found = {it["code"]: it["source"] for it in findings("cases/advice/helper")}
    assert found == {"slow_operation": "drift.py:5", "blocking_read": "drift.py:11"}


def test_a_value_that_is_constant_only_at_first_is_not_to_be_computed_once() -> None:
    """Line 7 has the same input in the first 9 of 14 steps, and line 8 in all."""
    found = {it["code"]: it["sources"] for it in findings("cases/advice/delay")}
    assert found["repeated_work"] == ["delay.py:8"]


def test_own_code_is_not_blamed_on_a_helper_that_its_line_also_calls() -> None:
    (found,) = (it for it in findings("cases/advice/delay") if it["code"] == "host_work")
    assert found["message"].startswith("delay.py:15 runs Python")


def test_the_steps_have_no_more_of_your_python_than_the_run() -> None:
    parts = profview.load(TESTS / "cases/advice/elements").wall_time
    assert (parts["steps_ns"] <= parts["duration_ns"]).all()


def test_a_loop_over_elements_is_not_advised_to_read_each_index() -> None:
    found = findings("cases/advice/one-hot")
    assert (found[0]["code"], found[0]["sources"]) == ("tiny_tasks", ["targets.py:5"])
    assert not any("int(" in finding["advice"] for finding in found)
