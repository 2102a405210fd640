"""Odd choices, odd places to write, signals, and too little room."""

import os
import resource
import signal
import subprocess
import sys

import pytest
from conftest import COMMAND, RING, assert_same, codes, message
from logwriter import MID, NEW, OLD, Log, plain, proc, simple
from outputs import readable

import profview
from profview import units

pytestmark = pytest.mark.slow


def test_a_stored_trim_is_said_and_trips_strict(cli, write):
    cli("export", *write(simple()), "-o", "out", "--stop-trim", "150ns")
    assert "--stop-trim 150ns" in cli("out", "--json", "--max-memory", "1KiB").stderr
    cli("out", "--json", "--strict", code=1)
    wide = cli("out", "--json", "--stop-trim", "2min", "--max-memory", "1KiB", code=1)
    assert "stored_trim" not in wide.stderr


def test_a_chosen_node_that_the_run_lacks_is_named():
    run = profview.load(RING, nodes="0,7")
    assert "node 7, but the logs show a run of 4 nodes" in message(run, "unknown_nodes")
    assert "unknown_nodes" not in codes(profview.load(RING, nodes="0,3"))


def test_nodes_whose_ids_are_all_of_node_0_are_named(load):
    logs = [Log(node, 3) for node in range(3)]
    for log in logs:
        log.task(proc(0), 1, 2)
    said = message(load(*logs), "misplaced_ids")
    assert "of nodes 1" in said
    assert "the ids of node 0" in said
    assert "misplaced_ids" not in codes(load(simple(0, 2), simple(1, 2)))


@pytest.mark.parametrize("share", [0.3, 0.99])
def test_a_cut_copy_beside_its_whole_file_counts_once(load, share):
    whole = plain(MID)
    run = load(whole[: int(share * len(whole))], whole)
    assert "log_0.prof is a copy of" in message(run, "duplicate_file")
    assert run.complete
    assert run.tasks.equals(load(whole).tasks)


def test_a_shorter_log_of_another_run_is_no_copy(load):
    other = Log(finished=False)
    other.task(other.processor(), 100, 800)
    with pytest.raises(profview.MixedRunsError):
        load(simple(), other)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_dump_to_a_full_disk_fails():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*COMMAND, "dump", RING], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2
    assert done.stderr.startswith(b"profview: cannot print the records: No space left")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
@pytest.mark.parametrize("limit", [resource.RLIM_INFINITY, 1 << 40], ids=["free", "ulimit"])
def test_a_signal_ends_a_conversion_and_leaves_nothing(tmp_path, stop, limit):
    os.mkfifo(pipe := tmp_path / "pipe")

    def prepare():
        signal.signal(stop, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

    command = [*COMMAND, "export", pipe, "-o", "out"]
    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=prepare) as child, pipe.open("wb"):
        child.send_signal(stop)
        assert child.wait(timeout=60) == 128 + stop
    assert os.listdir(tmp_path) == ["pipe"]


def test_the_current_folder_is_filled_and_not_replaced(cli, ring, tmp_path):
    """It is as a new mount point is, which cannot be replaced either."""
    (tmp_path / "lost+found").mkdir()
    inode = tmp_path.stat().st_ino
    cli("export", RING / "legate_0.prof", RING.parent / "ps", "-o", ".")
    (tmp_path / "mine").write_text("keep me")
    cli("export", RING, "-o", ".", code=2)
    cli("export", RING, "-o", ".", "-f")
    assert tmp_path.stat().st_ino == inode
    names = {"lost+found", "mine", "nodes", "profview.json", "run.json", "tables"}
    assert set(os.listdir(tmp_path)) == names
    assert len(os.listdir(tmp_path / "nodes")) == len(os.listdir(RING))
    assert_same(profview.load(tmp_path), ring)


@pytest.mark.parametrize(
    ("words", "folder", "name"),
    [
        ([RING], ".", "profview.html"),
        ([RING], "new/", "profview.html"),
        (["statistics", RING], "new/", "profview.html"),
        (["export", RING, "--to", "perfetto"], "new/", "profview-trace.pftrace"),
    ],
)
def test_a_file_goes_into_the_folder_that_is_named(cli, tmp_path, words, folder, name):
    cli(*words, "-o", folder)
    assert os.listdir(tmp_path / folder) == [name]


@pytest.mark.parametrize("failure", ["bytearray(1 << 41)", "os.abort()"])
def test_memory_that_runs_out_after_loading_gives_the_way_out(tmp_path, failure):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 40, 1 << 40))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    program = (
        "import os; from profview import cli; from profview.cli import printing;"
        f"printing.print_json = lambda _: {failure}; cli.main()"
    )
    command = [sys.executable, "-c", program, RING, "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 2
    assert done.stderr.startswith("profview: ran out of memory")
    assert "--nodes" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_calls_share_their_threads_and_a_forked_child_has_its_own():
    program = """
import os, sys, profview
from profview.read.logs import open_run
tables = open_run([sys.argv[1]], {"threads": 3}, "metrics")
threads = set(os.listdir("/proc/self/task"))
assert len(threads) == 4 and len(tables["tasks"]) == 104
assert set(os.listdir("/proc/self/task")) == threads
if not os.fork():
    os._exit(len(tables["nodes"]))
assert os.waitstatus_to_exitcode(os.wait()[1]) == 4
"""
    subprocess.run([sys.executable, "-c", program, RING], check=True, timeout=60)


def test_deeply_nested_ranges_around_many_waits_keep_their_own_time(load):
    log, depth = Log(), 500
    cpu, end = log.processor(), 12 * depth
    waits = [(at + 2, at + 4, at + 5) for at in range(depth, end - depth, 10)]
    task = log.task(cpu, 0, end, waits=waits)
    for level in range(depth):
        log.add(
            "ApplicationCallInfo", start=level, stop=end - level, proc_id=cpu, fevent=task["fevent"]
        )
    running = dict(load(log).statistics["category", "running_ns"].rows())
    assert running == {"task": 0, "application": end - 3 * depth}


@pytest.mark.parametrize(
    ("text", "seconds"), [("2min", 120), ("1.5 h", 5400), ("3 days", 259200), ("2000000", 2)]
)
def test_a_time_is_read_in_every_unit_that_is_printed(text, seconds):
    assert units.parse_time(text, "us") == seconds * 10**9


def test_an_unclear_unit_of_time_is_refused():
    with pytest.raises(profview.UsageError, match=r"'2m' is not a time.*2min"):
        units.parse_time("2m", "us")


@pytest.mark.parametrize(("like", "source"), [(OLD, "cost"), (NEW, "cost$2.py:7")])
def test_a_dollar_ends_a_source_line_only_in_old_formats(load, like, source):
    log = Log(like=like)
    log.task(log.processor(), 1, 2, op_id=log.operation("cost$2.py:7"))
    assert load(log).tasks["source"].item() == source


def test_a_site_grows_in_proportion_to_the_number_of_processes(cli, tmp_path):
    def size(processes):
        rows = (f"{pid + 1} {1000 + at}\n" for at in range(8) for pid in range(processes))
        (tmp_path / "ps.txt").write_text("PID RSS\n" + "".join(rows))
        cli("ps.txt", "--archive", "-f", "-o", "site")
        return sum(len(readable(path)) for path in (tmp_path / "site/data").iterdir())

    assert size(20_000) < 5 * size(5_000)
