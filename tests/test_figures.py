"""What the plots say: each scale is honest, and each name has its colour."""

from itertools import count, islice

import pytest
from conftest import RING
from logwriter import MIB, SAMPLES, Log, simple

import profview
from profview.reporters.plots import colours


def words(figure):
    return "\n".join(note.text for note in figure.layout.annotations)


def test_static_and_dynamic_memory_each_have_a_panel_and_a_capacity(ring):
    figure = ring.plot.overview()
    traces = {trace.name: trace for trace in figure.data}
    panels = [traces[name].yaxis for name in ("CPU ×4", "static", "dynamic", "between nodes")]
    assert len(set(panels)) == 4
    assert [axis.matches for axis in figure.select_xaxes()] == [None, "x", "x", "x"]
    for curve, capacity, peak, size in [
        ("static", "capacity 64 MiB", 8.38, 64),
        ("dynamic", "high-water mark 96 MiB", 96, 96),
    ]:
        assert traces[curve].yaxis == traces[capacity].yaxis
        assert max(traces[curve].y) == pytest.approx(peak, abs=0.01)
        assert set(traces[capacity].y) == {size}
    assert "Static: a pool of fixed size" in words(figure)
    assert "Dynamic: taken on demand" in words(figure)


def test_a_magnified_panel_says_so_and_does_not_look_full(load):
    log = Log()
    log.instance(log.memory(capacity=1024 * MIB), 8 * MIB, 0, 1000)
    plot = load(log).plot
    for figure in (plot.overview(), plot.memory(), plot.holders()):
        assert "magnified 128×" in words(figure)
    assert plot.memory().data[0].fill is None

    log = Log()
    log.instance(log.memory(), 8 * MIB, 0, 1000)
    figure = load(log).plot.memory()
    assert "magnified" not in words(figure)
    assert figure.layout.yaxis.range[1] > 64


@pytest.mark.parametrize(("size", "said"), [(88, "88 B"), (607 * 1024, "607 KiB")])
def test_next_to_nothing_is_a_line_of_text_in_the_overview(load, size, said):
    log = Log()
    log.task(log.processor(), 0, 1000)
    log.instance(log.memory(capacity=1024 * MIB), size, 0, 1000)
    figure = load(log).plot.overview()
    assert [trace.name for trace in figure.data] == ["CPU ×1"]
    assert f"too little to draw: peak {said} of 1 GiB" in words(figure)


def test_a_small_memory_that_is_full_keeps_its_panel(load):
    log = Log()
    log.instance(log.memory(capacity=128), 88, 0, 1000)
    assert max(load(log).plot.overview().data[0].y) == 88


def test_scraps_beside_real_data_get_no_panel_unless_asked_for(load):
    log = Log()
    log.instance(log.memory(capacity=1024 * MIB), 512 * MIB, 0, 1000)
    log.instance(log.memory(1, capacity=0), 2 * MIB, 0, 1000)
    plot = load(log).plot
    assert "too little to draw: peak 2 MiB" in words(plot.overview())
    assert "system 1" not in words(plot.memory()) + words(plot.holders())
    assert max(plot.memory("node 0 system 1").data[0].y) == 2


@pytest.mark.parametrize(
    ("stop", "unit", "end"), [(18 * 10**8, " s", 1.8), (7200 * 10**9, " min", 120)]
)
def test_the_time_axis_is_in_the_unit_that_people_would_use(load, stop, unit, end):
    log = Log()
    log.task(log.processor(), 0, stop)
    axis = load(log).plot.overview().layout.xaxis
    assert (axis.ticksuffix, axis.range) == (unit, (0, end))


def test_a_short_window_late_in_a_run_keeps_its_moments_apart():
    figure = profview.load(RING, start="1.6s", stop="1.60001s").plot.overview(bins=100)
    assert figure.layout.xaxis.ticksuffix == " s"
    assert len(set(figure.data[0].x)) == 101


def test_holders_have_the_timelines_colours_and_those_that_share_one_differ(load):
    lines = (f"app.py:{number}" for number in count(1))
    colour = colours.of_name("app.py:1")
    names = list(islice((line for line in lines if colours.of_name(line) == colour), 3))
    log = Log()
    memory = log.memory()
    for at, name in enumerate(names):
        uid = log.instance(memory, MIB, 0, 1000, op_id=log.operation(name))
        log.add("PhysicalInstRegionDesc", inst_uid=uid, ispace_id=at, fspace_id=at, tree_id=at + 1)
    bands = [trace for trace in load(log).plot.holders().data if trace.stackgroup]
    assert {band.name: band.fillcolor for band in bands} == dict.fromkeys(names, colour)
    assert len({band.fillpattern.shape for band in bands}) == 3


@pytest.fixture(scope="module")
def leak_diff():
    return profview.diff(SAMPLES / "legate2606-leak-1n", SAMPLES / "legate2606-mended-1n")


def test_the_bars_of_a_diff_share_one_scale_of_bytes(leak_diff):
    lengths = {
        (text, round(x * 86, 1))
        for trace in leak_diff.plot().data
        for text, x in zip(trace.text, trace.x, strict=True)
        if text.endswith("MiB")
    }
    assert {("86 MiB", 86), ("10 MiB", 10), ("2 MiB", 2)} <= lengths
    assert all(text == f"{length:g} MiB" for text, length in lengths)


def test_a_diff_lays_one_runs_curves_over_the_others(leak_diff):
    figure = leak_diff.curves()
    before, after, capacity = figure.data[:3]
    assert before.yaxis == after.yaxis == capacity.yaxis
    assert [round(max(trace.y)) for trace in (before, after, capacity)] == [86, 10, 256]
    runs = [profview.load(SAMPLES / f"legate2606-{name}-1n") for name in ("leak", "mended")]
    for trace, run in zip((before, after), runs, strict=True):
        assert trace.x[0] == pytest.approx(-run.steps["start_ns"][0] / 1e9, abs=1e-4)
    assert figure.layout.xaxis.range[1] == max(before.x[-1], after.x[-1])
    before, after = figure.data[-2:]
    lengths = [trace.x[1] - trace.x[0] for trace in (before, after)]
    assert lengths[0] == pytest.approx(lengths[1], rel=0.02), "rates need bins of one length"


def test_curves_name_each_capacity_and_the_run_that_is_incomplete(load):
    log = Log(finished=False)
    log.instance(log.memory(capacity=2 * MIB), MIB, 0, 1000)
    figure = profview.diff(load(log), load(simple())).curves()
    names = [trace.name for trace in figure.data]
    assert {"before: capacity 2 MiB", "after: capacity 64 MiB (off scale)"} <= set(names)
    assert figure.layout.title.text.startswith("Incomplete (before)")


def test_no_curve_is_drawn_over_the_other_runs_smaller_capacity(load):
    small, large = Log(), Log()
    small.instance(small.memory(capacity=2 * MIB), MIB, 0, 1000)
    large.instance(large.memory(), 32 * MIB, 0, 1000)
    assert [trace.name for trace in profview.diff(load(small), load(large)).curves().data] == [
        "before: peak 1 MiB of 2 MiB (50%)",
        "after: peak 32 MiB of 64 MiB (50%)",
        "after: capacity 64 MiB",
    ]


@pytest.mark.parametrize("nodes", [2, 101])
def test_a_heat_map_says_when_a_row_is_several_nodes(load, nodes):
    logs = [Log(node=node, nodes=nodes) for node in range(nodes)]
    for log in logs:
        log.task(log.processor(), 0, 1000)
    assert ("most unusual of its nodes" in words(load(*logs).plot.heatmap())) == (nodes > 100)
