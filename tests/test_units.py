"""The viewer writes quantities as the core does. Python adds only what is missing or a bound."""

import json
import random

import pytest
from viewing import SOURCES

from profview import _core, units

SCRIPT = SOURCES / "units.js"
# Where the number of digits or the unit changes, and ties, which round to the even side.
EDGES = [0.5, 1, 1.125, 1.375, 2.5, 9.995, 10.25, 99.94, 99.95, 100.5, 999.4, 999.5, 1023.9]
LONG = [179.9, 180, 3599, 3600, 10799, 10800, 86400, 259199, 259200, 4e7]
SHARES = [0, 1e-9, 0.00099, 0.001, 0.0125, 0.0994, 0.0995, 0.1, 0.125, 0.995, 1, 1.005, 1.006, 123]


def amounts(step):
    chance = random.Random(step)
    edges = [edge * step**power for edge in EDGES for power in range(7)]
    spread = [10 ** chance.uniform(-3, 18) for _ in range(3000)]
    values = [*edges, *spread, *map(round, spread), *range(3000), *(n / 8 for n in range(3000))]
    return [*values, *(-value for value in values if value >= 1)]


@pytest.mark.parametrize(
    ("name", "ours", "values"),
    [
        ("size", _core.size, amounts(1024)),
        ("duration", _core.duration, [*amounts(1000), *(seconds * 1e9 for seconds in LONG)]),
        ("percent", _core.percent, [*SHARES, *(n / 4000 for n in range(8000))]),
        ("whole", _core.number, [value for value in amounts(1000) if abs(value) < 2**53]),
    ],
    ids=["size", "duration", "percent", "whole"],
)
def test_the_viewer_agrees_with_the_core(visit, name, ours, values):
    written = visit("about:blank").evaluate(
        """async ([source, name, values]) => {
          const units = await import(`data:text/javascript,${encodeURIComponent(source)}`);
          return JSON.stringify(JSON.parse(values).map((value) => units[name](value)));
        }""",
        [SCRIPT.read_text("utf-8"), name, json.dumps(values)],
    )
    pairs = zip(values, json.loads(written), strict=True)
    assert [(value, text, ours(value)) for value, text in pairs if text != ours(value)] == []


def test_what_is_missing_or_only_a_bound():
    writers = (units.size, units.rate, units.duration, units.percent, units.number)
    assert {write(None) for write in writers} == {"–"}
    assert units.percent(0.999, at_least=True) == "≥ 99%"
