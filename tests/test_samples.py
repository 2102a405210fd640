"""Samples as people record them: each tool's own output, with a header and without."""

import json
from pathlib import Path

import pytest
from conftest import codes, message, strict_json
from logwriter import MIB, SAMPLES

import profview

CASES = Path(__file__).parent / "cases/samples"
# The cases that have no header, and cannot be read without these.
COLUMNS = {
    "nvidia-smi-noheader": (
        "timestamp,utilization.gpu,utilization.memory,memory.used,memory.free,"
        "temperature.gpu,power.draw"
    ),
    "ps-grep": "user,pid,comm:16,%mem,rss=,vsz",
}
GREPPED = CASES / "ps-grep/mem.log"


def leaks(run):
    return run.findings.filter(code="leak")


def truth(name):
    return json.loads((CASES / name / "truth.json").read_text())


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_a_case_has_its_true_figures(name):
    file, *flags = truth(name)["args"]
    interval = float(flags[1]) if flags else None
    run = profview.load(CASES / name / file, interval=interval, columns=COLUMNS.get(name))
    seen = {
        "leaking": not leaks(run).is_empty(),
        "bytes_per_second": pytest.approx(leaks(run)["bytes_per_second"].max() or 0, rel=0.2),
        "peak_bytes": pytest.approx(run.memories["peak_bytes"].max(), abs=1),
        "memories": len(run.memories),
    }
    assert truth(name)["samples"] == {key: seen[key] for key in truth(name)["samples"]}


@pytest.mark.parametrize("name", COLUMNS)
def test_columns_that_the_values_do_not_tell_are_asked_for(cli, name):
    refusal = " ".join(cli(CASES / name / truth(name)["args"][0], code=2).stderr.split())
    assert "has no header before it; name the columns, as in --columns" in refusal


@pytest.mark.parametrize(
    "name",
    [
        "top/leak.txt",
        "top/leak-mebibytes.txt",
        "proc/leak.txt",
        "ps/leak-aux-grep.txt",
        "ps/leak-mpirun.txt",
    ],
)
def test_each_tool_shows_the_same_leak(name):
    run = profview.load(SAMPLES / name)
    assert leaks(run)["bytes_per_second"].item() == pytest.approx(16 * MIB, rel=0.15)
    assert codes(run) == {}


def test_a_launchers_prefix_names_the_rank():
    run = profview.load(CASES / "nvidia-smi-two-hosts/srun-l.csv")
    assert run.memories["name"].to_list() == ["rank 0: GPU 0", "rank 1: GPU 0"]
    assert leaks(run)["memory_name"].item() == "rank 1: GPU 0"


def test_the_unit_of_free_is_named_or_stated():
    path = SAMPLES / "free/wide-mebibytes.txt"
    assumed, stated = profview.load(path), profview.load(path, columns="total[MiB]")
    assert "is read in MiB" in message(assumed, "assumed_columns")
    assert (codes(stated), stated.memories["capacity_bytes"].item()) == (
        {"no_clock": 1},
        24102 * MIB,
    )
    assert stated.samples.equals(assumed.samples)
    human = profview.load(SAMPLES / "free/human.txt")
    assert (codes(human), human.memories["capacity_bytes"].item()) == (
        {"no_clock": 1},
        23 * 1024 * MIB,
    )


def test_an_export_keeps_what_the_columns_read(cli, tmp_path):
    cli("export", GREPPED, "-o", "out", "--columns", COLUMNS["ps-grep"])
    stored = strict_json(cli("out", "--json").stdout)
    assert max(memory["peak_bytes"] for memory in stored["memories"]) == 2991718400
    with pytest.raises(profview.UsageError, match="export the text again"):
        profview.load(tmp_path / "out", columns="pid,rss")


def test_columns_must_name_a_size():
    with pytest.raises(profview.UsageError, match="must name a size"):
        profview.load(GREPPED, columns=["pid", "comm"])
