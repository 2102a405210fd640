"""What changed between two runs."""

import json

import pytest
from conftest import RING, case, strict_json
from logwriter import MIB, SAMPLES
from loops import TICK, Program

import profview
from profview.cli import slowdown
from profview.reporters import changes as change_tables
from profview.reporters.pairing import pairs

LEAK, FIXED = SAMPLES / "legate2606-leak-1n", SAMPLES / "legate2606-mended-1n"


def test_fixing_a_leak_leads_with_the_peak(cli, visit, tmp_path):
    first = strict_json(cli("diff", LEAK, FIXED, "--json").stdout)["changes"][0]
    assert (first["what"], first["name"]) == ("peak", "node 0 system 0")
    assert round((first["before"] - first["after"]) / MIB) == 76
    assert (
        "-76 MiB"
        in cli("diff", LEAK, FIXED, "-o", "diff.html").stdout.split("Changes")[1].splitlines()[1]
    )
    visit(tmp_path / "diff.html").wait_for_selector("text=peak: node 0 system 0")
    cli("diff", FIXED, LEAK, "--fail-on", "leak", code=1)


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
    changes = strict_json(cli("diff", FIXED, crashed, "--json").stdout)["changes"]
    assert [(row["what"], row["after"]) for row in changes] == [("peak", 63 * MIB)]
    assert "Out of memory" in cli("diff", LEAK, crashed).stdout


def program(*lines, steps=10):
    """Tasks back to back. Each line is its number, its task, and that task's milliseconds."""
    made = Program()
    tasks = {name: 2 + at for at, name in enumerate(sorted({line[1] for line in lines}))}
    for name, task in tasks.items():
        made.log.add("TaskKind", task_id=task, name=name)
    for number, name, length in lines * steps:
        op = made.log.operation(f"app.py:{number}", parent_id=made.top, kind=1)
        start, made.now = made.now, made.now + length * TICK
        made.log.task(made.processor, start, made.now, op_id=op, task_id=tasks[name])
    return made


def test_costs_follow_the_lines_that_an_edit_moved(write):
    before = write(program((5, "fill", 1), (6, "solve", 2), (7, "sum", 3), (8, "norm", 1)))
    after = write(program((5, "sort", 4), (6, "fill", 1), (7, "solve", 9), (8, "sum", 3)))
    diff = profview.diff(before, after)
    costs = diff.changes.filter(what="line_cost")
    assert costs["name", "edit", "before", "after"].rows() == [
        ("app.py:6 → app.py:7", "moved", 20 * TICK, 90 * TICK),
        ("app.py:5", "added", 0, 40 * TICK),
        ("app.py:8", "removed", 10 * TICK, 0),
    ]
    assert diff.changes["what", "before_name", "after_name"].row(0) == (
        "line_cost",
        "app.py:6",
        "app.py:7",
    )
    assert diff.wall_time.filter(working=True)["change_ns"].sum() == 100 * TICK
    assert diff.wall_time.filter(part="tasks")["before_ns"].item() == 70 * TICK


def test_a_slower_first_call_changes_no_cost_and_trips_no_gate(write, cli):
    cold = Program()
    for length in [500] + [2] * 9:
        op = cold.log.operation("app.py:5", parent_id=cold.top, kind=1)
        start, cold.now = cold.now, cold.now + length * TICK
        cold.log.task(cold.processor, start, cold.now, op_id=op, task_id=1)
    (before,), (after,) = write(program((5, "step", 2))), write(cold)
    diff = profview.diff(before, after)
    assert diff.changes.filter(what="line_cost").is_empty()
    assert diff.wall_time.filter(part="warm_up")["change_ns"].item() == 498 * TICK
    assert (
        "app.py:5"
        not in cli("diff", before, after, "--max-slowdown", "1%").stdout.split("In the")[0]
    )


def line(source, functions, operations=10, size=MIB, share=0.1):
    file, number = source.split(":")
    return {
        "source": source,
        "file": file,
        "number": int(number),
        "functions": functions.split(),
        "operations": operations,
        "written_bytes": size,
        "copy_bytes": 0,
        "share": share,
    }


EDITS = {
    "more steps": (
        [line("a:1", "add", 10), line("a:2", "add", 20)],
        [line("a:1", "add", 20), line("a:2", "add", 40)],
        {("a:1", "a:1", None), ("a:2", "a:2", None)},
    ),
    "the amounts tell namesakes apart": (
        [line("a:1", "add", size=8), line("a:2", "add")],
        [line("a:1", "add")],
        {("a:1", None, "removed"), ("a:2", "a:1", "moved")},
    ),
    "lines change places": (
        [line("a:1", "add", size=8), line("a:2", "add"), line("a:3", "sum")],
        [line("a:1", "sum"), line("a:2", "add"), line("a:3", "add", size=8)],
        {("a:1", "a:3", "moved"), ("a:2", "a:2", None), ("a:3", "a:1", "moved")},
    ),
    "one line becomes two": (
        [line("a:1", "copy"), line("a:2", "sum")],
        [line("a:1", "less"), line("a:2", "where", share=0.5), line("a:3", "sum")],
        {(None, "a:1", "added"), ("a:1", "a:2", "rewritten"), ("a:2", "a:3", "moved")},
    ),
    "a renamed file": (
        [line("a:1", "add"), line("a:2", "sum"), line("lib:1", "dot")],
        [line("b:1", "add"), line("b:3", "sum"), line("lib:1", "dot")],
        {("a:1", "b:1", None), ("a:2", "b:3", "moved"), ("lib:1", "lib:1", None)},
    ),
    "another program": (
        [line("a:1", "add")],
        [line("b:1", "dot")],
        {("a:1", None, "removed"), (None, "b:1", "added")},
    ),
    "tasks in one release, API calls in the other": (
        [line("a:1", "cn::BinaryOpTask"), line("a:2", "cn::UnaryOpTask", 3)],
        [line("a:2", "add"), line("a:3", "sqrt", 3)],
        {("a:1", "a:2", "moved"), ("a:2", "a:3", "moved")},
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_lines_pair_by_what_they_do(edit):
    before, after, expected = EDITS[edit]
    assert set(pairs(before, after)) == expected
    assert {pair[:2] for pair in pairs(after, before)} == {(now, was) for was, now, _ in expected}


def test_one_program_is_not_edited_by_a_new_release():
    for release in ("2503", "2601"):
        diff = profview.diff(SAMPLES / f"legate{release}-mixed-1n", SAMPLES / "legate2606-mixed-1n")
        assert set(diff.changes.filter(what="line_cost")["edit"]) == {None}


def test_held_bytes_follow_a_line_into_a_renamed_file():
    held = profview.diff(LEAK, FIXED).changes.filter(what="held")
    assert held["name", "change"].row(0) == ("leak.py:12 → mended.py:12", -76 * MIB)


@pytest.mark.parametrize(
    "name", ["flood", "kick", "mirror", "plate", "record", "relax", "rows", "smooth", "survey"]
)
def test_a_slow_program_against_its_twin_leads_with_the_guilty_line(name):
    folders = case(f"slow/{name}-slow"), case(f"slow/{name}-mended")
    guilty = json.loads((folders[0] / "truth.json").read_text())["slow"]["lines"]
    slow, fixed = (profview.load(folder / "legate_0.prof.gz") for folder in folders)
    better = profview.diff(slow, fixed).changes.row(0, named=True)
    worse = profview.diff(fixed, slow).changes.row(0, named=True)
    assert better["what"] == worse["what"] == "line_cost"
    assert better["before_name"] == worse["after_name"] in guilty
    assert worse["change"] == -better["change"] > 0
    assert profview.diff(slow, slow).changes.is_empty()


@pytest.mark.parametrize(
    ("before", "after", "remark"),
    [(2e6, 3e6, "+50%"), (2e6, 6e9, ""), (9e3, 2e4, ""), (0, 5e6, "new"), (1e9, 1e6, "-99%")],
)
def test_no_percentage_over_a_base_near_zero(before, after, remark):
    row = {"what": "line_cost", "unit": "ns", "before": before, "after": after, "edit": None}
    row |= {"change": after - before, "name": "a", "before_name": "a", "after_name": "a"}
    assert change_tables.largest([row], 1, []).rows[0]["remark"] == remark


def test_the_gate_trips_above_its_limit(write, cli):
    (fast,), (slow,) = write(program((5, "step", 10))), write(program((5, "step", 11)))
    cli("diff", fast, slow, "--max-slowdown", "10 %")
    cli("diff", slow, fast, "--max-slowdown", "0")
    done = cli("diff", fast, slow, "--max-slowdown", "9.9%", "--json", code=1)
    assert (
        "profview: --max-slowdown: the working time grew from 100 ms to 110 ms (+10%)"
        in done.stderr
    )
    assert sum(row["change_ns"] for row in strict_json(done.stdout)["wall_time"]) == 10 * TICK


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("10", "no unit"),
        ("0.1", "no unit"),
        ("-5%", "not a percentage"),
        ("2x", "not a percentage"),
    ],
)
def test_the_gate_guesses_no_unit(text, cause):
    with pytest.raises(profview.UsageError, match=cause):
        slowdown.parse(text)


def test_runs_that_cannot_be_judged_do_not_pass(cli):
    samples, gate = SAMPLES / "ps" / "three-ranks.txt", "--max-slowdown=10%"
    assert "before has no working time" in cli("diff", samples, LEAK, gate, code=2).stderr
    crashed = SAMPLES / "legate2606-oom-1n"
    assert "after is incomplete" in cli("diff", LEAK, crashed, gate, code=1).stderr
    assert profview.diff(LEAK, crashed).wall_time.is_empty()
