"""Real logs against the figures of an independent reader."""

import gzip
import json

import polars as pl
import pytest
from conftest import CORPUS, RING, codes, corpus, message
from logwriter import MIB, SAMPLES, Log
from polars.testing import assert_frame_equal

import profview

FOLDERS = [SAMPLES, *([CORPUS] if CORPUS else [])]
RUNS = [path.parent for folder in FOLDERS for path in sorted(folder.glob("*/expected.json"))]
KINDS = {2: "system", 3: "registered", 5: "zero_copy", 6: "framebuffer", 14: "gpu_dynamic"}


@pytest.mark.parametrize("folder", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_run_has_its_expected_figures(folder):
    expected = json.loads((folder / "expected.json").read_text())
    run = profview.load(folder / name for name in expected["files"])
    summary = run.summary()

    for key in (
        "records",
        "tasks",
        "gpu_tasks",
        "instances",
        "copies",
        "copy_bytes",
        "unresolved_copies",
        "fills",
    ):
        assert summary["counts"][key] == expected[key], key
    assert [(file["records"], file["status"] == "truncated") for file in summary["files"]] == [
        (file["records"], file["cut"]) for file in expected["files"].values()
    ]
    assert (
        dict(run.record_counts.group_by("record").agg(pl.sum("count")).rows())
        == expected["record_counts"]
    )
    columns = ("kind", "capacity_model", "declared_capacity_bytes", "instances", "peak_bytes")
    assert {
        row["id"]: [row[key] for key in columns] for row in summary["memories"] if row["instances"]
    } == {
        key: [
            KINDS[row["kind"]],
            row["capacity_model"],
            row["declared_capacity"],
            row["instances"],
            row["peak_bytes"],
        ]
        for key, row in expected["memories"].items()
    }
    for name in ("tasks", "instances", "copies", "fills"):
        assert len(run.table(name)) == expected[name]
    assert (
        run.copy_fields["bytes"].sum() == run.copies["size_bytes"].sum() == expected["copy_bytes"]
    )

    crashed = (folder / "stderr.txt").exists()
    assert run.complete is not crashed
    if not crashed:
        assert set(codes(run)) <= {"unresolved_copy", "clock_skew"}
        assert run.waits["task"].null_count() == 0
        # Only the call that places the top-level task is made from outside any task.
        assert run.calls["caller"].null_count() <= 1


def test_the_ring_keeps_its_unresolved_copies_on_their_channels(ring):
    assert codes(ring) == {"unresolved_copy": 36}
    assert message(ring, "unresolved_copy").startswith("36 copies name an instance")
    unresolved = ring.copies.filter("unresolved")
    assert len(unresolved) == 36
    assert unresolved["channel"].null_count() == 0
    assert ring.channels.filter(kind="copy")["transfers"].sum() == 82
    ends = ring.copy_fields.filter(
        (pl.col("src_match") == "not_logged") | (pl.col("dst_match") == "not_logged")
    )
    assert set(ends["copy"]) == set(unresolved["id"])


def test_the_ring_never_measures_dynamic_bytes_against_static_capacity(ring):
    system = ring.memory_overview.filter(kind="system")
    assert dict(system.select("capacity_model", "capacity_bytes").rows()) == {
        "static": 64 * MIB,
        "dynamic": 96 * MIB,
        "combined": 160 * MIB,
    }
    assert system.filter(capacity_model="static")["fullest_name"].item() == "node 1 system 0"
    for by in ("memory", "node", "kind"):
        assert ring.memory_utilization(by)["utilization"].max() == 1


def test_operations_get_names_and_source_lines(ring):
    found = ring.tasks.group_by("name", "source").len().rows()
    assert set(found) >= {
        ("produce", "ring.cc: produce", 24),
        ("consume", "ring.cc: exchange", 24),
        ("top", None, 4),
    }
    launches = ring.tasks.filter(name="produce").join(ring.operations, on="op_id")["launch_op_id"]
    assert set(ring.operations.filter(pl.col("op_id").is_in(launches.implode()))["name"]) == {
        "produce"
    }


def test_instances_get_regions_and_fields(ring):
    attached = ring.instances.filter(size_bytes=24 * MIB)
    assert attached.select("operation", "region", "fields").unique().rows() == [
        ("Attach", "attached input", "value")
    ]
    assert ring.instances["region"].null_count() == 94 - 16


def test_copies_resolve_only_with_both_of_their_nodes():
    folder = corpus("public-cunumeric-gpu-2n")
    assert profview.load(folder).copies["unresolved"].sum() == 0
    alone = profview.load(folder, nodes=[0])
    assert alone.copies["unresolved"].sum() > 0
    assert {*alone.copy_fields["src_match"], *alone.copy_fields["dst_match"]} == {
        "matched",
        "node_not_loaded",
    }


def test_busy_time_is_running_time_without_waits(ring):
    log = Log.read("legion2309-ring-4n/legate_0.prof")
    top = max(log.of("TaskInfo"), key=lambda task: task["stop"] - task["start"])
    waits = [
        wait["wait_end"] - wait["wait_start"]
        for wait in log.of("TaskWaitInfo")
        if wait["op_id"] == top["op_id"]
    ]
    assert ring.tasks.filter(op_id=top["op_id"])["running_ns"].item() == top["stop"] - top[
        "start"
    ] - sum(waits)
    # Nothing overlaps on these processors, so the union is the sum.
    work = pl.concat(
        [table.select("processor", "running_ns") for table in (ring.tasks, ring.meta_tasks)]
    )
    assert dict(work.group_by("processor").sum().rows()) == dict(
        ring.processors.select("id", "busy_ns").rows()
    )


def test_an_external_thread_is_listed_but_is_not_work():
    run = profview.load(SAMPLES / "legion2603-circuit-gpu-4n")
    thread = run.tasks.filter(kind="external_thread")
    assert thread["name"].to_list() == ["External Thread"]
    assert run.processors.filter(id=thread["processor"].item())["busy_ns"].item() == 0
    assert "External Thread" not in run.task_totals["name"]


@pytest.mark.parametrize(
    "folder", [RING, SAMPLES / "legion2603-circuit-gpu-4n"], ids=lambda path: path.name
)
def test_threads_compression_and_order_change_no_table(folder, write):
    paths = sorted(path for path in folder.iterdir() if path.suffix != ".json")
    reference = profview.load(paths, threads=1)
    others = [
        profview.load(paths[::-1], threads=7),
        profview.load(
            write(*(gzip.decompress(paths[index].read_bytes()) for index in (2, 0, 3, 1)))
        ),
    ]
    for other in others:
        for name in reference.table_names:
            paths_dropped = (
                run.table(name).drop("path", "file", strict=False) for run in (reference, other)
            )
            assert_frame_equal(*paths_dropped, check_exact=True)
        assert_frame_equal(reference.memory_utilization("kind"), other.memory_utilization("kind"))
        assert_frame_equal(
            reference.processor_utilization("node"), other.processor_utilization("node")
        )
