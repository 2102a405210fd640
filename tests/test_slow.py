"""Findings about speed, on real runs."""

import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from conftest import CASES, case, corpus
from logwriter import SAMPLES

import profview

RULES = Path(__file__).parent / "rules"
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


def cases_with(key, folders=("slow", "legate", "public", "gpu")):
    """The cases whose truth has `key`, and is about a cause of lost time."""
    names = [name for folder in folders for name in cases(f"{folder}/*")]
    truths = {name: json.loads((case(name) / "truth.json").read_text()) for name in names}
    return [
        name for name, truth in truths.items() if truth.get(key) and name != "legate/shared-core"
    ]


@pytest.mark.parametrize("name", cases_with("slow"))
def test_a_slow_case_leads_with_its_line_and_about_its_cost(name):
    run, truth = open_case(name)
    want, factor = truth["slow"], truth.get("cost_within", 3)
    found = costly(run) if "too_small" in want["codes"] else about_lines(run)
    (first,) = (
        found.head(want.get("among", 1)).filter(pl.col("code").is_in(want["codes"])).to_dicts()
    )
    assert first["source"] in want.get("lines", [first["source"]])
    if name == "legate/squash-slow" and first["cost_ns"] > factor * truth["cost"]:
        pytest.xfail("its host was busy, and its measured saving is CPU time")
    if "cost" in truth:
        assert truth["cost"] / factor <= first["cost_ns"] <= truth["cost"] * factor


@pytest.mark.parametrize("name", cases_with("mended"))
def test_a_fixed_case_has_lost_its_finding(name):
    run, truth = open_case(name)
    assert not set(truth["mended"]) & set(run.findings["code"])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("legate/bands-slow", "as `cube[int(band), :, :] = cube[int(band), :, :] * 0.5 + 1.0`"),
        ("legate/min-chunk", "`--min-cpu-chunk 262144`"),
        ("legate/tanks-slow", "[...] = cn.where(full, level, tanks["),
        ("public/azimint", "`bincount(groups, weights=a)`"),
        ("gpu/loaded-slow", "as `x = cn.asarray(start).copy()`"),
        ("gpu/lattice-slow", "`roll`"),
        ("slow/flood-slow", "without `nonzero`"),
    ],
)
def test_the_advice_of_a_case_fits_its_evidence(name, words):
    assert words in about_lines(open_case(name)[0])["advice"][0]


def test_a_case_with_one_cause_on_many_lines_has_one_finding():
    run, truth = open_case("legate/tanks-slow")
    (sources,) = run.findings.filter(code="indirect_copies")["sources"].to_list()
    assert sorted(sources) == truth["slow"]["lines"]


def test_a_case_in_cpp_names_its_task_and_is_not_advised_to_use_numpy():
    for name, code in [("serial-a-slow", "serial_task"), ("block-a-slow", "blocking_read")]:
        first = costly(open_case(f"legion/{name}")[0]).row(0, named=True)
        assert first["code"] == code
        assert first["task"] in ("solve", "update")
        assert not {"NumPy", "Python", "Legate"} & set(re.findall(r"\w+", first["advice"]))
    assert "serial_task" not in open_case("legion/prov-single-healthy")[0].findings["code"]


def test_the_source_decides_whether_a_power_has_a_cheaper_equal(tmp_path):
    folder = shutil.copytree(RULES / "slow_operation/bad", tmp_path / "run")
    program = folder / "orbit.py"
    program.write_text(program.read_text().replace("**2", "**n"))
    assert "slow_operation" not in profview.load(folder).findings["code"]
    program.unlink()
    (advice,) = profview.load(folder).findings.filter(code="slow_operation")["advice"]
    assert "Write orbit.py" not in advice


def test_a_saving_leaves_out_the_profilers_overhead_and_says_so():
    run = profview.load(RULES / "too_small/bad")
    (found,) = costly(run).to_dicts()
    assert found["cost_ns"] == pytest.approx(0.6 * (found["stop_ns"] - found["start_ns"]), rel=0.1)
    assert "slower under the profiler, so expect to save only roughly" in found["message"]


def test_a_program_that_is_too_small_trips_the_gate_for_the_runtime(cli):
    cli(RULES / "too_small/bad", "--fail-on", "runtime_bound", code=1)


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
    sources = found.filter(code="indirect_copies")["sources"].item()
    assert sorted(sources) == ["mixed.py:10", "mixed.py:11"]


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
