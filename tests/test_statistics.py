"""Statistics, balance, and the findings about speed."""

import statistics

import pytest
from conftest import RING, strict_json
from logwriter import GPU, SAMPLES, UTILITY, Log

import profview

MS = 10**6


def test_running_time_leaves_out_waits_and_nested_calls(load):
    log = Log()
    cpu = log.processor()
    log.add("TaskKind", task_id=1, name="solve")
    task = log.task(
        cpu,
        0,
        1000,
        waits=[(100, 150, 200), (600, 650, 700)],
        task_id=1,
        op_id=log.operation("a.py:3"),
    )
    log.task(cpu, 2000, 2400, task_id=1)
    log.task(cpu, 3000, 3100, task_id=1)
    log.add("MapperCallInfo", start=500, stop=900, proc_id=cpu, fevent=task["fevent"])
    log.add("RuntimeCallInfo", start=550, stop=750, proc_id=cpu, fevent=task["fevent"])
    run = load(log)
    rows = {row["category"]: row for row in run.statistics.rows(named=True)}
    assert {key: row["running_ns"] for key, row in rows.items()} == {
        "task": 1000,
        "mapper": 200,
        "runtime": 100,
    }
    figures = [
        rows["task"][key] for key in ("name", "count", "total_ns", "mean_ns", "min_ns", "max_ns")
    ]
    assert figures == ["solve", 3, 1500, 500, 100, 1000]
    assert rows["task"]["deviation_ns"] == pytest.approx(statistics.stdev([1000, 400, 100]))
    assert run.statistics_by("source").filter(source="a.py:3")["running_ns"].sum() == 800

    window = load(log, start_ns=150, stop_ns=2100).statistics.filter(category="task")
    assert window["count", "total_ns", "running_ns"].row(0) == (2, 950, 500)
    assert load(log, call_threshold_ns=300).calls["kind"].to_list() == ["mapper"]


def test_figures_that_legion_prof_printed_for_the_same_run():
    run = profview.load(SAMPLES / "legion2603-circuit-gpu-4n")
    rows = run.statistics.filter(name="calc_new_currents")
    assert rows["category", "count", "total_ns", "min_ns", "max_ns"].rows() == [
        ("gpu", 32, 53_778_712, 950_811, 3_797_221),
        ("task", 32, 8_729_503, 93_181, 1_437_722),
    ]
    assert rows["deviation_ns"].round().to_list() == [730_966, 330_304]
    calls = run.statistics_by("mapper").filter(
        name="map_task", mapper_processor="0x1d00010000000002"
    )
    assert calls["count", "total_ns", "running_ns"].row(0) == (24, 15_953_472, 360_363)


def test_the_matrix_adds_up_to_the_copies(ring):
    assert ring.node_traffic["bytes"].sum() == ring.copies["size_bytes"].sum()
    crossing = [cell for row in ring.plot.traffic().data[0].z for cell in row if cell]
    assert len(crossing) == sum(
        src != dst for src, dst in ring.node_traffic["src_node", "dst_node"].rows()
    )


def node(number, nodes, task_ms=8, runtime_ms=1, kernel_ms=None, queued_ms=0):
    """A hundred steps of 10 ms, each with one task and one meta task."""
    log = Log(number, nodes)
    worker, utility = (
        log.processor(0, GPU) if kernel_ms is not None else log.processor(),
        log.processor(1, UTILITY),
    )
    log.add("OpDesc", kind=1, name="Task")
    top = log.operation(kind=1)
    for start in range(MS, 1000 * MS, 10 * MS):
        device = (
            {"record": "GPUTaskInfo", "gpu_start": start, "gpu_stop": start + int(kernel_ms * MS)}
            if kernel_ms is not None
            else {}
        )
        op = log.operation(parent_id=top, kind=1)
        log.task(worker, start, start + int(task_ms * MS), op_id=op, **device)
        ready = max(start - queued_ms * MS, MS)
        stop = start + runtime_ms * MS
        log.task(utility, start, stop, record="MetaInfo", create=ready, ready=ready)
    return log


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ([{}, {}, {}], []),
        ([{"kernel_ms": 7}], []),
        ([{"runtime_ms": 9}], []),
        ([{"task_ms": 1, "runtime_ms": 9}], [("runtime_bound", None)]),
        ([{"task_ms": 9, "queued_ms": 9}], []),
        ([{"task_ms": 0.5, "runtime_ms": 9, "queued_ms": 9}], [("runtime_bound", None)]),
        ([{"task_ms": 0.5, "kernel_ms": 0.1, "runtime_ms": 9}], [("runtime_bound", None)]),
        ([{"task_ms": 1, "kernel_ms": 0.1}], [("idle_gpu", 0)]),
        ([{"kernel_ms": 7}, {"kernel_ms": 0.1}], [("idle_gpu", 1)]),
        ([{"task_ms": 3}, {"task_ms": 9}, {"task_ms": 3}], [("imbalance", None)]),
    ],
)
def test_findings_about_speed(load, settings, expected):
    run = load(*(node(at, len(settings), **own) for at, own in enumerate(settings)))
    assert run.findings["code", "node"].rows() == expected


def test_a_debug_build_is_a_finding(load):
    log = node(0, 1)
    log.add("RuntimeConfig", debug=1, bounds_checks=1)
    assert "a debug build, with bounds_checks on" in load(log).findings["message"].item()


def test_the_command_its_page_and_its_warning(cli, visit, tmp_path):
    heat = SAMPLES / "legate2507-heat-2n"
    done = cli("statistics", heat, "-o", "time.html")
    assert "heat.py:16" in done.stdout
    assert "85% of the messages" in done.stderr
    assert "slow_messages" not in cli("statistics", heat, "--message-threshold", "100000").stderr
    assert "slow_messages" in cli(heat, "--json", "--message-percentage", "50").stderr
    page = visit(tmp_path / "time.html")
    page.wait_for_selector(".figure .heatmaplayer image")
    assert page.locator(".js-plotly-plot").count() == 5
    assert strict_json(cli("statistics", RING, "--json").stdout)["messages"]["count"] == 0
