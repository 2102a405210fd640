"""Findings about speed, on real runs."""

import json

import polars as pl
import pytest
from conftest import CASES, case, corpus
from logwriter import SAMPLES

import profview

SECOND = 10**9
CIRCUIT = "legion2603-circuit-gpu-4n"


def costly(run):
    return run.findings.filter(pl.col("cost_ns").is_not_null())


def about_lines(run):
    return costly(run).filter(pl.col("source").is_not_null())


def cases(folders):
    return (
        sorted(f"{path.parent.name}/{path.name}" for path in CASES.glob(folders)) if CASES else []
    )


def open_case(name):
    truth = json.loads((case(name) / "truth.json").read_text())
    return profview.load([case(name) / file for file in truth["args"]]), truth


@pytest.mark.parametrize("name", cases("slow/*-slow"))
def test_a_slow_case_leads_with_its_line_and_about_its_cost(name):
    run, truth = open_case(name)
    first = about_lines(run).row(0, named=True)
    assert first["code"] in truth["slow"]["codes"]
    assert first["source"] in truth["slow"]["lines"]
    assert truth["cost"] / 3 <= first["cost_ns"] <= truth["cost"] * 3


@pytest.mark.parametrize("name", cases("slow/*-mended"))
def test_a_fixed_case_has_lost_its_finding(name):
    run, truth = open_case(name)
    assert not set(truth["mended"]) & set(run.findings["code"])


@pytest.mark.parametrize("name", ["adaptive-keep", "mlp-tape", "deque", "snapshots-2ranks"])
def test_a_case_from_a_busy_host_has_no_host_work(name):
    assert "host_work" not in open_case(f"leaks/{name}")[0].findings["code"]


def test_python_in_the_loop_is_host_work_and_the_first_read_is_not():
    slow, fixed = (
        about_lines(profview.load(SAMPLES / f"legate2606-smooth-{name}-1n"))
        for name in ("slow", "mended")
    )
    assert slow["code", "source"].rows() == [("host_work", "smooth.py:11")]
    assert slow["cost_ns"].item() == pytest.approx(2.1 * SECOND, rel=0.2)
    assert fixed.is_empty()


def test_a_gather_and_a_scatter_are_one_finding_where_the_log_says_little_of_the_index():
    found = about_lines(profview.load(SAMPLES / "legate2503-mixed-1n"))
    assert found.filter(code="indirect_copies")["sources"].to_list() == [
        ["mixed.py:10", "mixed.py:11"]
    ]


@pytest.mark.parametrize("release", ["2601", "2606"])
def test_a_line_names_its_functions(release):
    lines = profview.load(SAMPLES / f"legate{release}-mixed-1n").lines
    assert "nonzero" in lines.filter(source="mixed.py:12")["functions"].item()


def test_waits_for_an_array_that_numpy_shares_are_not_told_as_reads():
    first = about_lines(profview.load(SAMPLES / "legate2507-heat-2n")).row(0, named=True)
    assert (first["code"], first["source"]) == ("data_movement", "heat.py:9")
    assert "copy" in first["advice"]


@pytest.mark.parametrize("name", [CIRCUIT, f"{CIRCUIT}-large"])
def test_the_circuit_is_bound_by_the_runtime_and_its_gpus_are_not_blamed(name):
    found = costly(profview.load(SAMPLES / name if name == CIRCUIT else corpus(name)))
    assert found["code"][0] == "runtime_bound"
    assert "begin_trace" in found["advice"][0]
    assert "idle_gpu" not in found["code"]


def test_a_users_run_on_gpus_leads_with_what_slows_its_loop_and_no_line_is_blamed():
    run = profview.load(corpus("public-cunumeric-gpu-2n"))
    assert costly(run)["code", "source"].rows() == [("runtime_bound", None)]
    assert run.lines["cost_ns"].max() < SECOND / 2


# The logs of that run hold no record.
READABLE = sorted({*SAMPLES.glob("leg*n")} - {SAMPLES / "legion2309-crashed-4n"})


@pytest.mark.parametrize("folder", READABLE, ids=lambda folder: folder.name)
def test_lines_cost_no_more_than_the_working_time_and_findings_come_by_cost(folder):
    run = profview.load(folder)
    parts = dict(run.wall_time["part", "duration_ns"].rows())
    assert parts or not run.complete
    assert [part for part, time in parts.items() if time < 0] == []
    working = sum(parts.get(part, 0) for part in ("tasks", "copies", "runtime", "own_code"))
    # Each part is averaged over the nodes, and rounded down.
    assert run.lines["cost_ns"].sum() <= working + len(parts)
    assert costly(run)["cost_ns"].is_sorted(descending=True)


def test_a_few_short_pauses_after_a_read_are_no_host_work():
    assert "host_work" not in profview.load(SAMPLES / "legate2606-leak-1n").findings["code"]
