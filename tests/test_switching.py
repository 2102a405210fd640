"""`legion_prof`'s command lines, with the name swapped."""

import json

import pytest
from conftest import RING, strict_json
from logwriter import MIB, SAMPLES, Log, simple


@pytest.mark.parametrize(
    ("words", "made"),
    [
        ("archive -o out --levels 3 --zstd-compression=5 --branch-factor 2", "out/index.html"),
        ("--archive -f -o out --min-tile-size 9 -v", "out/index.html"),
        ("trace -o out.json", "out.json"),
        ("--trace --output out.json --force", "out.json"),
        ("duckdb -o out.db --nodes 0,2-3 --call-threshold 5", "out.db"),
    ],
)
def test_modes_that_write(cli, tmp_path, words, made):
    done = cli(*words.split(), *RING.glob("*.prof"))
    assert (tmp_path / made).is_file()
    assert ("note: --" in done.stderr) == ("archive" in words)


def test_statistics_as_a_flag_and_with_a_trim(cli):
    assert (
        "Mapper calls"
        in cli(RING, "--statistics", "--start-trim", "1400000", "--stop-trim", "1600000").stdout
    )


def test_trimming_keeps_an_instance_that_is_alive_across_the_edge(cli, write):
    log = simple()
    log.instance(log.memory(), 4 * MIB, 500, 9000)
    found = strict_json(cli(*write(log), "--json", "--start-trim", "2", "--stop-trim", "5").stdout)
    assert (found["run"]["duration_ns"], found["counts"]["tasks"]) == (3000, 0)
    assert (found["memories"][0]["peak_bytes"], found["memories"][0]["mean_bytes"]) == (
        4 * MIB,
        4 * MIB,
    )


@pytest.mark.parametrize(
    "sample", ["legion2309-ring-4n/legate_1.prof", "legate2606-mixed-1n/legate_0.prof"]
)
def test_a_dump_has_every_record_in_order(cli, sample):
    dumped = [
        json.loads(line).popitem() for line in cli("dump", SAMPLES / sample).stdout.splitlines()
    ]
    log = Log.read(sample)
    assert [name for name, _ in dumped] == [name for name, _ in log.records]
    assert [values for name, values in dumped if name == "TaskInfo"] == log.of("TaskInfo")


def test_a_dump_of_a_cut_or_foreign_file(cli, write):
    cut, foreign = write(bytes(simple())[:-3], b"hello\n")
    assert "is cut" in cli("--dump", cut).stderr
    cli("dump", foreign, code=2)


@pytest.mark.parametrize(("mode", "advice"), [("legacy", "--archive"), ("nvtxw", "perfetto")])
def test_modes_that_are_gone_say_what_to_use(cli, mode, advice):
    assert advice in cli(mode, RING, code=2).stderr


def test_help_is_not_crowded(cli):
    text = cli("--help", env={"COLUMNS": "150"}).stdout
    assert "critical-path" in text
    assert not any(
        word in text for word in ("nvtxw", "--levels", "profview dump", "profview attach")
    )


def test_a_command_after_a_flag_or_with_a_slip(cli):
    assert "Mapper calls" in cli("--nodes", "0,1", "statistics", RING).stdout
    assert "did you mean statistics" in cli("statistic", RING, code=2).stderr
