"""Damaged, missing and foreign files: keep what can be read, and say what is missing."""

import gzip
import os
import zlib
from bisect import bisect_right

import pytest
from conftest import RING, codes, message, strict_json
from logwriter import MIB, NEW, OLD, SAMPLES, Log, plain, simple

import profview

DATA = plain(OLD)
ENDS = Log.read(OLD).ends
OTHERS = [(RING / f"legate_{node}.prof").read_bytes() for node in (1, 2, 3)]
OTHER_RECORDS = 3046 + 3056 + 3041


def first_file(run):
    return (
        run.files.filter(run.files["path"].str.ends_with("log_0.prof"))
        .select("status", "records", "offset")
        .row(0)
    )


def test_packing_and_naming_change_nothing(both, cli, tmp_path, ring):
    members = b"".join(gzip.compress(DATA[at : at + 50_001]) for at in range(0, len(DATA), 50_001))
    for packed in (DATA, members, gzip.compress(DATA) + bytes(5000)):
        run = both(packed, *OTHERS)
        assert (run.summary()["counts"], run.complete) == (ring.summary()["counts"], True)

    folder = tmp_path / os.fsdecode(b"my [logs] \xff")
    folder.mkdir()
    for name, content in zip(("a b.txt", "c.gz", "d", "e.log"), (DATA, *OTHERS), strict=True):
        (folder / name).write_bytes(content)
    (folder / "notes.txt").write_text("not a log")
    (folder / "job.out").touch()
    assert codes(profview.load(folder)) == {"unresolved_copy": 36, "plain_output": 1}
    assert "12,859 records" in cli(folder, "--details").stdout
    assert "12,859 records" in cli(f"{RING}/*.prof", "--details").stdout
    piped = cli("/dev/stdin", *sorted(RING.glob("*.prof"))[1:], "--json", input=gzip.compress(DATA))
    assert strict_json(piped.stdout)["counts"] == ring.summary()["counts"]


def test_a_cut_record_keeps_every_whole_one_before_it(both):
    run = both(DATA[: ENDS[2999] + 9], *OTHERS)
    assert first_file(run) == ("truncated", 3000, ENDS[2999])
    assert run.summary()["counts"]["records"] == 3000 + OTHER_RECORDS
    assert not run.complete
    assert run.diagnostics.filter(code="truncated_file")["offset"].item() == ENDS[2999]


@pytest.mark.parametrize("tail", [b"", bytes(100_000)], ids=["cut", "zeroed"])
def test_a_cut_gzip_stream_keeps_what_inflates(both, tail):
    packed = gzip.compress(DATA)[:30_000].rstrip(b"\0")
    whole = bisect_right(ENDS, len(zlib.decompressobj(31).decompress(packed)))
    assert first_file(both(packed + tail, *OTHERS)) == ("truncated", whole, ENDS[whole - 1])


def test_a_bad_gzip_checksum_keeps_every_record(both):
    packed = bytearray(gzip.compress(DATA))
    packed[-6] ^= 1
    run = both(packed, *OTHERS)
    assert first_file(run) == ("truncated", 3716, len(DATA))
    assert "checksum" in message(run, "truncated_file")


def test_a_zeroed_tail_is_no_records(both, load):
    run = both(DATA[: ENDS[2999]] + bytes(MIB), *OTHERS)
    assert first_file(run) == ("truncated", 3000, ENDS[2999])
    assert "NUL bytes" in message(run, "truncated_file")

    for sample in (OLD, NEW):
        log = Log.read(sample)
        index = [name for name, _ in log.records].index("InstTimelineInfo")
        for lost in (1, 9, 30, 50) if sample == NEW else (6, 9, 30, 50):
            run = load(plain(sample)[: log.ends[index] - lost] + bytes(4096))
            assert first_file(run) == ("truncated", index, log.ends[index - 1])
            assert len(run.instances) == 0


@pytest.mark.parametrize(
    ("content", "status", "said"),
    [
        (bytes(3 * MIB), "zeroed", "holds only NUL bytes"),
        (b"", "empty", "crashes or is killed"),
        (gzip.compress(b""), "empty", "is empty"),
        (DATA[:2000], "truncated", "cut inside its header"),
        (DATA[:10], "truncated", "cut inside its header"),
        (gzip.compress(DATA)[:5], "truncated", "gzip"),
        (DATA.replace(b"{id:4,", b"{id:x,", 1), "unreadable", "damaged header"),
        (DATA.replace(b"\n", b"\r\n"), "unreadable", "line ends"),
        (b"Dear user,\n", "foreign", "a text file"),
        (b"[0 - 7f] 0.1 {2}{legion_spy}: Processor 1d00 1\n", "foreign", "a Legion Spy log"),
        (b"[0 - 7f] 0.1 {2}{legion_prof}: Prof Task Info 1\n", "foreign", "text-mode"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_with_no_records_does_not_hide_the_others(both, content, status, said):
    run = both(content, *OTHERS)
    assert first_file(run)[:2] == (status, 0)
    assert run.summary()["counts"]["records"] == OTHER_RECORDS
    assert said in message(run, f"{status}_file")
    assert "log_0.prof" in message(run, f"{status}_file")
    assert (codes(run)["missing_nodes"], run.complete) == (1, False)


def test_a_stray_text_file_leaves_the_run_complete(both):
    run = both(b"hello\n", DATA, *OTHERS)
    assert (codes(run)["foreign_file"], run.complete) == (1, True)


@pytest.mark.parametrize("sample", ["legate2503-oom-1n", "legate2606-oom-1n"])
def test_start_up_tables_alone_are_not_an_idle_run(both, sample):
    run = both(plain(f"{sample}/legate_0.prof"))
    assert not run.complete
    assert "no tasks" in message(run, "startup_only")
    assert run.memories["peak_is_lower_bound"].all()


def test_a_log_that_never_shut_down_is_incomplete(both):
    run = both(simple(finished=False))
    assert (codes(run), run.complete) == ({"unfinished_run": 1}, False)


def test_an_undeclared_id_stops_the_file_and_is_named(both):
    run = both(DATA[: ENDS[2999]] + (777).to_bytes(4, "little") + DATA[ENDS[2999] :], *OTHERS)
    assert first_file(run) == ("truncated", 3000, ENDS[2999])
    assert f"record id 777, which its header does not declare, at byte {ENDS[2999]:,}" in message(
        run, "truncated_file"
    )


def test_the_same_content_counts_once(both, ring):
    run = both(DATA, *OTHERS, gzip.compress(DATA))
    assert run.files["status"].to_list() == ["ok", "duplicate", "ok", "ok", "ok"]
    assert run.summary()["counts"] == ring.summary()["counts"]
    assert (codes(run)["duplicate_file"], run.complete) == (1, True)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ("legion2406-ring-2n", "from a run of 2 nodes"),
        ("legion2603-circuit-gpu-4n", "both claim node 0"),
    ],
)
def test_two_runs_are_refused_and_grouped(cli, other, reason):
    folders = (SAMPLES / "legion2603-ring-4n", SAMPLES / other)
    with pytest.raises(profview.MixedRunsError, match="different runs"):
        profview.load(*folders)
    first, *groups = cli(*folders, code=2).stderr.splitlines()
    assert reason in first or "from a run of 4 nodes" in first
    assert sorted(sum(group.count(folder.name) for folder in folders[:1]) for group in groups) == [
        0,
        4,
    ]


def test_nodes_that_never_ran_together_are_pointed_out(both):
    logs = [simple(node, 2) for node in (0, 1)]
    for log, hour in zip(logs, (0, 1), strict=True):
        log.add("ZeroTime", zero_time=hour * 3600 * 10**9)
    assert codes(both(*logs)) == {"mixed_runs": 1}


def test_missing_nodes_are_named_and_left_out_of_every_denominator(both):
    run = both(DATA, OTHERS[2])
    assert "nodes 1-2" in message(run, "missing_nodes")
    assert run.memory_overview.filter(kind="system")["capacity_bytes"].to_list() == [
        32 * MIB,
        48 * MIB,
        80 * MIB,
    ]
    assert run.processor_overview["processors"].to_list() == [2, 2]
    assert not run.complete


def test_nothing_readable_exits_2_with_each_files_reason(cli, write):
    paths = [*write(b"", bytes(9), b"text"), "absent.prof"]
    with pytest.raises(profview.NothingReadableError):
        profview.load(paths)
    done = cli(*paths, code=2)
    for said in (
        "0.prof is empty",
        "1.prof holds only NUL",
        "2.prof is not a",
        "absent.prof cannot be read: no such file",
    ):
        assert said in done.stderr
    assert done.stdout == ""


def test_a_flushed_crash_gives_no_confident_peak(both, cli):
    path = SAMPLES / "legate2507-oom-flushed-1n" / "legate_0.prof"
    run = both(path.read_bytes())
    assert run.summary()["run"].items() >= {"complete": False, "live_instances": 512}.items()
    assert run.memories.select("peak_bytes", "peak_is_lower_bound").row(0) == (192, True)
    assert len(run.unfinished_instances) == codes(run)["live_instances"] == 512
    said = "lower bound; 512 allocations"
    assert said in cli(path, "--details").stdout
    assert "peak at least 192 B" in cli(path).stdout
    assert said in run._repr_html_()
    for figure in (run.plot.overview, run.plot.memory, run.plot.heatmap):
        assert said in figure().layout.title.text


def test_a_flipped_bit_in_one_gzip_file_does_not_stretch_the_run(load):
    files = [path.read_bytes() for path in sorted((SAMPLES / "legion2603-ring-4n").glob("*.gz"))]
    whole = load(*files).duration_ns
    for at in range(20_000, len(files[1]), 500):
        damaged = bytearray(files[1])
        damaged[at] ^= 4
        assert load(files[0], damaged, *files[2:]).duration_ns <= 2 * whole


def test_a_node_with_only_start_up_tables_is_not_idle(both):
    dead = Log(1, 2, finished=False)
    dead.processor()
    run = both(simple(0, 2), dead)
    assert run.processors["utilization"].to_list() == [0.8, None]
    assert run.processor_overview.select("processors", "utilization").rows() == [(1, 0.8)]


def test_files_in_different_formats_are_doubted(both):
    assert "another format" in message(both(simple(0, 2), simple(1, 2, like=OLD)), "mixed_runs")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("id_at", "value_at"), [(4, 4), (12, 12), (4, 12), (0, 120), (12, 300)])
def test_the_record_of_shutdown_inside_others_loses_almost_nothing(tmp_path, pack, id_at, value_at):
    """Legion writes that one without its lock. The offsets are from the start of a record."""
    whole, log = plain(NEW), Log.read(NEW)
    at = [name for name, _ in log.records].index("CalibrationErr")
    start, end = log.ends[at - 1], log.ends[at]
    rest, target = whole[:start] + whole[end:], log.ends[len(log.ends) // 2] - (end - start)
    first, second = target + id_at, target + value_at
    parts = rest[:first], whole[start : start + 4], rest[first:second], whole[start + 4 : end]
    (tmp_path / "a.prof").write_bytes(pack(b"".join(parts) + rest[second:]))
    status, records = profview.load(tmp_path / "a.prof").files.select("status", "records").row(0)
    assert status == "ok"
    assert 0 <= len(log.ends) - records <= (0 if id_at == value_at else 8)
