"""The leak rule: on real runs, on written Legion logs, and on generated series."""

import random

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


# MiB above a base, at `x` from 0 to 1.
SHAPES = {
    "line": (True, lambda x: 200 * x),
    "line after a warm-up": (True, lambda x: 2000 * min(x, 0.1) + 150 * x),
    "late start": (True, lambda x: 400 * max(0, x - 0.5)),
    "stairs": (True, lambda x: 25 * int(10 * x)),
    "saw on a slope": (True, lambda x: 300 * x + 40 * (12 * x % 1)),
    "line with a spike": (True, lambda x: 200 * x + 900 * (0.5 <= x < 0.51)),
    "line with a dip": (True, lambda x: 200 * x - 400 * (0.8 <= x < 0.81)),
    "late plateau": (False, lambda x: 400 * min(x, 0.82)),
    "final ramp": (False, lambda x: 8000 * max(0, x - 0.95)),
    "flat": (False, lambda x: 0),
    "warm-up": (False, lambda x: 300 * (1 - 0.001**x)),
    "plateau": (False, lambda x: 400 * min(x, 0.55)),
    "saw": (False, lambda x: 200 * (5.9 * x % 1)),
    "long saw": (False, lambda x: 200 * (2.95 * x % 1)),
    "one step": (False, lambda x: 300 * (x > 0.8)),
    "three steps": (False, lambda x: 100 * int(3.5 * x)),
    "falling": (False, lambda x: 200 - 200 * x),
}


@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.parametrize("samples", [60, 1000])
@pytest.mark.parametrize("shape", SHAPES)
def test_generated_series(load, shape, samples, noise):
    """Twenty processes with one shape and their own noise. At most one may be misjudged."""
    leaks, level = SHAPES[shape]
    dice = random.Random(shape)
    lines = ["PID COMMAND RSS"] + [
        f"{pid} app {1024 * (500 + level(at / samples) + dice.uniform(-noise, noise)):.0f}"
        for at in range(samples)
        for pid in range(100, 120)
    ]
    run = load("\n".join([*lines, ""]).encode(), interval=1)
    wrong = ((run.growth["verdict"] == "leak") != leaks).sum()
    assert (len(run.growth), wrong <= bool(noise)) == (20, True), run.growth
