"""Builds `legion_program/plasma.cc` against the Legion in Legate's wheel, and runs it."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from conftest import CASES, case
from recording import LEGATE, needs_legate, record

import profview

PROGRAM = Path(__file__).parent / "legion_program" / "plasma.cc"
MACHINE = ["-ll:cpu", "4", "-ll:util", "1", "-ll:csize", "64", "-ll:force_kthreads", "-steps", "8"]
WHERE = """import importlib.util, os
print(importlib.util.find_spec("legate").submodule_search_locations[0])
print(os.environ.get("LD_LIBRARY_PATH", ""))
"""


@pytest.fixture(scope="module")
def plasma(tmp_path_factory):
    """The built program, and the variables that it needs."""
    found = subprocess.check_output([LEGATE, "-c", WHERE], text=True)
    wheel, library_path = found.splitlines()
    program = tmp_path_factory.mktemp("legion") / "plasma"
    command = ["g++", "-std=c++17", "-g1", "-pthread", PROGRAM, "-o", program]
    command += [f"-I{wheel}/include/legate/deps", f"-I{wheel}/include/rapids", f"-L{wheel}/lib64"]
    command += ["-llegion-legate", "-lrealm-legate", f"-Wl,-rpath,{wheel}/lib64"]
    subprocess.run([*command, "-Wl,--allow-shlib-undefined"], check=True)
    return program, {"LD_LIBRARY_PATH": library_path}


@needs_legate
@pytest.mark.slow
def test_a_real_wait_is_named_by_its_line(plasma, tmp_path):
    program, variables = plasma
    flags = ["-fault", "test", "-lg:prof", "1", "-lg:prof_logfile", "prof_%.gz"]
    subprocess.run(
        [program, *MACHINE, *flags], cwd=tmp_path, env=os.environ | variables, check=True
    )
    run = profview.load(tmp_path / "prof_0.gz")
    lines = enumerate(PROGRAM.read_text("utf-8").splitlines(), 1)
    line = next(number for number, text in lines if text.endswith("// the wait"))
    found = run.findings.filter(code="blocking_read")
    assert found.select("source", "task").rows() == [(f"plasma.cc:{line}", "push")]
    assert len(run.steps) == 8


@needs_legate
@pytest.mark.slow
def test_a_recorded_program_gets_its_finding_in_its_own_words(plasma, tmp_path):
    program, variables = plasma
    job = ["-o", "run", "--", program, *MACHINE, "-fault", "gather"]
    _, printed = record(tmp_path, *job, env=variables)
    run = profview.load(tmp_path / "run")
    assert run.ending == "finished"
    assert run.findings.filter(code="serial_task")["task"].to_list() == ["solve"]
    assert "IndexTaskLauncher" in run.findings.filter(code="serial_task")["advice"].item()
    assert not any(word in printed for word in ("Legate", "NumPy"))


def cases_with(key):
    truths = CASES.glob("legion/*/truth.json") if CASES else ()
    return sorted(path.parent.name for path in truths if key in json.loads(path.read_bytes()))


def open_case(name):
    folder = case(f"legion/{name}")
    truth = json.loads((folder / "truth.json").read_bytes())
    return profview.load([folder / file for file in truth["args"]]).findings, truth


@pytest.mark.parametrize("name", cases_with("slow"))
def test_a_slow_case_leads_with_its_task_and_about_its_cost(name):
    findings, truth = open_case(name)
    first = findings.row(0, named=True)
    assert first["code"] in truth["slow"]["codes"]
    assert {first["task"], first["source"]} & set(truth["slow"].get("lines", [first["task"]]))
    if "cost" in truth:
        assert 1 / 1.5 <= first["cost_ns"] / truth["cost"] <= 1.5


@pytest.mark.parametrize("name", cases_with("healthy"))
def test_a_healthy_case_has_no_finding(name):
    assert open_case(name)[0]["code"].to_list() == []
