"""What changed between two runs."""

from conftest import RING, strict_json
from logwriter import MIB, SAMPLES

import profview

LEAK, MENDED = SAMPLES / "legate2606-leak-1n", SAMPLES / "legate2606-mended-1n"


def test_mending_a_leak_leads_with_the_peak(cli, visit, tmp_path):
    first = strict_json(cli("diff", LEAK, MENDED, "--json").stdout)["changes"][0]
    assert (first["what"], first["name"]) == ("peak", "node 0 system 0")
    assert round((first["before"] - first["after"]) / MIB) == 76
    assert (
        "-76 MiB"
        in cli("diff", LEAK, MENDED, "-o", "diff.html").stdout.split("Changes")[1].splitlines()[1]
    )
    visit(tmp_path / "diff.html").wait_for_selector("text=peak: node 0 system 0")
    cli("diff", MENDED, LEAK, "--fail-on", "leak", code=1)


def test_a_run_does_not_differ_from_itself(cli, ring):
    assert profview.diff(ring, ring).changes.is_empty()
    assert "Nothing changed" in cli("diff", RING, RING).stdout


def test_across_versions_and_numbers_of_nodes(ring):
    other = profview.load(SAMPLES / "legion2406-ring-2n")
    diff = profview.diff(ring, other)
    total = diff.changes.filter(what="peak", name="all system memory, dynamic")
    assert total["before"].item() == 96 * MIB
    moved = diff.changes.filter(what="copy_bytes", name="between nodes")["after"].item()
    assert moved == other.channel_overview.filter(route="between_nodes")["bytes"].item()
    assert not diff.changes["name"].str.contains("node 3").any()
    assert [trace.name for trace in diff.plot().data] == ["before", "after"]


def test_processes_match_though_their_ids_differ(load):
    before, after = (
        load(f"PID CMD RSS\n{pid} app {size}\n{pid} app {size}\n".encode())
        for pid, size in ((7, 100), (9, 300))
    )
    assert profview.diff(before, after).changes["name", "change"].rows() == [("app", 200 * 1024)]


def test_a_crash_is_no_improvement(cli):
    crashed = SAMPLES / "legate2606-oom-1n"
    changes = strict_json(cli("diff", MENDED, crashed, "--json").stdout)["changes"]
    assert [(row["what"], row["after"]) for row in changes] == [("peak", 63 * MIB)]
    assert "Out of memory" in cli("diff", LEAK, crashed).stdout
