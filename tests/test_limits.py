"""Limits, overflow and interruption."""

import gzip
import os
import resource
import signal
import subprocess
import sys

import pytest
from conftest import COMMAND, codes, message
from logwriter import MIB, Log, mem, proc, simple

import profview

pytestmark = pytest.mark.slow


def altered(change):
    log = simple(1, 2)
    change(log)
    return log


CASES = {
    "header of more than 1,048,576 bytes": lambda log: log.opening.append("x" * 2 * MIB),
    "record of more than 256 fields": lambda log: log.declared.update(
        Wide=(99, [["a", "b", "1"]] * 257)
    ),
    "field of more than 4,096 bytes": lambda log: log.declared.update(
        Big=(99, [["a", "b", str(2**70)]])
    ),
    "string of more than 16,777,216 bytes": lambda log: log.add("TaskKind", name="x" * 17 * MIB),
    "point of more than 64 dimensions": lambda log: log.of("MaxDimDesc")[0].update(max_dim=2**31),
    "run of more than 65,536 nodes": lambda log: log.of("MachineDesc")[0].update(
        num_nodes=2**32 - 1
    ),
    "a field of more than": lambda log: log.of("ProcDesc")[0].update(
        uuid_size=2**32 - 1, cuda_device_uuid=b"x"
    ),
}


@pytest.mark.parametrize("said", CASES)
def test_a_limit_stops_one_file_and_says_which(both, said):
    run = both(simple(0, 2), altered(CASES[said]))
    assert said in message(run, "limit_exceeded")
    assert "log_1.prof" in message(run, "limit_exceeded")
    assert run.memories["peak_bytes"][0] == MIB
    assert not run.complete


def swollen(node, nodes, mebibytes):
    """A small gzip file that inflates to many copies of one valid record."""
    log = simple(node, nodes)
    record = log.encode("MetaInfo", {"proc_id": proc(node), "start": 1, "stop": 2})
    return gzip.compress(bytes(log)) + gzip.compress(record * (MIB // len(record))) * mebibytes


def test_a_decompression_bomb_is_refused_early(both):
    run = both(simple(0, 2), swollen(1, 2, 3000))
    assert "compression ratio" in message(run, "limit_exceeded")
    assert run.files["status"].to_list() == ["ok", "unreadable"]


@pytest.mark.parametrize(
    "text",
    [b"MemoryError\n", b"no reader knows this\r", b"\n", b"one line without an end "],
    ids=["errors", "unknown", "blank", "endless"],
)
def test_text_that_inflates_too_far_is_refused_too(load, text):
    run = load(simple(), gzip.compress(text * (MIB // len(text))) * 300)
    assert "compression ratio" in message(run, "limit_exceeded")
    assert run.files["status"].to_list() == ["ok", "unreadable"]


def test_the_limit_spares_text_that_is_short_or_not_compressed(load):
    end = b"PID RSS\n7 100\n"
    for text in (gzip.compress(b"\r\n" * 3_000_000 + end), b"\n" * 5_000_000 + end):
        assert load(text).files["status"].to_list() == ["ok"]


def test_records_that_are_not_kept_count_towards_the_limit_too(load):
    log = simple(1, 2)
    log.declared.update(Unknown=(99, [["a", "unsigned", "4"]]))
    records = log.encode("Unknown", {"a": 1}) * (MIB // 8)
    run = load(simple(0, 2), gzip.compress(bytes(log)) + gzip.compress(records) * 300)
    assert "compression ratio" in message(run, "limit_exceeded")


def test_available_memory_bounds_the_whole_run_and_drops_no_file(load, monkeypatch):
    monkeypatch.setenv("PROFVIEW_MEMORY_LIMIT", "8MiB")
    assert load(simple(0, 2), swollen(1, 2, 28)).files["status"].to_list() == ["ok", "ok"]
    with pytest.raises(profview.TooLargeError, match="PROFVIEW_MEMORY_LIMIT"):
        load(simple(0, 2), swollen(1, 2, 200))
    for nodes, mebibytes in [(4, 28), (200, 1)]:
        run = load(*(swollen(node, nodes, mebibytes) for node in range(nodes)), threads=64)
        assert run.files["status"].to_list() == ["ok"] * nodes


def test_sums_of_sizes_and_times_do_not_wrap(both):
    log = Log()
    for index in range(12):
        log.instance(log.memory(index % 3, capacity=2**64 - 1), 2**64 - 1, 0, 2**61 - 1)
        log.copy(2**63, -(2**61) + 1, 2**61 - 1, {"src": mem(), "dst": mem()})
        log.task(log.processor(index), 0, 2**61 - 1)
    log.task(proc(), 2**63 - 1, 2**63 - 1)
    run = both(log)
    most = 2**63 - 1
    assert run.summary()["counts"]["copy_bytes"] == most
    assert set(run.memories["peak_bytes"]) == {most}
    assert run.processor_overview.select("busy_ns", "utilization").row(0) == (most, 1)
    assert run.task_totals["running_ns"].item() == most
    assert codes(run).items() >= {"implausible_size": 24, "disordered_times": 1}.items()


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (COMMAND, 130),
        (
            [sys.executable, "-c", "import profview, sys; profview.load(sys.argv[1])"],
            -signal.SIGINT,
        ),
    ],
    ids=["command", "load"],
)
def test_ctrl_c_ends_a_load_that_would_never_finish(tmp_path, command, code):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)

    def heed_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    options = {"cwd": tmp_path, "stderr": subprocess.DEVNULL, "preexec_fn": heed_ctrl_c}
    with subprocess.Popen([*command, pipe], **options) as child, pipe.open("wb") as feed:
        feed.write(bytes(simple()))
        feed.flush()
        child.send_signal(signal.SIGINT)
        assert child.wait(timeout=60) == code


def test_4096_nodes_fit_one_screen_with_few_descriptors(cli, write):
    folder = write(*(simple(node, 4096) for node in range(4096)))[0].parent
    done = cli(folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    assert "on 4,096 nodes" in done.stdout.splitlines()[0]
    assert len(done.stdout.splitlines()) < 24
