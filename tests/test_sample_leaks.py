"""The leak rule for samples, on generated series."""

import random

import pytest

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
