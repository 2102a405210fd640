"""What a recording's evidence on pages adds to the verdict on a process, and the job's total."""

import math

import pytest
from logwriter import MIB

import profview
from profview.record.memory import HEADER

SAMPLES = 80


def process(pid, life=(0, 1), kind="resident", host="a", **sizes):
    """Rows of one process. Each size is in MiB, or a function from 0 to 1 to MiB."""

    def row(step):
        at = {
            name: size(step / SAMPLES) if callable(size) else size for name, size in sizes.items()
        }
        cells = {
            f"{name}_bytes": None if size is None else round(size * MIB)
            for name, size in at.items()
        }
        cells |= {"time_ns": 18 * 10**17 + step * 10**8, "host": host, "pid": pid, "kind": kind}
        cells |= {"threads": at.get("threads"), "name": "solver", "bytes": cells["resident_bytes"]}
        return ",".join("" if cells.get(name) is None else str(cells[name]) for name in HEADER)

    return [row(step) for step in range(SAMPLES) if life[0] <= step / SAMPLES < life[1]]


def pages(written, allocated=None, file=lambda _: 0, code=lambda _: 0, threads=1):
    """A process that has `written` to so much of what it has `allocated`."""
    allocated = allocated or written
    return process(
        7,
        resident=lambda at: 60 + written(at) + file(at),
        data=lambda at: 90 + allocated(at),
        virtual=lambda at: 2000 + allocated(at),
        file=lambda at: 20 + file(at),
        code=lambda at: 30 + code(at),
        threads=threads,
    )


@pytest.fixture
def read(tmp_path):
    def read(*files):
        for at, rows in enumerate(files):
            (tmp_path / f"memory_{at}.csv").write_text("\n".join([",".join(HEADER), *rows, ""]))
        return profview.load(tmp_path)

    return read


def climb(size):
    return lambda at: size * at


def teeth(at):
    return 500 * (9.5 * at % 1 < 0.5)


@pytest.mark.parametrize(
    ("rows", "code", "says", "size"),
    [
        (pages(climb(100)), "leak", "Confidence is medium", 100),
        (pages(lambda at: 300 * math.sqrt(at)), "leak", "Confidence is low", 260),
        (pages(climb(300), lambda _: 300), "growth", "allocated before", 300),
        (pages(climb(900), lambda at: 800 + 100 * at), "leak", "grows by", 100),
        (pages(climb(300), lambda at: 2 ** math.ceil(math.log2(1 + 300 * at))), "leak", "", 300),
        (pages(lambda _: 0, file=climb(300)), "growth", "mapped files", 300),
        (pages(climb(300), file=climb(900)), "leak", "grows by", 300),
        (pages(climb(3), climb(1500)), "leak", "address space", 1500),
        (pages(climb(300), climb(1500)), "leak", "grows by", 300),
        (pages(lambda at: 300 * at + teeth(at)), "leak", "grows by", 270),
    ],
)
def test_the_evidence_decides_what_a_climb_is(read, rows, code, says, size):
    [found] = read(rows).findings.to_dicts()
    assert (found["code"], says in found["message"]) == (code, True), found["message"]
    assert found["bytes"] == pytest.approx(size * MIB, rel=0.2)


def test_temporaries_do_not_make_a_leak_of_a_filled_block(read):
    run = read(pages(lambda at: 300 * at + teeth(at), lambda at: 300 + teeth(at)))
    assert run.findings["code"].to_list() == ["growth"]


@pytest.mark.parametrize(("size", "verdict"), [(80, "growth"), (800, "leak")])
def test_a_small_climb_with_ever_new_code_is_a_compilers_warm_up(read, size, verdict):
    assert read(pages(climb(size), code=climb(0.2))).growth["verdict"].item() == verdict


def test_a_block_that_is_filled_after_slow_imports_is_no_leak(read):
    rows = pages(lambda at: 20 * at + 400 * max(0, at - 0.6), lambda at: 20 * at + 160 * (at > 0.6))
    assert read(rows).findings["code"].to_list() == ["growth"]


@pytest.mark.parametrize(("started", "code"), [(12, "growth"), (0, "leak"), (200, "leak")])
def test_a_climb_while_a_pool_starts_its_threads_is_no_leak(read, started, code):
    rows = pages(climb(100), threads=lambda at: 1 + int(started * at) * (at < 0.93))
    [(found, advice)] = read(rows).findings["code", "advice"].rows()
    assert (found, "join it" in advice) == (code, started == 200)


def test_the_rises_of_samples_are_not_called_steps(read):
    message = read(pages(climb(100))).findings["message"].item()
    assert "in 7.8 s, at 12.5 MiB/s" in message
    assert "step" not in message


def totals(run):
    return dict(run.memories.filter(kind="job")["name", "peak_bytes"].rows())


def test_the_total_counts_shared_pages_once_across_recorders(read):
    def seldom(at):
        return 100 if at in (0.1, 0.5) else None

    ranks = [
        process(pid, resident=lambda at: 400 + 10 * (at > 0.8), proportional=seldom)
        for pid in range(1, 5)
    ]
    run = read(*ranks, process(1, host="b", resident=900, proportional=900))
    assert totals(run) == {"Job's total on a": 440 * MIB}


def test_a_sum_without_proportional_sizes_is_not_called_the_total(read):
    run = read(process(1, resident=400) + process(2, life=(0.2, 0.4), resident=400))
    assert totals(run) == {"Sum of resident sizes on a": 800 * MIB}


@pytest.mark.parametrize(("lasts", "leaks"), [(1, True), (0.2, False)])
def test_processes_that_never_end_are_a_leak(read, lasts, leaks):
    helpers = (
        process(10 + at, (at / 20, at / 20 + lasts), resident=30, proportional=10)
        for at in range(20)
    )
    found = read(process(1, resident=50, proportional=50), *helpers).findings
    assert [("21 of solver" in text) for text in found["message"]] == [True] * leaks
    assert found["bytes"].to_list() == [pytest.approx(190 * MIB, rel=0.1)] * leaks


def test_workers_that_are_replaced_before_they_grow_large_are_no_leak(read):
    workers = (
        process(10 + at, (at / 4, (at + 1) / 4), resident=lambda at: 20 + 200 * (4 * at % 1))
        for at in range(4)
    )
    run = read(process(1, resident=50), *workers)
    assert run.growth["verdict"].to_list() == ["growth"] * 4 + ["level"]


def test_a_pool_of_threads_that_starts_slowly_leaks_no_address_space(read):
    assert read(pages(lambda _: 0, lambda at: 72 * int(8.5 * at))).findings.is_empty()


def test_the_leaks_of_processes_are_not_reported_again_for_the_total(read):
    run = read(pages(climb(300)), process(8, resident=50))
    assert run.findings["memory"].to_list() == ["a:pid:7"]


@pytest.mark.parametrize(
    ("allocated", "mapped", "leaks"),
    [(climb(320), 0, ["a:shared"]), (climb(320), 1, ["a:pid:7"]), (320, 0, [])],
)
def test_shared_memory_leaks_once_and_counts_once(read, allocated, mapped, leaks):
    def own(at):
        return 50 + 320 * at * mapped

    run = read(
        process(7, resident=own, proportional=own, shared=climb(320 * mapped)),
        process(None, kind="shared", resident=climb(320), virtual=allocated),
    )
    assert run.findings.filter(code="leak")["memory"].to_list() == leaks
    assert totals(run) == {"Job's total on a": 366 * MIB}
