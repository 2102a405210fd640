"""What a recording's samples add to its profile. The samples are written here, with known truth."""

import json
import shutil

import pytest
from logwriter import SAMPLES

import profview

MIB = 2**20


def recording(folder, sample):
    """A recording that holds a sample's profile. Also gives the profile's start and length."""
    shutil.copytree(SAMPLES / sample, folder, ignore=shutil.ignore_patterns("*.json"))
    shutil.copy(SAMPLES / "recording-cupy-oom" / "profview.json", folder)
    (folder / "state").mkdir()
    (folder / "state" / "0.started").write_text(json.dumps({"host": "a", "pid": 1}))
    (folder / "state" / "0.ended").write_text(json.dumps({"exit_code": 0}))
    run = profview.load(SAMPLES / sample)
    return run.nodes["zero_time_ns"].item(), run.table("run")["duration_ns"].item()


@pytest.mark.parametrize(("climb", "leaks"), [(12 * MIB, False), (900 * MIB, True)])
def test_a_process_leaks_only_beyond_what_legion_itself_takes(tmp_path, climb, leaks):
    zero, length = recording(tmp_path / "run", "legate2606-smooth-slow-1n")
    rows = [
        f"{zero + length * step // 60},a,0,7,python,,resident,{300 * MIB + climb * step // 60},\n"
        for step in range(60)
    ]
    header = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes\n"
    (tmp_path / "run" / "memory.csv").write_text(header + "".join(rows))
    assert ("leak" in profview.load(tmp_path / "run").findings["code"]) == leaks
    # With no profile beside them, the same samples are a leak in both cases.
    (tmp_path / "run" / "legate_0.prof.gz").unlink()
    assert "leak" in profview.load(tmp_path / "run").findings["code"]


def test_host_work_is_on_the_line_that_the_samples_found(tmp_path):
    zero, length = recording(tmp_path / "run", "legate2606-smooth-slow-1n")

    def blamed():
        return profview.load(tmp_path / "run").findings.filter(code="host_work")["source"].item()

    assert blamed() == "smooth.py:11"
    (tmp_path / "run" / "lines_0_a_7.csv").write_text(
        f"first_ns,last_ns,samples,rank,line\n{zero},{zero + length},400,0,helper.py:3\n"
    )
    assert blamed() == "helper.py:3"


def sampled(folder, **series):
    """A recording of samples alone, ten a second. Each series is a function from 0 to 1 to MiB."""
    recording(folder, "legate2606-smooth-slow-1n")
    (folder / "legate_0.prof.gz").unlink()
    cells = {
        "resident": "0,7,python,,resident,{},",
        "gpu": ",,H200,0,gpu,{},100000000000",
        "gpu_process": "0,7,python,0,gpu_process,{},",
    }
    rows = [
        f"{18 * 10**17 + step * 10**8},a,{cells[kind].format(round(size(step / 80) * MIB))}\n"
        for step in range(80)
        for kind, size in series.items()
    ]
    header = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes\n"
    (folder / "memory.csv").write_text(header + "".join(rows))
    return profview.load(folder).findings.filter(code="leak")["memory"].to_list()


def test_a_process_that_dies_in_its_imports_has_no_leak(tmp_path):
    assert sampled(tmp_path / "imports", resident=lambda at: 10 + 10 * at + 140 * at**4) == []
    assert sampled(tmp_path / "loop", resident=lambda at: 10 + 150 * at) == ["a:pid:7"]


def test_another_jobs_leak_on_the_same_gpu_is_not_ours(tmp_path):
    def climb(at):
        return 900 + 9000 * at

    assert sampled(tmp_path / "theirs", gpu=climb, gpu_process=lambda _: 600) == []
    assert "a:gpu:0:pid:7" in sampled(tmp_path / "ours", gpu=climb, gpu_process=climb)
    assert sampled(tmp_path / "unknown", gpu=climb) == ["a:gpu:0"]
