"""What changed between two runs."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import RING, case, strict_json
from logwriter import MIB, SAMPLES
from loops import TICK, Program, loop
from playwright.sync_api import expect

import profview
from profview.cli import slowdown
from profview.reporters import changes as change_tables
from profview.reporters.pairing import pairs
from profview.reporters.terminal.diff_screen import screen
from profview.reporters.terminal.screen import Canvas

LEAK, FIXED = SAMPLES / "legate2606-leak-1n", SAMPLES / "legate2606-mended-1n"
RULES = Path(__file__).parent / "rules"


def test_fixing_a_leak_leads_with_the_peak(cli):
    first = strict_json(cli("diff", LEAK, FIXED, "--json").stdout)["changes"][0]
    assert (first["what"], first["name"]) == ("peak", "node 0 system 0")
    assert round((first["before"] - first["after"]) / MIB) == 76
    details = cli("diff", LEAK, FIXED, "--details").stdout
    assert "-76 MiB" in details.split("Changes")[1].splitlines()[1]
    cli("diff", FIXED, LEAK, "--fail-on", "leak", code=1)


def test_a_run_does_not_differ_from_itself(cli, ring):
    assert profview.diff(ring, ring).changes.is_empty()
    assert "Nothing changed" in cli("diff", RING, RING, "--details").stdout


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
    assert cli("diff", LEAK, crashed).stdout.startswith("The job now runs out of memory")


def program(*lines, steps=10, scale=lambda step: 1, set_up=0, delay=lambda step: 0):
    """Tasks back to back. Each line is its number, its task, and that task's milliseconds.

    Those are multiplied by `scale`. The top-level task works for `set_up` before the first.
    Each task starts `delay` microseconds after it is ready.
    """
    made = Program()
    made.now += set_up * TICK
    tasks = {name: 2 + at for at, name in enumerate(sorted({line[1] for line in lines}))}
    for name, task in tasks.items():
        made.log.add("TaskKind", task_id=task, name=name)
    for at, (number, name, length) in enumerate(lines * steps):
        op = made.log.operation(f"app.py:{number}", parent_id=made.top, kind=1)
        late = 1000 * delay(at // len(lines))
        ready = made.now + bool(late)
        made.now = ready + late + round(length * scale(at // len(lines)) * TICK)
        times = {"create": ready, "ready": ready}
        made.log.task(
            made.processor, ready + late, made.now, op_id=op, task_id=tasks[name], **times
        )
    if set_up:
        made.log.task(made.log.processor(), TICK, made.now, op_id=made.top, task_id=1)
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
    assert "app.py:5" not in cli("diff", before, after, "--max-slowdown", "1%").stdout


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
    assert set(pairs(before, after, {}, {})) == expected
    assert {pair[:2] for pair in pairs(after, before, {}, {})} == {
        (now, was) for was, now, _ in expected
    }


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


def statuses(before, after):
    found = profview.diff(before, after).findings
    # The written loops leave their processor idle half of the time.
    return [row for row in found["code", "status"].rows() if row[0] != "runtime_bound"]


def test_the_page_is_one_command_away_and_opens_with_the_verdict(cli, visit, tmp_path):
    printed = cli("diff", RULES / "temporaries/bad", RULES / "temporaries/fixed")
    headline = "1 finding is fixed. A step is 3.3 times as fast."
    assert printed.stdout.startswith(headline)
    assert "profview-diff.html" in printed.stdout + printed.stderr
    page = visit(tmp_path / "profview-diff.html")
    expect(page.get_by_text(headline)).to_be_in_viewport()
    expect(page.locator(".pv-fixed", has_text="kick.py:6")).to_be_in_viewport()
    expect(page.locator(".pv-line .pv-went", has_text=".copy()")).to_be_in_viewport()
    expect(page.get_by_text("time since the first step")).to_be_attached()
    expect(page.get_by_text("after: 12 steps")).to_be_attached()


def test_json_and_python_have_one_verdict(cli, tmp_path):
    runs = RULES / "leak/bad", RULES / "leak/fixed"
    printed, diff = strict_json(cli("diff", *runs, "--json").stdout), profview.diff(*runs)
    assert printed["verdict"] == diff.verdict
    assert diff.lines.to_dicts() == diff.verdict["lines"] != []
    (fixed,) = diff.findings.to_dicts()
    assert (fixed["status"], fixed["before_source"]) == ("fixed", "decay.py:6")
    assert printed["before"]["findings"][fixed["before_position"]]["code"] == "leak"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "code", ["blocking_read", "data_movement", "growing_array", "slow_mapper", "slow_steps", "hang"]
)
def test_a_fix_is_fixed_and_its_undoing_is_new(code):
    bad, fixed = (profview.load(RULES / code / name) for name in ("bad", "fixed"))
    assert statuses(bad, fixed) == [(code, "fixed")]
    assert statuses(fixed, bad) == [(code, "new")]
    assert statuses(bad, bad) == [(code, "remains")]


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ("leak/bad", "crash/bad", "the run after crashed"),
        ("temporaries/bad", "out_of_memory/bad", "the run after ran out of memory"),
        ("crash/bad", "crash/fixed", "the run after lacks the job's output"),
        (
            "trace_not_replayed/bad",
            "trace_not_replayed/fixed",
            "the run after lacks the job's output",
        ),
        ("leak/bad", "hang/fixed", "the run after did not measure that memory"),
    ],
)
def test_nothing_is_fixed_by_a_run_that_could_not_show_it(before, after, reason):
    found = profview.diff(RULES / before, RULES / after).findings.drop_nulls("before_position")
    assert found["status", "reason"].rows() == [("maybe_fixed", reason)]


def test_a_leak_is_not_fixed_by_stopping_before_it_begins(load):
    leaking = load(loop(lambda step: int(step >= 15))[0])
    assert statuses(leaking, load(loop(lambda _: 0)[0])) == [("leak", "fixed")]
    short = load(loop(lambda _: 0, steps=14)[0])
    assert statuses(leaking, short) == [("leak", "maybe_fixed")]
    assert statuses(short, leaking) == [("leak", "maybe_new")]


def leaks_at(*lines, scratch=3):
    """A loop that keeps arrays from each of `lines`, which are its number and how many."""
    made = Program(capacity=4096 * MIB)
    for _ in range(20):
        made.drop(made.run(scratch, size=7 * MIB))
        for number, count in lines:
            for _ in range(count):
                made.run(number, size=MIB)
    return made


def test_findings_follow_their_lines(load):
    both = load(leaks_at((5, 1), (6, 3)))
    # The leak that stays has moved to the line of the one that went.
    found = profview.diff(both, load(leaks_at((6, 1), scratch=4))).findings.filter(code="leak")
    assert found["status", "before_source", "after_source"].rows() == [
        ("fixed", "app.py:6", None),
        ("remains", "app.py:5", "app.py:6"),
    ]


def test_a_finding_that_another_cost_hides_is_not_fixed(monkeypatch):
    before, after = (profview.load(RULES / "temporaries/bad") for _ in range(2))
    monkeypatch.setattr(after._tables, "all_findings", list)
    assert profview.diff(before, after).findings["status", "reason"].rows() == [
        ("maybe_fixed", "that time is spent in the run after too")
    ]


def test_a_finding_on_many_lines_stays_while_one_of_them_does(monkeypatch):
    before, after = (profview.load(RULES / "temporaries/bad") for _ in range(2))
    (row,) = before._tables.all_findings()
    wider = row | {"source": "kick.py:4", "sources": ["kick.py:4", "kick.py:6"]}
    monkeypatch.setattr(before._tables, "all_findings", lambda: [wider])
    assert profview.diff(before, after).findings["status", "reason"].rows() == [
        ("remains", "it is no longer at kick.py:4")
    ]


def test_text_pairs_the_lines_that_their_work_cannot():
    old = ["a = f()", "b = g()", "c = h(1)", "print(c)"]
    new = ["import x", "for _ in y:", "    b = g()", "c = h(2)", "print(c)", "a = f()"]
    before = [line(f"a:{number}", "add") for number in (1, 2, 3)]
    after = [line(f"a:{number}", "add") for number in (3, 4, 5, 6)]
    assert set(pairs(before, after, {"a": old}, {"a": new})) == {
        ("a:1", "a:6", "moved"),
        ("a:2", "a:3", "moved"),
        ("a:3", "a:4", "rewritten"),
        ("a:4", "a:5", "moved"),
    }


def test_the_edited_file_does_not_pass_for_the_old_one(tmp_path):
    runs = [RULES / "temporaries" / name for name in ("bad", "fixed")]
    logs = [shutil.copy(run / "legate_0.prof.gz", tmp_path / f"{run.name}.gz") for run in runs]
    changed = profview.diff(*logs, source_root=runs[1]).lines.row(0, named=True)
    assert changed["before_text"] is None
    assert changed["after_text"] in (runs[1] / "kick.py").read_text()


LOOP = (5, "fill", 4), (6, "solve", 16)


@pytest.mark.parametrize(
    ("before", "after", "direction"),
    [
        ({}, {"steps": 40}, "same"),
        ({}, {"scale": lambda _: 1.04}, "same"),
        ({}, {"scale": lambda _: 1.1}, "slower"),
        ({"steps": 40}, {"scale": lambda _: 1.1}, "slower"),
        ({}, {"steps": 40, "scale": lambda _: 0.9}, "faster"),
        # The mean is 16% longer, all of it in one stretch.
        ({}, {"scale": lambda step: 1.8 if step in (4, 5) else 1}, "same"),
        # Steps that grow longer are compared with those of the same age.
        ({"scale": lambda n: 1 + n / 20}, {"steps": 20, "scale": lambda n: 1 + n / 20}, "same"),
    ],
)
def test_steps_compare_fairly_and_beyond_their_noise(load, before, after, direction):
    diff = profview.diff(load(program(*LOOP, **before)), load(program(*LOOP, **after)))
    assert diff.verdict["step"]["direction"] == direction
    assert diff.lines.is_empty() == (direction == "same")


def test_a_recorded_wait_for_cores_is_noise(load, monkeypatch):
    before, after = load(program(*LOOP)), load(program(*LOOP, scale=lambda _: 1.5))
    assert profview.diff(before, after).verdict["step"]["direction"] == "slower"
    busy = {after._tables: {"waiting_share": 0.4, "others_share": 0.4, "stolen_share": 0}}
    monkeypatch.setattr("profview.reporters.busy_host.worst", busy.get)
    verdict = profview.diff(before, after).verdict
    assert verdict["step"]["direction"] == "same"
    assert verdict["remarks"][0].startswith("the run after waited for cores")


@pytest.mark.parametrize(
    ("delay", "scale", "direction", "code"),
    [
        (lambda _: 20, 1.5, "slower", 1),
        # Every fifth step's tasks wait 2 ms for a core, which may triple the time.
        (lambda step: 20 if step % 5 else 2000, 1.5, "same", 2),
        (lambda step: 20 if step % 5 else 2000, 5, "slower", 1),
    ],
)
def test_late_wake_ups_tell_a_slower_host(write, cli, delay, scale, direction, code):
    (before,) = write(program(*LOOP, steps=30, delay=lambda _: 20))
    (after,) = write(program(*LOOP, steps=30, delay=delay, scale=lambda _: scale))
    done = cli("diff", before, after, "--max-slowdown=10%", "--json", code=code)
    verdict = strict_json(done.stdout)["verdict"]
    assert verdict["step"]["direction"] == direction
    assert ("the run after waited for cores" in "".join(verdict["remarks"])) == (delay(0) > 20)
    assert ("no clear change in time, on a busy host" in verdict["headline"]) == (code == 2)
    assert ("cannot tell" in done.stderr) == (code == 2)
    if code == 2:
        assert profview.diff(after, before).verdict["step"]["direction"] == "same"


def test_threads_that_only_keep_each_other_waiting_are_no_busy_host(load):
    made = program(*LOOP, steps=60, delay=lambda _: 20)
    other = made.log.processor(1)
    for step in range(60):
        ready = (5 + 20 * step) * TICK + 8 * TICK
        made.log.task(
            other, ready + TICK, ready + 2 * TICK, record="MetaInfo", create=ready, ready=ready
        )
    (row,) = load(made).wake_ups.to_dicts()
    assert row["mean_ns"] > 300_000
    assert (row["least_busy_mean_ns"], row["max_slowdown"]) == (20_000, 1)


def test_two_turns_of_a_loop_are_not_faster_than_twenty(load):
    verdict = profview.diff(load(program(*LOOP, steps=20)), load(program(*LOOP, steps=2))).verdict
    assert (verdict["step"], verdict["work"]) == (None, None)
    assert verdict["remarks"] == ["the run after has too few steps"]


def test_steps_that_were_regrouped_are_compared_as_a_whole():
    verdict = profview.diff(*(case(f"gpu/callers-{it}/run") for it in ("slow", "mended"))).verdict
    assert verdict["step"] is None
    assert verdict["work"]["direction"] == "faster"


def test_the_gate_sees_slower_steps_in_a_shorter_run(write, cli):
    (long,), (short,) = write(program(*LOOP, steps=40)), write(program(*LOOP, scale=lambda _: 1.5))
    assert "(+50%), up to step 9" in cli("diff", long, short, "--max-slowdown=10%", code=1).stderr


def test_the_gate_covers_the_top_level_task_before_its_first_launch(write, cli):
    (quick,), (slow,) = (write(program(*LOOP, set_up=length)) for length in (10, 800))
    done = cli("diff", quick, slow, "--max-slowdown=10%", code=1)
    assert "the working time with the set-up grew from 210 ms to 1 s" in done.stderr
    said = " ".join(done.stdout.split())
    assert "A step takes about as long, but the set-up takes 790 ms more" in said


def test_the_gate_covers_a_recordings_own_python_and_not_its_imports(cli, tmp_path):
    meshing = case("legate/setup-code/run")
    importing = shutil.copytree(meshing, tmp_path / "importing")
    source = importing / "source/app/mesh.py"
    source.write_text(source.read_text().replace("height = [sum(", "from saved import height  # "))
    done = cli("diff", importing, meshing, "--max-slowdown=50%", "--json", code=2)
    # This was recorded on a busy host, so the gate cannot tell why it grew.
    assert "the working time with the set-up grew from 1.6 s" in done.stderr
    assert strict_json(done.stdout)["verdict"]["lines"][0]["after_source"] == "mesh.py:7"
    cli("diff", meshing, importing, "--max-slowdown=0", "--json")


def test_the_verdict_fits_one_screen_however_much_changed(load):
    few, many = (load(leaks_at(*((10 + at, 1 + at) for at in range(count)))) for count in (0, 4))
    verdict = profview.diff(few, many)._verdict
    verdict.findings *= 5
    lines = [line.plain for line in screen(verdict, Canvas(80, True))]
    assert len(lines) <= 22
    assert max(map(len, lines)) <= 80
    assert any("more findings" in it for it in lines)
