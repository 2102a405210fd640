"""Logs of a job in which each rank started a runtime of its own."""

import pytest
from conftest import assert_same, case, codes
from logwriter import MIB, Log

import profview
from profview.errors import MixedRunsError

SECOND = 10**9


def rank(number, began=0, name="solve", source="app.py:7"):
    """Node 0 of 1, which runs one task from 1 to 9 s and holds `number + 1` MiB."""
    log = Log()
    log.of("MachineDesc")[0]["process_id"] = 100 + number
    log.add("ZeroTime", zero_time=1_700_000_000 * SECOND + began)
    log.add("TaskKind", task_id=1, name=name)
    op = log.operation(source)
    log.task(log.processor(), SECOND, 9 * SECOND, op_id=op, task_id=1)
    log.instance(log.memory(), (number + 1) * MIB, SECOND, 9 * SECOND, op_id=op)
    return log


def test_ranks_become_nodes_on_one_clock(both):
    run = both(rank(0, began=2 * SECOND), rank(1))
    assert set(codes(run)) == {"separate_runtimes"}
    assert run.complete
    assert run.tasks.select("node", "start_ns", "source").rows() == [
        (0, 3 * SECOND, "app.py:7"),
        (1, SECOND, "app.py:7"),
    ]
    assert run.memories.select("node", "peak_bytes").rows() == [(0, MIB), (1, 2 * MIB)]
    assert run.tasks["op_id"].n_unique() == run.tasks["processor"].n_unique() == 2


def test_rank_10_comes_after_rank_2(load):
    run = load(*map(rank, range(12)))
    assert run.memories["peak_bytes"].to_list() == [number * MIB for number in range(1, 13)]


def test_each_rank_keeps_the_names_of_its_tasks(load):
    run = load(rank(0), rank(1, name="write"))
    assert run.tasks["name"].to_list() == ["solve", "write"]


def test_one_rank_can_be_chosen(load):
    run = load(rank(0), rank(1), rank(2), nodes=1)
    assert run.memories.select("node", "peak_bytes").rows() == [(1, 2 * MIB)]


@pytest.mark.parametrize("other", [rank(1, began=20 * SECOND), rank(1, source="other.py:7")])
def test_a_later_run_or_another_program_is_refused(load, other):
    with pytest.raises(MixedRunsError):
        load(rank(0), other)


def test_an_export_opens_as_its_logs_did(cli, write, tmp_path):
    paths = write(rank(0), rank(1, began=SECOND))
    cli("export", *paths, "-o", tmp_path / "stored")
    assert_same(profview.load(tmp_path / "stored"), profview.load(paths))


def test_case_of_two_real_ranks():
    logs = sorted(case("legate/per-rank-runs").glob("run/*/*.gz"))
    run, alone = profview.load(logs), [profview.load(log) for log in logs]
    assert run.summary()["steps"]["count"] == 10
    assert len(run.arrays) == sum(len(one.arrays) for one in alone)
    peaks = run.memories["peak_bytes"].to_list()
    assert peaks == [peak for one in alone for peak in one.memories["peak_bytes"]]
