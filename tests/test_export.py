"""Parquet, Perfetto and DuckDB, each read back."""

import json
import shutil
from collections import Counter
from pathlib import Path

import duckdb
import polars as pl
import pytest
from conftest import RING, assert_same, message, strict_json
from logwriter import SAMPLES

import profview
from profview.tables import ADDED_COLUMNS

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(
    "name",
    [
        RING.name,
        "legate2507-heat-2n",
        "legate2507-oom-flushed-1n",
        "legate2606-mixed-1n",
        "legate2606-fragmented-1n",
        "legion2309-crashed-4n",
        "rmm",
        "ps",
    ],
)
def test_a_parquet_folder_opens_with_equal_results(cli, tmp_path, name):
    cli("export", SAMPLES / name, "--to", "parquet", "-o", "out")
    direct, stored = profview.load(SAMPLES / name), profview.load(tmp_path / "out")
    assert_same(stored, direct)
    for table in direct.table_names:
        assert pl.read_parquet(tmp_path / "out" / "tables" / f"{table}.parquet").equals(
            direct.table(table).drop(*ADDED_COLUMNS.get(table, ()))
        ), table


def test_a_folder_keeps_its_event_graph_and_works_from_disk(cli, tmp_path, monkeypatch):
    folder = SAMPLES / "legion2603-circuit-gpu-4n"
    direct = profview.load(folder, tables="critical_path")
    tight = {"PROFVIEW_MEMORY_LIMIT": "6MiB"}
    cli("export", folder, "-o", "out", env=tight)
    assert strict_json(cli("out", "--json", env=tight).stdout) == direct.summary()
    cli("out", "--archive", env=tight)
    monkeypatch.setenv(*tight.popitem())
    stored = profview.load(tmp_path / "out")
    assert_same(stored, direct)
    assert stored.critical_path.equals(direct.critical_path)


def test_a_folder_remembers_how_it_was_read(cli, tmp_path):
    cli("export", RING, "-o", "out", "--start-trim", "1500000", "--nodes", "1-2")
    stored, choices = profview.load(tmp_path / "out"), {"start_ns": 15 * 10**8, "nodes": [1, 2]}
    direct = profview.load(RING, **choices)
    assert stored.tasks.equals(direct.tasks)
    assert "`--start-trim 1.5s --nodes 1-2`" in message(stored, "stored_trim")
    assert_same(profview.load(tmp_path / "out", **choices), direct)
    assert profview.load(tmp_path / "out", nodes=1).nodes["node"].to_list() == [1]


def test_a_damaged_table_costs_only_its_node(cli, tmp_path):
    cli("export", RING, "-o", "out")
    (table,) = (tmp_path / "out").glob("nodes/legate_2*/Meta.parquet")
    table.write_bytes(table.read_bytes()[:-200])
    run = profview.load(tmp_path / "out")
    assert (run.nodes["node"].to_list(), run.complete) == ([0, 1, 3], False)
    assert "Meta.parquet has changed" in message(run, "unreadable_file")


def test_format_1_as_it_was_stored_still_opens(tmp_path):
    shutil.unpack_archive(STORED / "parquet-1.tar.gz", tmp_path, filter="data")
    stored, direct = (
        profview.load(tmp_path / "parquet-1"),
        profview.load(SAMPLES / "legate2507-chain-1n"),
    )
    for table in ("tasks", "instances", "copies", "calls", "uses", "critical_path"):
        assert stored.table(table).equals(direct.table(table))
    manifest = tmp_path / "parquet-1" / "profview.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(profview.NothingReadableError, match="upgrade"):
        profview.load(tmp_path / "parquet-1")


def test_a_trace_has_named_tracks_counters_and_copies(cli, ring, tmp_path):
    cli("export", RING, "--to", "perfetto", "-o", "trace.json")
    events = strict_json((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {
        (row["pid"], row["tid"]): row["args"]["name"]
        for row in events
        if row["name"] == "thread_name"
    }
    slices = sorted((row for row in events if row["ph"] == "X"), key=lambda row: row["ts"])
    ends = Counter()
    for row in slices:
        track = tracks[row["pid"], row["tid"]]
        assert round(row["ts"] * 1000) >= ends[track]
        ends[track] = round(row["ts"] * 1000) + round(row["dur"] * 1000)
    copies = {row["args"]["id"]: row["args"]["bytes"] for row in slices if row["cat"] == "copy"}
    assert copies == dict(ring.copies["id", "size_bytes"].rows())
    for name, peak in ring.memories.filter(pl.col("instances") > 0)["name", "peak_bytes"].rows():
        assert (
            max(row["args"]["bytes"] for row in events if (row["ph"], row["name"]) == ("C", name))
            == peak
        )


def test_duckdb_holds_the_tables(cli, ring, tmp_path):
    cli("export", RING, "--to", "duckdb", "-o", "it's [a] run/a.duckdb")
    with duckdb.connect(tmp_path / "it's [a] run/a.duckdb") as database:
        copies = database.sql("FROM copies")
        assert copies.fetchall() == ring.copies.select(copies.columns).rows()
        assert all(name.endswith("_name") for name in set(ring.copies.columns) - {*copies.columns})
        database.sql("CREATE TABLE mine AS SELECT 1")
    cli("export", RING, "--to", "duckdb", "-o", "it's [a] run/a.duckdb", "-f", code=2)


@pytest.mark.parametrize("form", ["parquet", "perfetto", "duckdb"])
def test_only_our_own_export_is_replaced_and_only_by_force(cli, tmp_path, form):
    (tmp_path / "mine").write_text("DUCK precious")
    cli("export", RING, "--to", form, "-o", "mine", "-f", code=2)
    assert (tmp_path / "mine").read_text() == "DUCK precious"
    cli("export", RING, "--to", form, "-o", "out")
    assert "pass -f" in cli("export", RING, "--to", form, "-o", "out", code=2).stderr
    cli("export", RING, "--to", form, "-o", "out", "-f")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine", "out"]
