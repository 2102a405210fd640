"""The figures against a brute-force reading: one look at every nanosecond."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logwriter import FRAMEBUFFER, GPU_DYNAMIC, SYSTEM, Log

END = 40
moments = st.integers(0, END)
intervals = st.tuples(moments, moments).map(sorted)
memories = st.fixed_dictionaries(
    {
        "node": st.integers(0, 1),
        "kind": st.sampled_from([SYSTEM, FRAMEBUFFER, GPU_DYNAMIC]),
        "capacity": st.sampled_from([0, 50, 1000]),
        "instances": st.lists(st.tuples(st.integers(0, 60), intervals), max_size=8),
    }
)
windows = st.one_of(st.just([0, END]), intervals.filter(lambda window: window[0] < window[1]))
NAMES = {SYSTEM: "system", FRAMEBUFFER: "framebuffer", GPU_DYNAMIC: "gpu_dynamic"}


def two_logs():
    logs = [Log(node, 2) for node in (0, 1)]
    for log in logs:
        log.add("EventTriggerInfo", performed=END)
    return logs


def expand(steps, column):
    """One value for each nanosecond."""
    return [
        row[column]
        for row in steps.iter_rows(named=True)
        for _ in range(row["start_ns"], row["stop_ns"])
    ]


def check_bins(binned, values, start, mean, peak):
    assert expand(binned, "start_ns")[0] == start
    assert len(expand(binned, mean)) == len(values)
    for row in binned.iter_rows(named=True):
        inside = values[row["start_ns"] - start : row["stop_ns"] - start]
        assert (row[mean], row[peak]) == pytest.approx((sum(inside) / len(inside), max(inside)))


@settings(max_examples=150)
@given(st.lists(memories, min_size=1, max_size=6), windows, st.integers(1, 50))
def test_occupancy_and_overviews(load, machine, window, bins):
    logs, times = two_logs(), range(*window)
    for index, memory in enumerate(machine):
        log = logs[memory["node"]]
        memory["id"] = log.memory(index, memory["capacity"], memory["kind"])
        for size, (ready, destroy) in memory["instances"]:
            log.instance(memory["id"], size, ready, destroy, create=0)
        memory["live"] = [
            sum(size for size, (a, b) in memory["instances"] if a <= t < b) for t in times
        ]
        dynamic = memory["capacity"] == 0 or memory["kind"] == GPU_DYNAMIC
        memory["model"] = "dynamic" if dynamic else "static"
        memory["room"] = max(memory["live"]) if dynamic else memory["capacity"]
    run = load(*logs, start_ns=window[0], stop_ns=window[1])
    assert run.duration_ns == len(times)

    for memory in machine:
        key = hex(memory["id"])
        row = (
            run.memories.filter(id=key)
            .select("capacity_model", "capacity_bytes", "peak_bytes")
            .row(0)
        )
        assert row == (memory["model"], memory["room"], max(memory["live"]))
        assert expand(run.memory_utilization().filter(memory=key), "max_bytes") == memory["live"]
        check_bins(
            run.memory_utilization(bins=bins).filter(memory=key),
            memory["live"],
            window[0],
            "bytes",
            "max_bytes",
        )

    for by, node in (("kind", None), ("node", 0), ("node", 1)):
        steps = run.memory_utilization(by)
        here = [memory for memory in machine if node in (None, memory["node"])]
        for kind in {memory["kind"] for memory in here}:
            for model in ("static", "dynamic", "combined"):
                group = [m for m in here if m["kind"] == kind and model in (m["model"], "combined")]
                live = [sum(memory["live"][at] for memory in group) for at in range(len(times))]
                room = sum(memory["room"] for memory in group)
                where = {"kind": NAMES[kind], "capacity_model": model}
                series = steps.filter(**where) if node is None else steps.filter(node=node, **where)
                assert expand(series, "utilization") == pytest.approx(
                    [value / room if room else 0 for value in live]
                )
                if node is None:
                    row = run.memory_overview.filter(**where).row(0, named=True)
                    assert (row["capacity_bytes"], row["peak_bytes"]) == (room, max(live))
                    shares = [max(m["live"]) / m["room"] for m in group if m["model"] == "static"]
                    assert row["fullest_utilization"] == max(shares, default=None)


@settings(max_examples=100)
@given(
    st.lists(
        st.tuples(st.integers(0, 2), intervals, st.lists(intervals, max_size=3), st.booleans()),
        max_size=10,
    ),
    windows,
    st.integers(1, 50),
)
def test_busy_time(load, work, window, bins):
    logs, times = two_logs(), range(*window)
    processors = [logs[0].processor(0), logs[0].processor(1), logs[1].processor(0)]
    busy = [set(), set(), set()]
    for index, (start, stop), waits, is_meta in work:
        record = "MetaInfo" if is_meta else "TaskInfo"
        logs[start % 2].task(processors[index], start, stop, [(a, a, b) for a, b in waits], record)
        busy[index] |= {
            t for t in times if start <= t < stop and not any(a <= t < b for a, b in waits)
        }
    run = load(*logs, start_ns=window[0], stop_ns=window[1])

    assert run.processors["busy_ns"].to_list() == [len(moments) for moments in busy]
    shares = [sum(t in moments for moments in busy) / 3 for t in times]
    assert expand(run.processor_utilization("kind"), "utilization") == pytest.approx(shares)
    binned = run.processor_utilization("kind", bins)
    check_bins(binned, shares, window[0], "utilization", "max_utilization")
    if any(shares):
        plotted = run.plot.overview(bins).data[0].y[:-1]
        assert plotted == pytest.approx(binned["utilization"].to_list(), rel=1e-4)
