"""Measures which of cuPyNumeric's operations have a cheaper equal, and what the rules assume.

Run it with Legate's Python, once as it is and once with `--profile` added to `LEGATE_CONFIG`:

    LEGATE_CONFIG="--cpus 2 --sysmem 4000" ~/legate/python benches/operations.py [GROUP...]

Each row has two ways to one result, and the fastest of a few timings of each. The groups are
`arithmetic`, `indexing`, `copies`, `launches` and `numpy`. docs/measurements.md has the results.
"""

import importlib
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy

# Only Legate's Python has these.
cn: Any = importlib.import_module("cupynumeric")
runtime: Any = importlib.import_module("legate.core").get_legate_runtime()

SIDE, REPEATS = 1000, 3
SIZE = SIDE * SIDE

ARITHMETIC = [
    ("x**2", "x * x"),
    ("x**2", "cn.square(x)"),
    ("x**3", "x * x * x"),
    ("x**6", "cn.square(x * x * x)"),
    ("x**0.5", "cn.sqrt(x)"),
    ("x**1.5", "x * cn.sqrt(x)"),
    ("x**-1", "1.0 / x"),
    ("x**-1.5", "1.0 / (x * cn.sqrt(x))"),
    ("single**2", "single * single"),
    ("whole**2", "whole * whole"),
    ("z**2", "z * z"),
    ("x**1.7", "cn.exp(1.7 * cn.log(x))"),
    ("2.0**x", "cn.exp2(x)"),
    ("single * x", "single * single"),
    ("single * x", "y * x"),
    ("x / 3.0", "x * (1 / 3.0)"),
    ("cn.hypot(x, y)", "cn.sqrt(x * x + y * y)"),
    ("abs(z)", "cn.sqrt(z.real * z.real + z.imag * z.imag)"),
    ("(x * y).sum()", "x @ y"),
    ("cn.linalg.norm(x)", "cn.sqrt(x @ x)"),
    ("cn.clip(x, 1.2, 1.8)", "cn.minimum(cn.maximum(x, 1.2), 1.8)"),
    ("x % 1.0", "x - cn.floor(x)"),
]
INDEXING = [
    *(
        pair
        for mask in ("half", "tenth", "few")
        for pair in [
            (f"w[{mask}] = y[{mask}]", f"w[...] = cn.where({mask}, y, w)"),
            (f"w[{mask}] = cn.sin(y[{mask}])", f"w[...] = cn.where({mask}, cn.sin(y), w)"),
            (f"x[{mask}].sum()", f"x.sum(where={mask})"),
            (f"x[{mask}].mean()", f"x.sum(where={mask}) / {mask}.sum()"),
            (f"table[{mask}].sum(axis=0)", f"{mask}.astype(float) @ table"),
            (f"cube[:, {mask}] = 0.0", f"for k in range(3): cube[k][{mask}] = 0.0"),
            (f"cube[:, {mask}] = 0.0", f"cube[...] = cn.where({mask}, 0.0, cube)"),
        ]
    ),
    ("x[shift]", "cn.roll(x, -1)"),
    ("x[shift]", "cn.take(x, shift)"),
    ("x[shuffled]", "cn.take(x, shuffled)"),
    ("cube[index, :] * 2.0", "cube[int(index), :] * 2.0"),
    ("[x[group == k].sum() for k in range(10)]", "cn.bincount(group, x)"),
]
COPIES = [
    ("x.copy() + y", "x + y"),
    ("cn.roll(x, 1) + y", "cn.add(x[:-1], y[1:], out=w[1:]); cn.add(x[-1:], y[:1], out=w[:1])"),
    ("cn.roll(x, 1) + y", "w[1:] = x[:-1] + y[1:]; w[:1] = x[-1:] + y[:1]"),
    ("cn.tile(row, (SIDE, 1)) + grid", "row + grid"),
    ("cn.repeat(row[None], SIDE, 0) + grid", "row + grid"),
    ("grid.reshape(-1) * 2.0", "grid * 2.0"),
    ("cn.concatenate([x, y])", "both[:SIZE] = x; both[SIZE:] = y"),
    ("mapped.__imul__(1.0)", "w.__imul__(1.0)"),
    ("x + host", "x + y"),
]


def arrays() -> dict[str, Any]:
    """The names that the statements above use."""
    x, y = cn.linspace(1.0, 2.0, SIZE), cn.linspace(2.0, 3.0, SIZE)
    whole, chance = cn.arange(SIZE), cn.random.rand(SIZE)
    masks = {"half": chance < 0.5, "tenth": chance < 0.1, "few": chance < 0.01}
    return {
        "cn": cn,
        "SIDE": SIDE,
        "SIZE": SIZE,
        "x": x,
        "y": y,
        "w": x.copy(),
        "z": x + 1j * y,
        "single": x.astype("float32"),
        "whole": whole,
        "shift": (whole + 1) % SIZE,
        "group": whole % 10,
        "index": cn.arange(3)[1],
        "cube": cn.stack([x, y, x]),
        "row": x[:SIDE].copy(),
        "grid": x.reshape(SIDE, SIDE),
        "both": cn.zeros(2 * SIZE),
        "mapped": cn.asarray(numpy.ones(SIZE)),
        "host": numpy.ones(SIZE),
        **masks,
        "table": cn.ones((SIZE, 4)),
        "shuffled": cn.argsort(chance),
    }


def seconds(statement: str, names: dict[str, Any], turns: int) -> float:
    """The time of one turn, once its code is loaded and all of its tasks have finished."""
    code, times = compile(statement, statement, "exec"), []
    for count in [1] + [turns] * REPEATS:
        start = time.perf_counter()
        for _ in range(count):
            exec(code, names)
        runtime.issue_execution_fence(block=True)
        times.append((time.perf_counter() - start) / count)
    return min(times[1:])


def compare(pairs: list[tuple[str, str]]) -> None:
    names = arrays()
    statements = dict.fromkeys(statement for pair in pairs for statement in pair)
    times = {statement: seconds(statement, names, 3) for statement in statements}
    for slow, fast in pairs:
        print(
            f"{times[slow] / times[fast]:5.1f}x  {slow} ({times[slow] * 1e3:.2f} ms)"
            f"  ->  {fast} ({times[fast] * 1e3:.2f} ms)"
        )


def launches() -> None:
    """What a launch and a read cost, whatever the size. Compare a run with `--profile`."""
    names = {"a": cn.ones(4000), "image": cn.ones((100, 4000))}
    for statement in ("a + a", "image[7] = image[7] * a", "a.sum()", "float(a.sum())"):
        print(f"{seconds(statement, names, 300) * 1e6:7.0f} us  {statement}")


def numpy_rates() -> None:
    """What NumPy takes for a call, and for each byte that it reads or writes."""
    for size in (10, 10_000, 100_000, 1_000_000, 10_000_000):
        names = {"numpy": numpy, "x": numpy.linspace(1.0, 2.0, size)}
        for statement, operands in (("x + x", 3), ("numpy.sin(x)", 2), ("numpy.exp(x)", 2)):
            turns = min(1000, max(1, 2_000_000 // size))
            best = min(timeit.repeat(statement, globals=names, number=turns, repeat=REPEATS))
            each = best / turns * 1e9
            print(
                f"{each:12.0f} ns {each / (8 * size * operands):7.3f} ns/B  {statement}, {size:,}"
            )


GROUPS: dict[str, Callable[[], None]] = {
    "arithmetic": lambda: compare(ARITHMETIC),
    "indexing": lambda: compare(INDEXING),
    "copies": lambda: compare(COPIES),
    "launches": launches,
    "numpy": numpy_rates,
}

if __name__ == "__main__":
    for group in sys.argv[1:] or GROUPS:
        print(f"# {group}")
        GROUPS[group]()
