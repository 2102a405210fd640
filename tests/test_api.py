"""`load`, `Run` and `run.plot`, as a notebook uses them."""

import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from conftest import RING, codes, strict_json
from logwriter import MIB, SAMPLES, Log, mem, simple

import profview

ROOT = Path(__file__).parent.parent


def test_files_globs_directories_and_lists_give_one_run(ring):
    files = sorted(RING.glob("*.prof"))
    for paths in ([str(RING / "*.prof")], files, [files], [map(os.fsencode, files)]):
        assert profview.load(*paths).summary() == ring.summary()


def test_every_table_of_many_rows_is_a_documented_attribute(ring):
    summaries = {"run", "counts", "step_totals", "typical_idle", "typical_efficiency"}
    for name in set(ring.table_names) - summaries:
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
    for chunks in zip(first.get_chunks(), second.get_chunks(), strict=True):
        assert len({chunk.to_numpy(allow_copy=False).ctypes.data for chunk in chunks}) == 1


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
        (lambda ring: profview.load(5), "by paths, not by int"),
        (lambda ring: profview.load(ring), "by paths, not by Run"),
        (lambda ring: profview.load(RING, start=1.5), 'with its unit, such as "1.5s"'),
        (lambda ring: profview.load(RING, start="1s", start_ns=5), "not both"),
        (lambda ring: profview.load(RING, stop="soon"), "not a time"),
        (lambda ring: profview.load(RING, stop_ns="1500"), "not a time"),
        (lambda ring: profview.load(RING, nodes=[1.5]), "a node must be a whole number"),
        (lambda ring: profview.load(RING, threads="two"), "threads must be"),
        (lambda ring: profview.load(RING, capacity=[1]), "capacity must be"),
        (lambda ring: profview.load(RING, interval="often"), "not a time"),
        (lambda ring: profview.load(RING, align_clocks="no"), "True or False"),
        (lambda ring: profview.load(RING, timezone=2), "timezone must be"),
        (lambda ring: profview.load(RING, columns=3), "columns must be"),
        (lambda ring: profview.load(RING, tables=3), "tables must be"),
        (lambda ring: profview.load(RING, source_root=3), "source_root must be"),
        (lambda ring: profview.load(RING, progress=True), "progress must be"),
        (lambda ring: profview.diff(ring, None), "by paths"),
        (lambda ring: profview.diff(ring, RING, nodes=0), "pass nodes to `load`"),
        (lambda ring: ring.table(["tasks"]), "must be a name"),
        (lambda ring: ring.holders(at=2), "or pass at_ns"),
        (lambda ring: ring.holders(at="2"), "not a time"),
        (lambda ring: ring.holders(0), "memory must be"),
        (lambda ring: ring.statistics_by(None), "by must be"),
        (lambda ring: ring.plot.memory(0), "memories must be"),
        (lambda ring: ring.plot.lines(top="3"), "top must be"),
        (lambda ring: ring.timeline("8s"), "height must be"),
        (lambda ring: ring.timeline(start="8s"), "goes from 0 ns to 1.8 s"),
        (lambda ring: ring.timeline(start="1s", stop="0.5s"), "holds nothing"),
        (lambda ring: ring.timeline(item=10**9), "has the id 1000000000"),
        (lambda ring: ring.timeline(item=-1), "has the id -1"),
        (lambda ring: ring.timeline(item="top"), "item must be"),
        (lambda ring: ring.timeline(item=0, stop="1ms"), "outside of the range"),
    ],
)
def test_a_wrong_argument_says_what_is_right(ring, call, said):
    with pytest.raises(profview.UsageError, match=said):
        call(ring)


def test_python_takes_times_as_the_command_does(ring, cli):
    flags = ["--start-trim", "1500000", "--stop-trim", "1.7s", "--call-threshold", "10us"]
    run = profview.load(RING, start="1500000", stop="1.7s", call_threshold="10us")
    assert run.summary() == strict_json(cli(RING, "--json", *flags).stdout)
    printed = strict_json(cli("memory", RING, "--json", "--at", "1.6s").stdout)["holders"]
    assert ring.holders(at="1.6s").to_dicts() == printed != []
    assert ring.holders(at_ns=16 * 10**8).to_dicts() == printed
    changes = profview.diff(RING, SAMPLES / "legion2603-ring-4n", nodes="0-1").changes
    printed = cli("diff", RING, SAMPLES / "legion2603-ring-4n", "--nodes", "0-1", "--json").stdout
    assert changes.to_dicts() == strict_json(printed)["changes"]


def test_each_id_has_its_name_beside_it():
    run = profview.load(SAMPLES / "legate2507-heat-2n")
    names = {
        kind: dict(run.table(kind).select("id", "name").iter_rows())
        for kind in ("processors", "memories", "channels", "tasks", "meta_tasks")
    }
    for table, column, known in [
        ("tasks", "processor", names["processors"]),
        ("instances", "memory", names["memories"]),
        ("copies", "src_memory", names["memories"]),
        ("copies", "channel", names["channels"]),
        ("waits", "task", names["tasks"] | names["meta_tasks"]),
    ]:
        frame = run.table(table)
        beside = frame.to_series(frame.get_column_index(column) + 1)
        assert beside.name == f"{column}_name"
        assert beside.to_list() == [known[key] for key in frame[column]] != []
    run.tasks.drop_in_place("processor_name")
    assert run.tasks["processor_name"][0] == "node 0 CPU 0"


def test_throughput_adds_up_to_the_channels_bytes(ring):
    assert ring.channel_throughput(37)["bytes"].sum() == pytest.approx(ring.channels["bytes"].sum())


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
    assert all(
        text in ring._repr_html_() for text in ("system memory, dynamic", "96 MiB", "36 copies")
    )


def test_the_reference_pages_match_the_code():
    subprocess.run([sys.executable, ROOT / "scripts" / "reference.py", "--check"], check=True)


def test_a_window_does_not_inflate_a_channel_rate(load):
    log = simple()
    log.copy(1000, 0, 1000, {"src": mem(), "dst": mem()})
    for window in ({}, {"start_ns": 10, "stop_ns": 13}):
        assert load(log, **window).channels["bytes_per_second"].item() == pytest.approx(1e9)
