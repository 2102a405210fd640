"""The leak rule for samples, on generated series."""

import math
import random

import pytest
from conftest import case
from logwriter import MIB

import profview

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


def bursts(dice):
    moments = [dice.random() for _ in range(60)]
    return lambda x: 8 * sum(moment <= x for moment in moments)


def random_keys(dice):
    """A cache of 400 entries of 1 MiB, asked for 1,000 random keys."""
    keys = [dice.randrange(400) for _ in range(1000)]
    return lambda x: len(set(keys[: int(1000 * x)]))


def curve(level):
    return lambda _: level


# Whether it leaks, what makes its curve, and what its last samples are multiplied by or raised by.
PROGRAMS = {
    "leak, one exit sample": (True, curve(lambda x: 350 * x), [(0.6, 0)]),
    "leak, three exit samples": (True, curve(lambda x: 500 * x), [(0.9, 0), (0.5, 0), (0.1, 0)]),
    "late leak, exit": (True, curve(lambda x: 900 * max(0, x - 0.62)), [(0.7, 0), (0.2, 0)]),
    "faster and faster": (True, curve(lambda x: 600 * x * x), []),
    "random bursts": (True, bursts, []),
    "cache, then leak": (True, curve(lambda x: 900 * (1 - math.exp(-14 * x)) + 300 * x), []),
    "long load, then leak": (True, curve(lambda x: 2500 * min(x, 0.4) + 350 * x), []),
    "wave on a slope": (True, curve(lambda x: 450 * x + 20 * math.sin(45 * x)), []),
    "leak, then results": (True, curve(lambda x: 400 * x), [(1, 150), (1, 300)]),
    "fourteen stairs": (True, curve(lambda x: 40 * int(14.3 * x)), [(0.8, 0)]),
    "leak, long spike": (True, curve(lambda x: 200 * x + 900 * (0.55 < x < 0.67)), []),
    "leak under a saw": (True, curve(lambda x: 90 * x + 300 * (11.9 * x % 1 > 0.5)), []),
    "ever slower steps": (True, curve(lambda x: 500 * math.sqrt(x)), []),
    "fast, then slow": (True, curve(lambda x: 600 * min(x, 0.55) + 120 * x), []),
    "two teeth": (False, curve(lambda x: 250 * (1.9 * x % 1)), []),
    "spike, plateau": (False, curve(lambda x: 400 * min(x, 0.6) + 900 * (0.55 < x < 0.67)), []),
    "cache, then results": (False, curve(lambda x: 700 * (1 - math.exp(-3 * x))), [(1, 300)]),
    "level, then results": (False, curve(lambda _: 0), [(1, 150), (1, 300)]),
    "slow cache": (False, curve(lambda x: 900 * (1 - math.exp(-1.3 * x))), []),
    "cache, exit": (False, curve(lambda x: 700 * (1 - math.exp(-2.2 * x))), [(0.5, 0)]),
    "logarithm": (False, curve(lambda x: 200 * math.log1p(25 * x)), []),
    "hyperbola": (False, curve(lambda x: 800 * x / (x + 0.35)), []),
    "random keys": (False, random_keys, []),
    "late cache": (False, curve(lambda x: 600 * (1 - math.exp(-5 * max(0, x - 0.45)))), []),
    "three rising samples": (False, curve(lambda _: 0), [(1, 90 * n) for n in range(1, 4)]),
    "five rising samples": (False, curve(lambda _: 0), [(1, 70 * n) for n in range(1, 6)]),
    "level, exit": (False, curve(lambda x: 600 * min(x, 0.15)), [(0.6, 0), (0.3, 0)]),
    "wave": (False, curve(lambda x: 120 * math.sin(20 * x)), []),
    "saw, exit": (False, curve(lambda x: 250 * (4.4 * x % 1)), [(0.4, 0)]),
}


def samples_of(program, count, noise, seed):
    """A program's samples in MiB, with normal noise of that deviation."""
    _, make, ending = PROGRAMS[program]
    dice = random.Random(f"{program} {count} {noise} {seed}")
    level = make(dice)
    sizes = [700 + level(at / count) for at in range(count)]
    sizes += [sizes[-1] * factor + more for factor, more in ending]
    return [size + dice.gauss(0, noise) for size in sizes]


def ps(*processes):
    rows = (
        f"{100 + at} app {1024 * size:.0f}\n"
        for sizes in zip(*processes, strict=True)
        for at, size in enumerate(sizes)
    )
    return ("PID COMMAND RSS\n" + "".join(rows)).encode()


@pytest.mark.parametrize("program", PROGRAMS)
def test_generated_programs(load, program):
    """Ten processes of one program. At most one may be misjudged."""
    run = load(ps(*(samples_of(program, 150, 1, seed) for seed in range(10))), interval=1)
    wrong = ((run.growth["verdict"] == "leak") != PROGRAMS[program][0]).sum()
    assert (len(run.growth), wrong <= 1) == (10, True), run.growth


def test_a_leak_is_measured_without_its_last_jump(load):
    run = load(ps(samples_of("leak, then results", 150, 0, 0)), interval=1)
    assert run.growth["bytes_per_second"].item() == pytest.approx(400 * MIB / 150, rel=0.05)


@pytest.mark.parametrize(("steps", "verdict"), [(8, "growth"), (30, "leak")])
def test_a_helper_that_exits_early_needs_many_steps_to_leak(load, steps, verdict):
    rounds = (
        f"10:{at // 60:02}:{at % 60:02}\n7 driver 9000\n"
        + f"8 app {9000 * at}\n" * (0 < at <= steps)
        for at in range(200)
    )
    run = load(("PID COMMAND RSS\n" + "".join(rounds)).encode())
    assert run.growth["verdict"].to_list() == [verdict, "level"]


def gpu(sizes, total=16000, reserved=500, columns=("used", "total")):
    lines = [", ".join(["index", *(f"memory.{name} [MiB]" for name in columns)])]
    for used in sizes:
        row = {"used": used, "total": total, "reserved": reserved, "free": total - reserved - used}
        lines.append(", ".join(["0", *(str(row[name]) for name in columns)]))
    return "\n".join([*lines, ""]).encode()


@pytest.mark.parametrize(
    ("columns", "capacity"),
    [
        (("used", "total", "reserved"), 15500),
        (("used", "total", "free"), 15500),
        (("used", "free"), 15500),
        (("total", "free", "reserved"), 15500),
        (("used", "total"), 16000),
        (("total", "free"), 16000),
    ],
)
def test_a_gpu_is_full_at_its_total_less_what_the_driver_reserves(load, columns, capacity):
    sizes = [min(15490, 1000 + 400 * at) for at in range(90)]
    run = load(gpu([*sizes, 9000], columns=columns), interval=1)
    assert run.memories["capacity_bytes"].item() == capacity * MIB
    assert run.growth["verdict", "bytes_per_second"].row(0) == ("leak", pytest.approx(400 * MIB))


def test_a_climb_that_stops_well_short_of_the_total_is_a_plateau(load):
    run = load(gpu([min(14500, 1000 + 400 * at) for at in range(90)]), interval=1)
    assert run.growth["verdict"].item() == "plateau"


def test_a_job_that_is_still_loading_when_the_log_ends_is_no_leak(load):
    loading = [0] * 200 + [600 * at for at in range(1, 13)]
    assert load(gpu(loading), interval=1).growth["verdict"].item() == "growth"
    assert load(gpu([*loading, 0, 0]), interval=1).growth["verdict"].item() == "leak"


@pytest.mark.parametrize(
    ("name", "leaks"),
    [
        ("ps-cache-fill", False),
        ("ps-late-leak", True),
        ("ps-sawtooth", False),
        ("ps-sawtooth-leak", True),
    ],
)
def test_real_processes(name, leaks):
    run = profview.load(case(f"samples/{name}/ps.txt"))
    assert ("leak" in run.findings["code"]) == leaks
