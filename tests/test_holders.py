"""Who holds a memory, and how much of it is needed."""

import polars as pl
import pytest
from conftest import RING, strict_json
from logwriter import MIB, MID, NEW, OLD, SAMPLES, Log

import profview

SECOND = 10**9


def handed_over(like=NEW):
    """8 MiB pass from line 1 to line 2 and then idle; 4 MiB are only filled; 1 MiB is a future."""
    log = Log(like=like)
    processor, memory = log.processor(), log.memory()
    first, second, third = (log.operation(f"a.py:{line}") for line in (1, 2, 3))
    shared = log.instance(memory, 8 * MIB, SECOND, 10 * SECOND, op_id=first)
    filled = log.instance(memory, 4 * MIB, 6 * SECOND, 9 * SECOND, op_id=third, create=4 * SECOND)
    log.instance(memory, MIB, SECOND, 10 * SECOND)
    for uid in (shared, filled):
        log.add("PhysicalInstRegionDesc", inst_uid=uid, ispace_id=1, fspace_id=1, tree_id=uid % 7)
    log.use(log.task(processor, 2 * SECOND, 3 * SECOND, op_id=first), shared)
    log.use(log.task(processor, 4 * SECOND, 5 * SECOND, op_id=second), shared)
    log.fill(4 * MIB, 7 * SECOND, 8 * SECOND, memory, filled, op_id=third)
    return log


@pytest.mark.parametrize("like", [OLD, MID, NEW])
def test_an_instance_belongs_to_its_latest_user(load, like):
    run = load(handed_over(like))
    futures = ("(no region: futures, pools)", MIB)
    assert run.holders(at_ns=3 * SECOND)["holder", "bytes"].rows() == [("a.py:1", 8 * MIB), futures]
    assert run.peak_holders["holder", "bytes"].rows() == [
        ("a.py:2", 8 * MIB),
        ("a.py:3", 4 * MIB),
        futures,
    ]
    assert run.peak_holders["idle_bytes"].to_list() == [8 * MIB, 0, None]


@pytest.mark.parametrize("like", [OLD, MID, NEW])
def test_needed_against_held(load, like):
    run = load(handed_over(like))
    assert run.instances["first_use_ns", "last_use_ns"].rows() == [
        (2 * SECOND, 5 * SECOND),
        (7 * SECOND, 8 * SECOND),
        (None, None),
    ]
    needs = run.memory_needs.row(0, named=True)
    assert (needs["peak_bytes"], needs["needed_peak_bytes"]) == (13 * MIB, 9 * MIB)
    assert needs["idle_byte_seconds"] == (8 * 5 + 4 * 1) * MIB
    assert needs["allocation_wait_ns"] == 2 * SECOND


def test_a_sparse_region_in_its_bounding_box_is_mostly_padding(load):
    log = Log()
    uid = log.instance(log.memory(), 8000, 10, 20)
    log.add("PhysicalInstanceSpaces", inst_uid=uid, union_space=5, piece_space=0)
    log.add("IndexSpaceSizeDesc", unique_id=5, dense_size=1000, sparse_size=100, is_sparse=1)
    run = load(log)
    assert run.instances["padding_bytes"].item() == run.memory_needs["padding_bytes"].item() == 7200
    assert load(handed_over(MID)).memory_needs["padding_bytes"].item() is None


@pytest.mark.parametrize("by", ["source", "created", "task", "region", "field", "size"])
@pytest.mark.parametrize("name", [RING.name, "legate2606-mixed-1n", "legion2603-circuit-gpu-4n"])
def test_holders_add_up_to_each_peak(name, by):
    run = profview.load(SAMPLES / name)
    held = dict(run.holders(by=by).group_by("memory").agg(pl.sum("bytes")).rows())
    assert held == dict(run.memories.filter(pl.col("peak_bytes") > 0)["id", "peak_bytes"].rows())


def test_the_stacked_plot_reaches_the_peak():
    run = profview.load(SAMPLES / "legate2606-leak-1n")
    stack = [trace for trace in run.plot.holders("node 0 system 0").data if trace.stackgroup]
    assert stack[0].name == "leak.py:12"
    top = max(map(sum, zip(*(trace.y for trace in stack), strict=True)))
    assert top == pytest.approx(run.memories["peak_bytes"].max() / MIB, rel=1e-3)


def test_the_memory_command(cli, write):
    paths = write(handed_over())
    assert "a.py:2" in cli("memory", *paths).stdout
    held = strict_json(cli("memory", *paths, "--at", "3s", "--json").stdout)["holders"]
    assert (held[0]["holder"], held[0]["time_ns"]) == ("a.py:1", 3 * SECOND)
    assert "there is no memory" in cli("memory", *paths, "--memory", "moon", code=2).stderr
    assert "cannot group by" in cli("memory", *paths, "--by", "moon", code=2).stderr


@pytest.mark.parametrize(
    ("name", "flags", "code"),
    [
        ("legate2606-leak-1n", "--fail-on leak", 1),
        ("legate2606-leak-1n", "--fail-on out_of_memory,incomplete", 0),
        ("legate2606-mended-1n", "--fail-on leak,out_of_memory,incomplete", 0),
        ("legate2606-oom-1n", "--fail-on out_of_memory", 1),
        ("legate2606-oom-1n", "--fail-on incomplete", 1),
        ("legate2606-oom-1n", "--max-memory 90%", 1),
        ("legate2606-leak-1n", "--max-memory 90%", 0),
        ("legate2606-leak-1n", "--max-memory 64MiB", 1),
        ("legate2606-leak-1n", "--max-memory 12GiB", 0),
        (RING.name, "--max-memory 90%", 0),
        (RING.name, "--fail-on leek", 2),
        (RING.name, "--max-memory lots", 2),
    ],
)
def test_gates(cli, name, flags, code):
    done = cli(SAMPLES / name, "--json", *flags.split(), code=code)
    assert bool(done.stdout) == (code < 2)
