"""The program's arrays: from the profile, from Legate's own log, and from both."""

import gzip
import re

import polars as pl
import pytest
from conftest import RING, assert_same, case, codes
from logwriter import MIB, SAMPLES, Log
from loops import loop

import profview

CLOSURE, DEQUE = SAMPLES / "legate2507-closure-1n", SAMPLES / "legate2606-deque-1n"
READBACK, HEAT = SAMPLES / "legate2606-readback-1n", SAMPLES / "legate2507-heat-2n"
PROFILE, LOG = "legate_0.prof", "legate_0.log.gz"
WITH_LOGS = pytest.mark.parametrize("folder", [CLOSURE, DEQUE, READBACK], ids=lambda at: at.name)


def text(folder):
    return gzip.decompress((folder / LOG).read_bytes())


def held_by_log(log):
    """The (tree, field) of each array that was not yet freed when the last one was made."""
    held, at_last_making = set(), set()
    for field, tree, rest in re.findall(rb"Field (\d+) .*?(?:root=|LogicalRegion\()(\d+)(.*)", log):
        if b"freed" in rest:
            held.discard((int(tree), int(field)))
        else:
            held.add((int(tree), int(field)))
            at_last_making = set(held)
    return at_last_making


def held(run):
    return set(run.arrays.filter(state="held")["tree_id", "field_id"].rows())


def test_a_field_serves_array_after_array(load):
    arrays = load(loop(lambda _: 1, steps=3, legate=True)[0]).arrays
    assert arrays["source", "last_read_source", "generation", "bytes", "state"].rows() == [
        row
        for generation, state in [(0, "cached"), (0, "cached"), (1, "held")]
        for row in [
            ("app.py:6", "app.py:7", generation, 3 * MIB, state),
            ("app.py:7", "app.py:8", 0, MIB, "held"),
        ]
    ]


@WITH_LOGS
def test_the_profile_alone_gives_the_states_that_legates_log_does(folder):
    alone, both = profview.load(folder / PROFILE), profview.load(folder)
    columns = ["tree_id", "field_id", "generation", "source", "state"]
    assert alone.arrays[columns].rows() == both.arrays[columns].rows()
    assert set(both.arrays["basis"]) == {"logged"}
    assert set(alone.arrays["basis"]) <= {"proven", "inferred"}
    # The last statement may drop what it read, after the last array was made.
    truth = held_by_log(text(folder))
    assert held(alone) <= truth
    assert len(truth - held(alone)) <= 2 < len(truth)


def test_a_queue_holds_as_many_arrays_as_it_is_long():
    arrays = profview.load(DEQUE / PROFILE).arrays.filter(source="m_deque.py:12")
    states = arrays["state"].to_list()
    assert states == ["cached"] * (len(states) - 40) + ["held"] * 40
    assert len(states) > 40


def test_slices_of_one_array_are_one_array():
    sliced = profview.load(case("leaks/jacobi")).arrays.filter(pl.col("instances") > 1)
    assert sliced["source", "instances", "state"].rows() == [("m_jacobi.py:13", 4, "held")]


def test_slices_on_two_ranks_are_of_one_field():
    sliced = profview.load(HEAT).arrays.filter(pl.col("instances") > 1)
    assert set(sliced["node", "tree_id", "field_id", "source", "instances"].rows()) == {
        (0, 2, 10000, "heat.py:17", 8),
        (1, 2, 10000, "heat.py:17", 6),
    }


@pytest.mark.xfail(strict=True, reason="a late discard is guessed to be the grid's")
def test_an_array_that_two_ranks_write_in_place_stays_one_array():
    assert profview.load(HEAT).arrays.filter(source="heat.py:17")["node"].to_list() == [0, 1]


def test_two_ranks_hold_the_same_arrays():
    run = profview.load(case("leaks/snapshots-2ranks"))
    kept = run.arrays.filter(source="m_snapshots.py:13", state="held")
    first, second = (set(kept.filter(node=node)["tree_id", "field_id"].rows()) for node in (0, 1))
    assert first == second
    assert len(first) >= 10


def test_plain_legion_cannot_tell_held_from_cached():
    run = profview.load(RING)
    assert set(run.arrays["state"]) == {"unknown"}
    assert run.memory_needs["held_peak_bytes"].is_null().all()


@WITH_LOGS
def test_legates_log_alone_gives_the_held_bytes(folder):
    run = profview.load(folder / LOG)
    assert held(run) == held_by_log(text(folder))
    assert run.memories["kind"].to_list() == ["arrays"]
    assert run.memories["peak_bytes"].item() == pytest.approx(len(held(run)) * MIB, abs=2 * MIB)
    assert set(run.arrays["shape"]) == {"131072"}
    leaks = run.growth.filter(verdict="leak")["evidence", "confidence", "source"].rows()
    assert leaks == ([] if folder == DEQUE else [("legate_log", "medium", None)])


def test_legates_log_stands_in_for_a_crashed_profile(load):
    crashed = Log.read(f"{CLOSURE.name}/{PROFILE}")
    crashed.records = crashed.records[: len(crashed.records) // 10]
    run = load(crashed, text(CLOSURE))
    assert not run.summary()["run"]["complete"]
    assert run.arrays.equals(profview.load(CLOSURE / LOG).arrays)
    assert run.growth.filter(verdict="leak")["evidence"].to_list() == ["legate_log"]
    assert "unused_legate_log" not in codes(run)


def test_a_cut_log_gives_the_arrays_up_to_the_cut(load):
    whole = text(CLOSURE)
    cut = whole[: whole.index(b" for shape", len(whole) // 2)]
    run = load(cut)
    assert len(run.arrays) == cut.count(b" for shape")
    assert held(run) == held_by_log(cut[: cut.rindex(b"\n")])
    assert codes(run)["skipped_line"] == 1
    assert "leak" in run.findings["code"]


@pytest.mark.parametrize("other", ["another run's", "cut"])
def test_a_log_that_does_not_fit_the_profile_is_not_used(load, other):
    log = text(READBACK) if other != "cut" else b"".join(text(DEQUE).splitlines(True)[:100])
    run = load((DEQUE / PROFILE).read_bytes(), log)
    assert codes(run)["unused_legate_log"] == 1
    assert run.arrays.equals(profview.load(DEQUE / PROFILE).arrays)


@pytest.mark.parametrize("source", [READBACK, READBACK / LOG], ids=["both", "alone"])
def test_a_stored_folder_keeps_the_evidence_of_legates_log(cli, tmp_path, source):
    cli("export", source, "-o", "stored")
    stored = profview.load(tmp_path / "stored")
    assert stored.arrays.select((pl.col("basis") == "logged").mean()).item() == 1
    assert_same(stored, profview.load(source))
