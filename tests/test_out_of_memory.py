"""Allocation errors in a job's output."""

import itertools
import re

import pytest
from logwriter import MIB, SAMPLES

import profview


def text(name):
    return (SAMPLES / name / "stderr.txt").read_text()


def failures(run):
    return run.findings.filter(code="out_of_memory").rows(named=True)


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize(
    ("name", "held"),
    [("legate2503-oom-1n", 59), ("legate2507-oom-1n", 60), ("legate2606-oom-1n", 60)],
)
def test_a_full_memory(name, held, alone):
    (found,) = failures(profview.load(SAMPLES / name / ("stderr.txt" if alone else "")))
    assert (found["cause"], found["source"], found["bytes"]) == (
        "capacity",
        "leak.py:12",
        held * MIB,
    )
    assert found["memory"] == "0x1e00000000000000"


def test_a_fragmented_memory(cli):
    folder = SAMPLES / "legate2606-fragmented-1n"
    run = profview.load(folder)
    (found,) = failures(run)
    assert found["cause"] == "fragmentation"
    sizes = [found[key] for key in ("requested_bytes", "largest_hole_bytes", "outside_bytes")]
    assert sizes == [16 * MIB, MIB, 5 * MIB]
    assert sum(run.plot.address_space().data[0].x) == 30
    assert re.search(r"in use +█.*·.*█.*\nrequest +█{18} 16 MiB", cli("memory", folder).stdout)


def test_without_addresses_free_bytes_leave_the_cause_unknown(load):
    (found,) = failures(
        load(re.sub(r"at address \w+ ", "", text("legate2606-fragmented-1n")).encode())
    )
    assert found["cause"] == "unknown"
    assert "no addresses" in found["message"]


def test_legions_own_error_beside_empty_logs():
    run = profview.load(SAMPLES / "legion2309-crashed-4n")
    assert failures(run)[0]["cause"] == "unknown"
    assert "eager pool" in failures(run)[0]["message"]
    assert not run.complete


@pytest.mark.parametrize(
    "dress",
    [
        "[1,0]<stderr>:{}",
        "0: {}",
        "\x1b[31m{}\x1b[0m",
        "{}\r",
        "2026-12-25T05:00:00.1Z {}",
        "{}\nstep 7",
    ],
)
def test_launchers_and_colours_change_nothing(load, dress):
    clean = text("legate2606-oom-1n")
    dressed = "".join(dress.format(line) + "\n" for line in clean.splitlines())
    assert failures(load(dressed.encode())) == failures(load(clean.encode()))


def test_interleaved_ranks_keep_their_own_holders(load):
    other = (
        text("legate2606-fragmented-1n")
        .replace("[0 - ", "[1 - ")
        .replace("memory 1e0000", "memory 1e0001")
    )
    lines = itertools.zip_longest(
        text("legate2606-oom-1n").splitlines(), other.splitlines(), fillvalue=""
    )
    found = failures(load("\n".join(itertools.chain(*lines)).encode()))
    assert sorted((row["node"], row["cause"], row["source"], row["bytes"]) for row in found) == [
        (0, "capacity", "leak.py:12", 60 * MIB),
        (1, "fragmentation", "fragment.py:7", 30 * MIB),
    ]


def test_an_instance_listed_twice_counts_once(load):
    doubled = re.sub(r"(.*Instance .*\n)", r"\1\1", text("legate2606-oom-1n"))
    assert failures(load(doubled.encode()))[0]["bytes"] == 60 * MIB


@pytest.mark.parametrize(
    ("name", "truth"),
    [("legate2606-oom-1n", "capacity"), ("legate2606-fragmented-1n", "fragmentation")],
)
def test_a_cut_text_never_gives_a_wrong_cause(load, name, truth):
    whole = text(name)
    cuts = range(whole.index("for region"), len(whole), 211)
    assert {failures(load(whole[:cut].encode()))[0]["cause"] for cut in cuts} == {"unknown", truth}
