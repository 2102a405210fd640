"""What a recording's samples add to its profile. The samples are written here, with known truth."""

import json
import shutil
import tarfile
from pathlib import Path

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


@pytest.mark.parametrize(("climb", "leaks"), [(20 * MIB, False), (900 * MIB, True)])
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


def test_samples_that_a_spreadsheet_has_saved_are_not_left_out_silently(tmp_path):
    zero, _ = recording(tmp_path / "run", "legate2606-smooth-slow-1n")
    header = "time_ns;host;rank;pid;name;gpu;kind;bytes;capacity_bytes\n"
    (tmp_path / "run/memory.csv").write_text(f"{header}{zero};a;0;7;python;;resident;5;\n")
    (tmp_path / "run/results.csv").write_text("a,b\n")
    warning = profview.load(tmp_path / "run").diagnostics.filter(code="foreign_file")
    assert (warning["count"].item(), Path(warning["file"].item()).name) == (1, "memory.csv")
    rounded = f"{header}1.8E+18;a;0;7;python;;resident;5;\n".replace(";", ",")
    (tmp_path / "run/memory.csv").write_text(rounded)
    warning = profview.load(tmp_path / "run").diagnostics.filter(code="unreadable_file")
    assert "memory.csv has no usable row: line 2" in warning["message"].item()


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


def process_leaks(folder, start, seconds, resident, code=lambda _: 50):
    """The MiB that a process leaks, if any. Its sizes are functions from seconds of age to MiB."""
    ages = [step / 20 for step in range(round(seconds * 20))]
    rows = [
        f"{start + round(age * 1e9)},a,0,7,python,,resident,{round(resident(age) * MIB)},,"
        f"{round(code(age) * MIB)}\n"
        for age in ages
    ]
    header = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes,code_bytes\n"
    (folder / "memory.csv").write_text(header + "".join(rows))
    leaks = profview.load(folder).findings.filter(code="leak", memory="a:pid:7")
    return leaks["bytes"].item() / MIB if len(leaks) else None


def ramp(age, start, stop):
    """From 0 before `start` to 1 after `stop`."""
    return min(max((age - start) / (stop - start), 0), 1)


def unprofiled(folder):
    zero, _ = recording(folder, "legate2606-smooth-slow-1n")
    (folder / "legate_0.prof.gz").unlink()
    return zero


@pytest.mark.parametrize("imports", [1, 3, 20])
def test_a_climb_through_start_up_and_first_calls_is_no_leak(tmp_path, imports):
    zero, length = recording(tmp_path / "run", "legate2606-mended-1n")
    parts = dict(profview.load(tmp_path / "run").wall_time["part", "duration_ns"].iter_rows())
    warm = imports + (parts["start_up"] + parts["warm_up"]) / 1e9
    life = (zero - imports * 10**9, imports + length / 1e9)

    def healthy(age):
        return 10 + 750 * ramp(age, 0, warm) + 10 * ramp(age, warm, life[1])

    assert process_leaks(tmp_path / "run", *life, healthy) is None
    (tmp_path / "run" / "legate_0.prof").unlink()
    assert process_leaks(tmp_path / "run", *life, healthy)


def test_a_leak_after_start_up_is_found_without_the_imports_bytes(tmp_path):
    zero, length = recording(tmp_path / "run", "legate2606-smooth-slow-1n")

    def leaking(age):
        return 10 + 5000 * ramp(age, 0, 2) + 300 * max(age - 3.5, 0)

    leaked = process_leaks(tmp_path / "run", zero - 2 * 10**9, 2 + length / 1e9, leaking)
    assert 300 < leaked < 600


def test_a_step_of_the_job_that_ends_before_legion_starts_can_leak(tmp_path):
    zero, _ = recording(tmp_path / "run", "legate2606-smooth-slow-1n")
    assert process_leaks(tmp_path / "run", zero - 20 * 10**9, 10, lambda age: 10 + 90 * age)


def test_pages_of_arrays_that_were_mapped_earlier_are_no_leak(tmp_path):
    zero, length = recording(tmp_path / "run", "legate2606-smooth-slow-1n")

    def climb(size):
        return lambda age: 300 + size * ramp(age, 2, length / 1e9)

    # Its arrays take 46 MiB, all of which is mapped before the climb.
    assert process_leaks(tmp_path / "run", zero, length / 1e9, climb(40)) is None
    assert process_leaks(tmp_path / "run", zero, length / 1e9, climb(400))


def test_imports_are_told_from_a_loop_by_their_code(tmp_path):
    life = (tmp_path / "run", unprofiled(tmp_path / "run"), 8)
    assert process_leaks(*life, lambda age: 10 + 90 * age, code=lambda age: 5 + 40 * age) is None
    assert process_leaks(*life, lambda age: 10 + 90 * age)


def test_a_late_import_neither_hides_a_leak_nor_counts_in_it(tmp_path):
    def late(age):
        return ramp(age, 20, 20.5)

    life = (tmp_path / "run", unprofiled(tmp_path / "run"), 30)
    leaked = process_leaks(
        *life, lambda age: 10 * age + 900 * late(age), lambda age: 80 * late(age)
    )
    assert 200 < leaked <= 300


def test_code_that_a_compiler_adds_hides_no_leak(tmp_path):
    life = (tmp_path / "run", unprofiled(tmp_path / "run"), 30)
    assert process_leaks(*life, lambda age: 200 + 10 * age, code=lambda age: 80 + age / 4)


def test_imports_inside_a_short_leaking_loop_do_not_excuse_it(tmp_path):
    def code(age):
        return 40 + 50 * ramp(age, 3, 3.5) + 15 * ramp(age, 7, 7.5)

    life = (tmp_path / "run", unprofiled(tmp_path / "run"), 10)
    assert 400 < process_leaks(*life, lambda age: 10 + 80 * age, code) <= 520


@pytest.mark.parametrize(
    ("seconds", "size", "leaks"), [(9, 10, False), (0.4, 70, False), (9, 70, True), (90, 10, True)]
)
def test_a_small_climb_in_a_short_life_may_be_warm_up(tmp_path, seconds, size, leaks):
    life = (tmp_path / "run", unprofiled(tmp_path / "run"), seconds)
    assert bool(process_leaks(*life, lambda age: 150 + size * age / seconds)) == leaks


def test_a_stored_recording_of_format_2_opens_whole(cli, tmp_path):
    """Its job ran a program that leaks, and then one that raises an exception."""
    with tarfile.open(Path(__file__).parent / "stored/recording-2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    run, second = (profview.load(tmp_path / "recording" / start) for start in ("", "start-2"))
    assert run.complete
    assert run.diagnostics["code"].to_list() == ["several_starts"]
    assert run.findings.filter(code="leak")["source"].to_list() == ["decay.py:6"]
    assert "resident" in run.memories["kind"]
    assert "crash.py:3" in second.lines["source"]
    assert "state = state * 0.99" in cli("lines", "recording").stdout


def test_a_stored_recording_of_format_3_opens_whole(tmp_path):
    """Its Legate program keeps a copy in each of 24 steps, and was recorded with `--heap`."""
    with tarfile.open(Path(__file__).parent / "stored/recording-3.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    run = profview.load(tmp_path / "recording")
    assert (run.complete, run.ending, len(run.steps)) == (True, "finished", 24)
    assert "warning" not in run.diagnostics["severity"]
    leak = run.findings.filter(code="leak")
    assert leak["source", "variable"].rows() == [("main.py:16", "frames")]
    slow = run.findings.filter(code="slow_operation")
    assert slow["stack"].to_list() == [["main.py:15", "main.py:9 in relax"]]
    assert not any(table.is_empty() for table in (run.cores, run.heap, run.variables))


def test_a_jobs_total_is_not_repeated_as_its_one_process(cli, tmp_path):
    shutil.unpack_archive(
        Path(__file__).parent / "stored/recording-3.tar.gz", tmp_path, filter="data"
    )
    screen = " ".join(cli("recording").stdout.split())
    assert "848 MiB in the whole job" in screen
    assert "in one process" not in screen
