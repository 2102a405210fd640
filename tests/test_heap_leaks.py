"""The verdicts on samples of the heap. The samples are written here, with known truth."""

import json
import shutil
import subprocess
import sys

import pytest
from logwriter import SAMPLES

import profview

MIB, LOOKS, START = 2**20, 100, 1_700_000_000 * 10**9
MEMORY_HEADER = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes\n"


def place(*lines, **fields):
    """`lines` are `file:number:function`, the outermost first."""
    parts = (line.split(":", 2) for line in lines)
    stack = [(f"/app/{file}", int(number), function) for file, number, function in parts]
    return {"stack": stack, "is_in_runtime": False} | fields


def steady(look):
    return look * MIB


def mebibytes(look, size):
    return size // MIB


def one(look, size):
    return 1


def recording(folder, curves, *, resident=None, ranks=1, error=0, blocks=mebibytes, reused=None):
    """`curves` has each place with its bytes at a look. The resident size is their sum."""
    folder.mkdir()
    shutil.copy(SAMPLES / "recording-cupy-oom" / "profview.json", folder)
    resident = resident or (lambda look: sum(curve(look) for _, curve in curves))
    memory, heap = MEMORY_HEADER, [{"profview_heap": 1, "host": "a"}]
    for look in range(LOOKS):
        for rank in range(ranks):
            time = START + look * 10**8
            memory += f"{time},a,{rank},{7 + rank},app,,resident,{20 * MIB + resident(look)},\n"
            sizes = enumerate(curve(look) for _, curve in curves)
            held = [(at, size, blocks(look, size), error) for at, size in sizes]
            heap.append({"time_ns": time, "pid": 7 + rank, "held": held})
            if reused and look % 11 == 0:
                heap[-1]["reused"] = reused(look)
    heap += [{"place": at} | fields for at, (fields, _) in enumerate(curves)]
    (folder / "memory.csv").write_text(memory)
    (folder / "heap.jsonl").write_text("".join(json.dumps(row) + "\n" for row in heap))
    return folder


def leaks(folder):
    return [row for row in profview.load(folder).findings.to_dicts() if row["code"] == "leak"]


def test_a_line_that_leaks_on_every_rank_is_the_only_finding(tmp_path):
    curves = [
        (place("a.c:20:main", "a.c:5:step"), steady),
        (place("a.c:18:main"), lambda look: 300 * MIB),
        (place("a.c:19:main"), lambda look: min(look, 30) * MIB),
        (place("a.c:21:main"), lambda look: look % 7 * MIB),
    ]
    [leak] = leaks(recording(tmp_path / "run", curves, ranks=3))
    assert (leak["source"], leak["count"], leak["confidence"]) == ("a.c:5", 3, "medium")
    assert leak["stack"] == ["a.c:20 in main", "a.c:5 in step"]
    assert leak["bytes_per_second"] == pytest.approx(10 * MIB, rel=0.05)
    assert "`free` each block" in leak["advice"]


@pytest.mark.parametrize(("error", "is_leak"), [(MIB, True), (40 * MIB, False)])
def test_growth_within_the_error_of_the_estimate_is_no_leak(tmp_path, error, is_leak):
    curves = [(place("a.c:5:main"), steady)]
    run = recording(tmp_path / "run", curves, resident=lambda look: 0, error=error)
    assert bool(leaks(run)) == is_leak


def test_a_small_leak_is_found_beside_a_jump_of_its_librarys_pool(tmp_path):
    def held(look):
        return look * MIB // 75 + MIB * (1 + (look > 55))

    [leak] = leaks(recording(tmp_path / "run", [(place("a.c:5:main", call="MPI_Comm_dup"), held)]))
    assert (leak["source"], leak["bytes"]) == ("a.c:5", pytest.approx(1.3 * MIB, rel=0.1))


def test_a_vector_that_doubles_is_blamed_only_while_the_process_grows(tmp_path):
    curves = [(place("a.cc:9:main"), lambda look: MIB << look.bit_length())]
    [leak] = leaks(recording(tmp_path / "grows", curves, resident=steady, blocks=one))
    assert (leak["source"], "Clear the container" in leak["advice"]) == ("a.cc:9", True)
    assert leak["bytes_per_second"] == pytest.approx(10 * MIB, rel=0.1)
    full = recording(
        tmp_path / "full", curves, resident=lambda look: min(look, 66) * MIB, blocks=one
    )
    assert leaks(full) == []


def test_a_block_that_is_allocated_once_is_not_blamed_for_another_leak(tmp_path):
    curves = [(place("a.c:5:main"), lambda look: 200 * MIB * (look > 60))]
    [leak] = leaks(recording(tmp_path / "run", curves, resident=steady, blocks=one))
    assert (leak["source"], "`mmap`" in leak["advice"]) == (None, True)


@pytest.mark.parametrize(
    ("other", "source"), [(lambda look: 0, "a.c:21"), (lambda look: MIB, "a.c:5")]
)
def test_a_helpers_caller_is_blamed_if_another_frees_what_it_gets(tmp_path, other, source):
    curves = [(place("a.c:21:main", "a.c:5:make"), steady)]
    curves.append((place("a.c:20:main", "a.c:5:make"), other))
    assert [leak["source"] for leak in leaks(recording(tmp_path / "run", curves))] == [source]


@pytest.mark.parametrize(
    "places",
    [
        (place("a.c:3:main", call="MPI_Type_vector"), place("a.c:4:main", call="MPI_Type_commit")),
        (place("a.c:3:main"), place("a.c:3:main", "a.c:4:make")),
        (place("a.c:9:main", "a.c:3:Grid::Grid"), place("a.c:9:main", "a.c:4:Grid::Grid")),
    ],
)
def test_the_parts_of_one_object_are_one_leak(tmp_path, places):
    [leak] = leaks(recording(tmp_path / "run", [(each, steady) for each in places]))
    assert leak["sources"] == ["a.c:3", "a.c:4"]
    assert leak["bytes_per_second"] == pytest.approx(20 * MIB, rel=0.05)


@pytest.mark.parametrize(
    ("call", "advice", "confidence"),
    [
        ("MPI_Isend", "`MPI_Wait`", "medium"),
        ("MPI_Comm_split", "`MPI_Comm_free`", "medium"),
        ("MPI_Barrier", "messages that no rank receives", "low"),
    ],
)
def test_the_advice_fits_the_mpi_call(tmp_path, call, advice, confidence):
    [leak] = leaks(recording(tmp_path / "run", [(place("a.c:3:main", call=call), steady)]))
    assert (advice in leak["advice"], leak["confidence"]) == (True, confidence)


def test_a_runtime_is_blamed_only_if_the_process_leaks(tmp_path):
    curves = [(place("a.py:3:<module>", library="legate", is_in_runtime=True), steady)]
    assert leaks(recording(tmp_path / "level", curves, resident=lambda look: 0)) == []
    [leak] = leaks(recording(tmp_path / "grows", curves))
    assert (leak["source"], leak["confidence"]) == ("a.py:3", "low")


def test_code_without_lines_is_named_by_its_function(tmp_path):
    [leak] = leaks(recording(tmp_path / "run", [(place(function="step", file="app"), steady)]))
    assert (leak["source"], "`step` in app" in leak["message"]) == (None, True)
    assert "build app with `-g`" in leak["advice"]


def test_a_job_that_runs_out_of_memory_gets_the_line_and_advice_in_its_language(tmp_path):
    run = recording(tmp_path / "run", [(place("a.cc:5:main", call="operator new"), steady)])
    (run / "stderr.txt").write_text(
        "terminate called after throwing an instance of 'std::bad_alloc'\n"
        "  what():  std::bad_alloc\n"
    )
    first = profview.load(run).findings.row(0, named=True)
    assert (first["code"], first["source"]) == ("out_of_memory", "a.cc:5")
    assert "`delete` it" in first["advice"]


def test_a_leak_that_was_recorded_without_the_flag_advises_it(tmp_path):
    run = recording(tmp_path / "run", [], resident=steady)
    (run / "heap.jsonl").unlink()
    assert ["profview record --heap" in leak["advice"] for leak in leaks(run)] == [True]


def test_the_table_and_the_finding_survive_a_damaged_row_and_an_export(tmp_path):
    run = recording(tmp_path / "run", [(place("a.c:5:main", call="strdup"), steady)])
    with (run / "heap.jsonl").open("a") as file:
        file.write('{"time_ns": "x"}\n{"time_ns":17')
    assert "skipped_line" in profview.load(run).diagnostics["code"]
    export = ["export", run, "--to", "parquet", "-o", tmp_path / "stored"]
    subprocess.run([sys.executable, "-m", "profview", *export], check=True, capture_output=True)
    table = profview.load(tmp_path / "stored").heap
    assert table.select("source", "call", "last_bytes").rows() == [("a.c:5", "strdup", 99 * MIB)]
    assert [leak["source"] for leak in leaks(tmp_path / "stored")] == ["a.c:5"]


def doubling(look):
    return MIB << look.bit_length()


@pytest.mark.parametrize(
    ("reused", "curve", "blocks", "code"),
    [
        (lambda look: (90 * MIB, 4096), steady, mebibytes, "leak"),
        (lambda look: ((10 + 80 * (look == 99)) * MIB, 4096), steady, mebibytes, "growth"),
        (lambda look: ((10 + look) * MIB, 4096), steady, mebibytes, "growth"),
        (lambda look: ((10 + 80 * (look == 99)) * MIB, 4096), steady, one, "growth"),
        (lambda look: ((10 + look) * MIB, 2 * MIB), steady, mebibytes, "leak"),
        (lambda look: ((10 + look) * MIB, 4096), steady, lambda _, size: size // 64, "leak"),
        (lambda look: (doubling(look) // 2, 4096), doubling, one, "leak"),
    ],
    ids=[
        "a large step",
        "read at the end",
        "read in each step",
        "one block",
        "huge pages",
        "small blocks",
        "a vector",
    ],
)
def test_blocks_whose_pages_are_used_again_are_a_history(tmp_path, reused, curve, blocks, code):
    curves = [(place("a.c:5:step"), curve)]
    folder = recording(tmp_path / "run", curves, resident=steady, blocks=blocks, reused=reused)
    assert profview.load(folder).findings.select("code", "source").rows()[1:] == [(code, "a.c:5")]


def test_a_history_does_not_excuse_a_leak_beside_it(tmp_path):
    history = place("a.c:5:step"), lambda look: steady(look) * (look < 99)
    leak = place("a.c:6:step"), steady
    folder = recording(
        tmp_path / "run", [leak, history], reused=lambda look: ((1 + look) * MIB, 4096)
    )
    assert [row["source"] for row in leaks(folder)] == ["a.c:6"]
