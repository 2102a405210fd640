"""Each node is linked and measured alone, whichever log holds its records."""

import os
from pathlib import Path

import pytest
from conftest import RING, assert_same, contents
from logwriter import MIB, SAMPLES, Log, event, mem, proc
from loops import loop

import profview
from profview.read import plan

CIRCUIT = SAMPLES / "legion2603-circuit-gpu-4n"


def park(monkeypatch):
    monkeypatch.setattr(plan, "kept_bytes", lambda *_: 0)


def scratch_files(folder):
    links = (Path("/proc/self/fd", name) for name in os.listdir("/proc/self/fd"))
    return [link for link in links if link.exists() and link.readlink().is_relative_to(folder)]


@pytest.mark.parametrize("sample", [RING, CIRCUIT, SAMPLES / "legate2507-heat-2n"])
@pytest.mark.parametrize("options", [{}, {"align_clocks": True, "nodes": "1-3", "stop": "2s"}])
def test_parked_nodes_give_the_same_tables_and_site(monkeypatch, tmp_path, sample, options):
    def opened(name):
        run = profview.load(sample, **options)
        (tmp_path / name).mkdir()
        run._tables.with_events().write_timeline(tmp_path / name)
        return run

    kept = opened("kept")
    park(monkeypatch)
    assert_same(opened("parked"), kept)
    assert contents(tmp_path / "parked") == contents(tmp_path / "kept")


def test_long_curves_of_parked_nodes_give_the_same_results(monkeypatch, write):
    """Each node's live bytes have over 1,024 points, so they are stored in several parts."""
    programs = [loop(lambda _: 1, 1500, 4096, legate=True, node=it, nodes=2)[0] for it in (0, 1)]
    paths = write(*programs)
    kept = profview.load(paths)
    park(monkeypatch)
    parked = profview.load(paths)
    assert_same(parked, kept)
    assert "leak" in parked.findings["code"]
    for bins in (None, 7):
        assert parked.memory_utilization("kind", bins).equals(kept.memory_utilization("kind", bins))


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it looks at open files")
def test_only_a_run_without_room_uses_a_scratch_file(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    small = profview.load(RING, threads=1)
    assert scratch_files(tmp_path) == []
    park(monkeypatch)
    large = profview.load(RING, threads=1)
    assert (len(scratch_files(tmp_path)), os.listdir(tmp_path)) == (1, [])
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    assert profview.load(RING, threads=1).summary() == small.summary() == large.summary()


def test_a_run_that_does_not_fit_has_the_same_critical_path(monkeypatch):
    whole = profview.load(CIRCUIT, tables="critical_path").critical_path
    monkeypatch.setenv("PROFVIEW_MEMORY_LIMIT", "4MiB")
    for threads in (1, 16):
        assert profview.load(CIRCUIT, threads=threads).critical_path.equals(whole)
    monkeypatch.setattr(plan, "kept_bytes", lambda *_: None)
    with pytest.raises(profview.TooLargeError):
        profview.load(CIRCUIT, tables="critical_path")


@pytest.fixture(params=["kept", "parked"])
def logs(request, monkeypatch):
    """Four nodes. An operation's id modulo four is the node that owns it."""
    if request.param == "parked":
        park(monkeypatch)
    logs = [Log(node, 4) for node in range(4)]
    for log in logs:
        log.processor()
        log.memory()
    return logs


@pytest.mark.parametrize("loaded", [[0, 1, 2, 3], [0, 2, 3]])
def test_a_chain_of_slices_is_followed_through_logs_that_own_none_of_it(load, logs, loaded):
    launch, slice_, point = 401, 406, 411
    logs[2].operation("app.py:7", op_id=launch, parent_id=4)
    logs[3].add("SliceOwner", op_id=slice_, parent_id=launch)
    logs[0].add("SliceOwner", op_id=point, parent_id=slice_)
    logs[2].task(proc(2), 10, 20, op_id=point)
    logs[0].task(proc(0), 5, 8, record="MetaInfo", op_id=point)
    run = load(*(logs[node] for node in loaded))
    assert run.tasks["source"].to_list() == run.meta_tasks["source"].to_list() == ["app.py:7"]
    assert run.operations.select("op_id", "node", "launch_op_id", "parent_op_id").rows() == [
        (point, 0, launch, 4),
        (launch, 2, None, 4),
        (slice_, 3, launch, 4),
    ]


def test_commands_name_the_line_of_the_runtimes_work_for_another_node(cli, write, logs, tmp_path):
    logs[2].operation("app.py:7", op_id=402, parent_id=4)
    logs[0].task(proc(0), 5, 8, record="MetaInfo", op_id=402)
    paths = write(*logs)
    cli("export", *paths, "--to", "perfetto", "-o", tmp_path / "trace.json")
    assert "app.py:7" in (tmp_path / "trace.json").read_text()
    assert "app.py:7" in cli("statistics", *paths, "--by", "source", "--json").stdout


def test_a_cycle_of_slices_across_nodes_ends(load, logs):
    for node in range(3):
        logs[node].add("SliceOwner", op_id=400 + node, parent_id=400 + (node + 1) % 3)
    logs[3].task(proc(3), 10, 20, op_id=400)
    assert len(load(*logs).operations) == 3


def test_an_instance_is_found_and_used_whichever_node_logged_it(load, logs):
    """Node 0 made it, node 1 logged it, it lies in node 2's memory, and node 3 copies into it."""
    uid = logs[1].instance(mem(2), 3 * MIB, 10, 100, inst_uid=event(9, 0))
    logs[2].instance(mem(2), MIB, 20, 90)
    logs[0].add("PhysicalInstLayoutDesc", inst_uid=uid, field_id=5, fspace_id=6)
    logs[2].add("PhysicalInstRegionDesc", inst_uid=uid, ispace_id=7, fspace_id=6, tree_id=8)
    logs[3].add("FieldDesc", unique_id=6, field_id=5, name="charge")
    logs[3].operation("app.py:9", op_id=404, parent_id=4)
    logs[3].copy(MIB, 30, 40, {"dst": mem(2), "dst_inst": uid, "dst_fid": 5}, op_id=404)
    run = load(*logs)
    instance = run.instances.filter(uid=uid).row(0, named=True)
    assert (instance["node"], instance["fields"]) == (1, "charge")
    assert (instance["last_use_ns"], instance["last_write_source"]) == (40, "app.py:9")
    assert run.copy_fields.select("dst_instance", "dst_field").row(0) == (instance["id"], "charge")
    assert run.memories["peak_bytes"].to_list() == [0, 0, 4 * MIB, 0]
    assert run.holders(at_ns=50).select("holder", "bytes").row(0) == ("app.py:9", 3 * MIB)


def test_time_that_two_logs_give_one_processor_or_channel_counts_once(load, logs):
    for log, start in [(logs[0], 10), (logs[1], 20)]:
        log.task(proc(2), start, start + 20)
        log.copy(MIB, start, start + 20, {"src": mem(3), "dst": mem(2)})
    run = load(*logs)
    assert run.processors.select("tasks", "busy_ns").rows() == [(0, 0), (0, 0), (2, 30), (0, 0)]
    assert run.channels.select("transfers", "bytes", "busy_ns").rows() == [(2, 2 * MIB, 30)]


def test_the_quantiles_of_all_messages_are_exact(load, logs):
    latencies = [1_000_000 + 7 * step for step in range(200)] + [-5, 0, 3]
    for at, latency in enumerate(latencies):
        receiver = logs[1 + at % 3]
        sent = {"spawn": 5_000_000 - latency, "creator": event(1, 0)}
        receiver.task(proc(receiver.node), 5_000_000, 5_000_001, record="MessageInfo", **sent)
    run = load(*logs)
    shift = dict(run.clocks.select("node", "offset_ns").rows())
    aligned = sorted(time + shift[1 + at % 3] - shift[0] for at, time in enumerate(latencies))
    figures = run.messages.select("count", "min_ns", "median_ns", "p99_ns", "max_ns").row(0)
    assert figures == (203, aligned[0], aligned[101], aligned[200], aligned[202])


def test_only_many_logs_are_spilled_and_not_one_among_small_files():
    def kept(sizes):
        return plan.kept_bytes(sizes, threads=2, available=8000 * MIB, level="metrics")

    assert kept([300 * MIB] * 4) is None
    assert kept([300 * MIB] * 5) == kept([0] * 5) == plan.REPORT_BYTES
    assert kept([300 * MIB, *[MIB] * 12]) == 1000 * MIB
