"""RMM's log, and samples from nvidia-smi and ps."""

import gzip
import re
from datetime import datetime, timedelta, timezone

import pytest
from conftest import codes, message, strict_json
from logwriter import MIB, SAMPLES, simple

import profview

RMM = "Thread,Time,Action,Pointer,Size,Stream\n"


def found(run, code):
    return run.findings.filter(code=code).rows(named=True)


def test_rmm_leak_though_all_is_freed_at_exit():
    run = profview.load(SAMPLES / "rmm/rmm-leak.dev0.csv")
    assert run.memories["capacity_model", "peak_bytes"].row(0) == ("dynamic", 1024 * MIB)
    assert len(found(run, "leak")) == 1
    assert "--capacity" in found(run, "out_of_memory")[0]["message"]
    limited = profview.load(SAMPLES / "rmm/rmm-leak.dev0.csv", capacity="1GiB")
    assert found(limited, "out_of_memory")[0]["cause"] == "capacity"


def test_rmm_fragmentation(cli):
    done = cli(SAMPLES / "rmm/rmm-fragment.dev0.csv", "--capacity", "256MiB", "--json")
    (only,) = strict_json(done.stdout)["findings"]
    assert (only["cause"], only["largest_hole_bytes"]) == ("fragmentation", 4 * MIB)


@pytest.mark.parametrize("name", ["rmm/rmm-steady.dev0.csv", "nvidia-smi/steady-nounits.csv"])
def test_a_steady_program_has_no_finding(name):
    assert profview.load(SAMPLES / name).findings.is_empty()


def test_rmm_holders_midnight_and_a_free_with_no_allocation(load):
    rows = """7,23:59:59.000000,allocate,0x100,100,0
8,23:59:59.500000,free,0x900,50,0
8,00:00:01.000000,allocate,0x200,30,0x2
7,00:00:02.000000,free,0x100,100,0
"""
    run = load((RMM + rows).encode())
    assert (run.duration_ns, run.memories["peak_bytes"].item()) == (3 * 10**9, 130)
    assert codes(run) == {"unmatched_free": 1}
    assert run.holders(by="stream")["holder", "bytes"].rows() == [
        ("stream 0x0", 100),
        ("stream 0x2", 30),
    ]
    assert run.holders(by="thread")["holder"].to_list() == ["thread 7", "thread 8"]


def test_the_oldest_rmm_format(load):
    rows = "09:15:02:000001,allocate,0x10,64,0\n09:15:02:000003,free,0x10,64,0\n"
    run = load(("Time,Action,Pointer,Size,Stream\n" + rows).encode())
    assert run.instances["size_bytes", "duration_ns"].rows() == [(64, 2000)]


def test_a_gpu_leak_has_a_time_to_full():
    run = profview.load(SAMPLES / "nvidia-smi/leak.csv")
    (leak,) = found(run, "leak")
    assert run.memories["capacity_model", "capacity_bytes"].row(0) == ("static", 143771 * MIB)
    room = 143771 * MIB - run.memories["peak_bytes"].item()
    assert leak["time_to_full_ns"] == pytest.approx(1e9 * room / leak["bytes_per_second"], rel=0.01)
    (process,) = found(profview.load(SAMPLES / "nvidia-smi/leak-apps.csv"), "leak")
    assert "1400" in process["memory"]
    assert process["bytes_per_second"] == pytest.approx(leak["bytes_per_second"], rel=0.1)


def test_a_missing_value_is_null(load):
    rows = "index, memory.used [MiB]\n0, 5 MiB\n0, [N/A]\n0, 6 MiB\n"
    assert load(rows.encode()).samples["bytes"].to_list() == [5 * MIB, None, 6 * MIB]


def test_ps_with_an_interval_and_without():
    leaks = found(profview.load(SAMPLES / "ps/two-ranks-30s.txt", interval=30), "leak")
    assert [round(row["bytes_per_second"] / MIB, 1) for row in leaks] == [2.3, 2.3]
    assert all("virtual" in row["message"] for row in leaks)
    (leak,) = found(profview.load(SAMPLES / "ps/three-ranks.txt"), "leak")
    assert (leak["memory"], leak["bytes_per_second"]) == ("pid:21695", None)
    assert leak["bytes_per_sample"] == pytest.approx(5 * MIB, rel=0.05)


@pytest.mark.parametrize(("zone", "start"), [("+02:00", 5), ("Europe/Helsinki", 5), ("UTC", 0)])
def test_samples_share_a_profiles_axis(load, zone, start):
    zero = datetime(2026, 1, 5, 12, tzinfo=timezone(timedelta(hours=2)))
    log = simple()
    log.add("ZeroTime", zero_time=int(zero.timestamp()) * 10**9)
    log.instance(log.memory(), 8 * MIB, 10**9, 60 * 10**9)
    rows = (
        f"{zero + timedelta(seconds=at):%a %b %d %H:%M:%S %Y}\nPID CMD RSS\n9 app x {at * 4096}\n"
        for at in range(5, 60)
    )
    run = load(log, "".join(rows).encode(), timezone=zone)
    assert run.samples["time_ns"][0] == start * 10**9
    assert ("unaligned_samples" in codes(run)) == (not start)
    (leak,) = found(run, "leak")
    assert (leak["memory_name"], leak["outside_legion"]) == ("app (pid 9)", True)


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines()).encode()


def cells(line):
    return re.split(r", ?", line) if "," in line else line.split()


SAVED = {
    "crlf": each_line(lambda line: line + "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "semicolons": each_line(lambda line: ";".join(cells(line))),
    "tabs": each_line(lambda line: "\t".join(cells(line))),
    "quotes": each_line(lambda line: ",".join(f'"{cell}"' for cell in cells(line))),
    "blank rows": each_line(lambda line: line + "\n"),
    "other output": each_line(lambda line: "My run, second try\n" + line),
    "gzip": lambda text: gzip.compress(text.encode()),
}
CLEAN = [
    "rmm/rmm-leak.dev0.csv",
    "nvidia-smi/leak.csv",
    "nvidia-smi/leak-apps.csv",
    "ps/three-ranks.txt",
]


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("name", CLEAN)
def test_a_saved_file_gives_the_same_result(load, name, how):
    text = (SAMPLES / name).read_text()
    clean, saved = load(text.encode()), load(SAVED[how](text))
    for table in ("memories", "findings", "samples", "instances"):
        assert saved.table(table).equals(clean.table(table))
    assert codes(saved) == codes(clean)


@pytest.mark.parametrize("name", CLEAN)
def test_a_cut_last_line_is_named(load, name):
    text = (SAMPLES / name).read_text().rstrip()
    run = load(text[:-12].encode())
    assert f"line {text.count(chr(10)) + 1} is cut short" in message(run, "skipped_line")
    assert len(found(run, "leak")) == 1


def test_a_spoiled_value_is_named(load):
    run = load(
        (RMM + "1,09:00:00.1,allocate,0x10,64,0\n1,09:00:00.2,allocate,0x90,1.6E+07,0\n").encode()
    )
    assert 'line 3 has "1.6E+07" for a size' in message(run, "skipped_line")


@pytest.mark.parametrize("name", CLEAN)
def test_the_page_and_the_gates(cli, visit, tmp_path, name):
    assert " grows " in cli(SAMPLES / name, "--fail-on", "leak", code=1).stdout
    page = visit(tmp_path / "profview.html")
    assert page.locator(".finding[data-code=leak] .curve").first.is_visible()


def test_a_load_that_is_then_held_is_no_leak(load):
    rows = [f"1,09:00:00.{at:02},allocate,{(at + 1) << 24:#x},{16 * MIB},0\n" for at in range(20)]
    frees = [row.replace("09:00", "09:10").replace("allocate", "free") for row in rows]
    assert load("".join([RMM, *rows, *frees]).encode()).growth["verdict"].item() == "plateau"


def test_what_is_freed_later_was_in_the_way_though_its_allocation_is_not_logged(load):
    rows = [
        "allocate,0x1000,100",
        "allocate,0x1384,100",
        "allocate failure,0x0,500",
        "free,0x1064,800",
    ]
    run = load("".join([RMM, *(f"1,09:00:00.1,{row},0\n" for row in rows)]).encode(), capacity=1000)
    assert run.failures["cause"].item() == "capacity"


def test_a_climb_that_ends_at_the_capacity_is_a_leak(load):
    rows = (f"0, {min(1000, 20 * at)} MiB, 1000 MiB\n" for at in range(100))
    assert found(load(("index, memory.used, memory.total\n" + "".join(rows)).encode()), "leak")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (
            "timestamp, pid, used_memory",
            "2026/01/05 10:00:{0:02}.000, 77, {1} MiB\n2026/01/05 10:00:{0:02}.002, 77, 8000 MiB\n",
        ),
        ("name, memory.used", "T4, {1} MiB\nA100, 8000 MiB\n"),
    ],
)
def test_gpus_that_the_rows_do_not_name_stay_apart(load, header, rows):
    run = load((f"{header}\n" + "".join(rows.format(at, 100 * at) for at in range(1, 30))).encode())
    assert run.growth["verdict"].to_list() == ["leak", "level"]


def test_the_end_of_summer_time_and_a_log_with_no_values(load):
    rows = (f"2026/10/25 02:{minute}:00.000, 0, [N/A]\n" for minute in ("40", "50", "00", "10"))
    run = load(("timestamp, index, memory.used\n" + "".join(rows)).encode())
    assert (run.duration_ns, codes(run)) == (30 * 60 * 10**9, {"no_values": 1})
