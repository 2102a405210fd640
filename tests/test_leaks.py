"""The leak rule: on real runs and on written Legion logs."""

import pytest
from conftest import corpus
from logwriter import MIB, SAMPLES, Log

import profview


@pytest.mark.parametrize("name", ["legate2507-leak-1n", "legate2606-leak-1n"])
def test_a_leak_is_blamed_on_the_line_of_the_last_use(name):
    run = profview.load(SAMPLES / name)
    (leak,) = run.findings.filter(code="leak").iter_rows(named=True)
    assert (leak["source"], leak["confidence"]) == ("leak.py:12", "high")
    assert leak["bytes"] == 80 * MIB
    (memory,) = run.memories.filter(id=leak["memory"]).iter_rows(named=True)
    room = memory["capacity_bytes"] - memory["peak_bytes"]
    assert leak["time_to_full_ns"] == pytest.approx(1e9 * room / leak["bytes_per_second"], rel=0.1)
    assert run.holders(leak["memory"])["holder"][0] == "leak.py:12"
    assert run.holders(leak["memory"], by="created")["holder"][0] == "leak.py:11"


HEALTHY = ("mended", "heat", "mixed", "ring", "circuit", "allreduce")


@pytest.mark.parametrize(
    "folder", [path for path in SAMPLES.iterdir() if any(word in path.name for word in HEALTHY)]
)
def test_a_healthy_run_has_no_finding_about_memory(folder):
    assert not {"leak", "growth", "out_of_memory"} & set(profview.load(folder).findings["code"])


@pytest.mark.parametrize(
    "name",
    [
        "legate2606-heat-1n",
        "legate2507-mixed-2n",
        "legion2603-circuit-gpu-4n-large",
    ],
)
def test_a_larger_run_without_five_steps_is_no_leak(name):
    assert "leak" not in profview.load(corpus(name)).findings["code"]


def program(keeps, node=0, nodes=1, steps=40, read_at_end=False):
    """A loop whose step `n` leaves `keeps(n)` MiB behind at line 7, beside a scratch array."""
    log = Log(node, nodes)
    processor, memory, end = log.processor(), log.memory(capacity=1024 * MIB), (steps + 2) * 10**6

    def run(line, start, *instances):
        task = log.task(processor, start, start + 100, op_id=log.operation(f"app.py:{line}"))
        for instance in instances:
            log.use(task, instance)

    kept = []
    for step in range(steps):
        start = (step + 1) * 10**6
        run(6, start, log.instance(memory, 3 * MIB, start, start + 900_000))
        new = [log.instance(memory, MIB, start + 200, end) for _ in range(keeps(step))]
        run(7, start + 500_000, *new)
        kept += new
    if read_at_end:
        run(9, end - 500_000, *kept)
    return log


def test_one_line_on_many_nodes_is_one_finding_with_the_fastest_rate(load):
    run = load(*(program(lambda _, n=n: n + 1, n, 3) for n in range(3)))
    (leak,) = run.findings.filter(code="leak").iter_rows(named=True)
    assert (leak["source"], leak["count"], leak["node"]) == ("app.py:7", 3, 2)
    assert leak["bytes_per_second"] == pytest.approx(3000 * MIB)
    assert (leak["bytes"], leak["steps"]) == (120 * MIB, 40)


@pytest.mark.parametrize(
    "keeps",
    [lambda n: int(n < 15), lambda n: 20 * (n == 30), lambda n: 10 * (n % 13 == 12)],
    ids=["warm-up", "one burst", "three bursts"],
)
def test_growth_that_stops_or_has_few_steps_is_no_leak(load, keeps):
    assert "leak" not in load(program(keeps)).findings["code"]


def test_a_history_that_is_read_at_the_end_is_no_leak(load):
    run = load(program(lambda _: 1, read_at_end=True))
    (found,) = run.findings.filter(memory=run.memories["id"][0]).iter_rows(named=True)
    assert (found["code"], found["source"]) == ("growth", "app.py:7")
    assert "app.py:9 reads it later" in found["message"]
