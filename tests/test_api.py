"""`load`, `Run` and `run.plot`, as a notebook uses them."""

import os
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import polars as pl
import pytest
from conftest import RING, codes
from logwriter import MIB, SAMPLES, Log, mem, simple

import profview

ROOT = Path(__file__).parent.parent


def test_files_globs_directories_and_lists_give_one_run(ring):
    files = sorted(RING.glob("*.prof"))
    for paths in ([str(RING / "*.prof")], files, [files], [map(os.fsencode, files)]):
        assert profview.load(*paths).summary() == ring.summary()


def test_every_table_of_many_rows_is_a_documented_attribute(ring):
    for name in set(ring.table_names) - {"run", "counts"}:
        table = getattr(ring, name)
        assert name in dir(profview.Run)
        assert f"run.columns({name!r})" in getattr(profview.Run, name).__doc__
        assert isinstance(table, pl.DataFrame)
        assert list(ring.columns(name)) == table.columns
        assert all(ring.columns(name).values())
        assert ring.scan(name).collect().equals(table)


def test_an_empty_table_keeps_its_types(ring):
    empty = profview.load(SAMPLES / "legate2606-oom-1n" / "legate_0.prof")
    assert len(empty.copies) == 0
    assert all(empty.table(name).schema == ring.table(name).schema for name in ring.table_names)


def test_polars_shares_the_cores_buffers(ring):
    first, second = (pl.DataFrame(ring._tables["meta_tasks"])["start_ns"] for _ in range(2))
    assert len({column.to_numpy(allow_copy=False).ctypes.data for column in (first, second)}) == 1


def test_a_subset_of_nodes_leaves_the_others_out_of_every_sum():
    run = profview.load(RING, nodes="0,2-3")
    assert run.summary()["run"]["nodes_loaded"] == [0, 2, 3]
    assert run.complete
    assert codes(run)["skipped_nodes"] == 1
    assert (
        run.memory_overview.filter(kind="system", capacity_model="static")["capacity_bytes"].item()
        == 48 * MIB
    )
    assert set(run.processors["node"]) == {0, 2, 3}
    assert "node_not_loaded" in run.copy_fields["src_match"]


def test_a_window_keeps_what_is_alive_across_its_edges(load):
    log = simple()
    log.instance(log.memory(), 4 * MIB, 0, 300)
    run = load(log, start_ns=300, stop_ns=500)
    assert run.instances.select("ready_ns", "destroy_ns", "duration_ns").rows() == [
        (200, 1000, 200)
    ]
    assert run.memories.select("peak_bytes", "mean_bytes").row(0) == (MIB, MIB)
    assert run.tasks["running_ns"].item() == run.duration_ns == 200
    assert run.processors["utilization"].item() == 1


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda ring: profview.load(RING, nodes=[9]), "the run has 4 nodes"),
        (lambda ring: profview.load(RING, nodes="3-1"), "0,2-5"),
        (lambda ring: profview.load(RING, start_ns=10**12), "which lasts 1.8 s"),
        (lambda ring: profview.load(RING, threads=0), "from 1"),
        (lambda ring: profview.load([]), "no logs"),
        (lambda ring: ring.table("copys"), "choose from"),
        (lambda ring: ring.memory_utilization("rack"), '"memory", "node" or "kind"'),
        (lambda ring: ring.processor_utilization(bins=0), "bins must be"),
        (lambda ring: ring.plot.memory("nowhere"), "no memory 'nowhere'"),
        (lambda ring: ring.plot.heatmap("tpu"), "choose from cpu"),
    ],
)
def test_a_wrong_argument_says_what_is_right(ring, call, said):
    with pytest.raises(profview.UsageError, match=said):
        call(ring)


def test_throughput_adds_up_to_the_channels_bytes(ring):
    assert ring.channel_throughput(37)["bytes"].sum() == pytest.approx(ring.channels["bytes"].sum())


def test_the_overview_shares_one_time_axis_and_tells_static_from_dynamic(ring):
    traces = {trace.name: trace for trace in ring.plot.overview().data}
    assert {"CPU ×4", "static", "dynamic", "between nodes"} <= set(traces)
    assert len({traces[name].yaxis for name in ("CPU ×4", "static", "between nodes")}) == 3
    assert {trace.xaxis for trace in traces.values()} == {None}
    assert max(traces["dynamic"].y) == 96
    assert traces["dynamic"].fillpattern.shape
    assert not traces["static"].fillpattern.shape


def test_a_memory_plot_keeps_a_one_nanosecond_peak_beside_the_capacity(load):
    log = Log()
    log.instance(log.memory(), MIB, 0, 10**10)
    log.instance(log.memory(), 31 * MIB, 12345, 12346)
    live, capacity = load(log).plot.memory("node 0 system 0").data
    assert (max(live.y), set(capacity.y)) == (32, {64})


def test_figures_do_not_grow_with_the_log(load):
    def size(instances):
        log = Log()
        memory, processor = log.memory(), log.processor()
        for index in range(instances):
            log.instance(memory, 1000 + index % 777, 1000 * index, 1000 * index + 1500)
            log.task(processor, 1000 * index, 1000 * index + index % 999)
        plot = load(log).plot
        return sum(len(figure().to_json()) for figure in (plot.overview, plot.memory, plot.heatmap))

    assert size(20_000) < 1.3 * size(500)


def test_one_odd_node_in_a_thousand_shows_in_the_heat_map(load):
    logs = [simple(node, 1000) for node in range(1000)]
    logs[617].of("TaskInfo")[0]["stop"] = 101
    logs[243].of("InstTimelineInfo")[0]["size"] = 64 * MIB
    busy, full = load(*logs).plot.heatmap().data
    assert len(busy.y) == 100
    assert [band for band, row in zip(busy.y, busy.z, strict=True) if row[60] == 0] == [
        "nodes 610–619"
    ]
    assert [band for band, row in zip(full.y, full.z, strict=True) if row[60] == 1] == [
        "nodes 240–249"
    ]


def test_a_run_shows_its_summary_in_jupyter(ring):
    assert "104 tasks" in repr(ring)
    assert all(text in ring._repr_html_() for text in ("system, dynamic", "96 MiB", "36 copies"))


def test_the_example_notebook_runs():
    path = ROOT / "examples" / "utilization.ipynb"
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(
        notebook, timeout=120, resources={"metadata": {"path": path.parent}}
    ).execute()
    shown = [
        kind
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        for kind in output.get("data", {})
    ]
    assert shown.count("application/vnd.plotly.v1+json") >= 4


def test_the_reference_pages_match_the_code():
    subprocess.run([sys.executable, ROOT / "scripts" / "reference.py", "--check"], check=True)


def test_a_window_does_not_inflate_a_channel_rate(load):
    log = simple()
    log.copy(1000, 0, 1000, {"src": mem(), "dst": mem()})
    for window in ({}, {"start_ns": 10, "stop_ns": 13}):
        assert load(log, **window).channels["bytes_per_second"].item() == pytest.approx(1e9)
