"""Cost and blame by call stack, function, statement and cuPyNumeric function."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from conftest import case
from logwriter import MIB, SAMPLES
from loops import Program
from viewing import go, view

import profview
from profview.outline import outline

# A recording of Legate 26.06. `relax` makes most calls of `laplace`, and line 33 keeps snapshots.
RECORDED = Path(__file__).parent / "cases/stacks"
SMOOTH = SAMPLES / "legate2606-smooth-slow-1n"
GROUPINGS = ("statements", "functions", "stacks", "api_functions")
RANDOM = "/usr/lib/python3.11/random.py:383"


@pytest.fixture(scope="module")
def run():
    return profview.load(RECORDED)


@pytest.mark.parametrize("logs", [RECORDED, SMOOTH, SAMPLES / "legion2309-ring-4n"])
def test_every_grouping_adds_up_to_the_lines(logs):
    run = profview.load(logs)
    columns = ["operations", "tasks", "task_ns", "copy_bytes", "written_bytes", "stalls"]
    for name in GROUPINGS:
        table = run.table(name)
        assert table.select(columns).sum().equals(run.lines.select(columns).sum())
        # The mean over the nodes rounds each row down.
        assert abs(table["cost_ns"].sum() - run.lines["cost_ns"].sum()) <= len(table) + len(
            run.lines
        )


def test_a_function_has_its_own_cost_and_that_with_its_callees(run):
    functions = {row["function"]: row for row in run.functions.to_dicts()}
    relax, laplace = functions["Solver.relax"], functions["laplace"]
    below = run.stacks.filter(pl.col("stack").list.join(" ").str.contains("in Solver.relax"))
    assert relax["total_cost_ns"] == below["cost_ns"].sum() > relax["cost_ns"] > 0
    # 12 steps have 3 sweeps, of 2 launches in `relax` and 4 in `laplace`, where one is a cast.
    assert (relax["operations"], relax["total_operations"]) == (72, 216)
    assert (laplace["operations"], laplace["callers"]) == (192, ["main.py:22", "main.py:32"])
    assert functions["<module>"]["total_share"] == 1


def test_the_summary_names_the_function_that_holds_the_cost(cli):
    assert "Solver.relax (main.py) takes" in cli(RECORDED).stdout
    assert "Function" not in cli(SMOOTH).stdout


def test_the_programs_own_task_has_its_stack_and_a_scope_its_name(run):
    task = run.operations.filter(name="double").row(0, named=True)
    assert (task["stack"], task["scope"]) == (["main.py:36"], "finish")
    assert set(run.stacks.filter(scope="finish")["source"]) == {"main.py:36"}


def test_a_scalar_of_numpys_does_not_move_a_launch_into_the_library(run):
    assert run.api_functions.filter(name="multiply")["sources"].to_list() == [["main.py:32"]]
    assert all(name.startswith(("main.py", "ops.py")) for name in run.lines["source"])


def test_a_leak_is_the_callers_that_keeps_a_helpers_result(run):
    (leak,) = run.findings.filter(code="leak").to_dicts()
    assert (leak["source"], leak["stack"]) == ("main.py:33", ["main.py:33"])
    assert "made at ops.py:13 in snapshot" in leak["message"]


def test_the_lines_of_one_statement_are_added_up(run):
    (row,) = run.statements.filter(source="ops.py:5").to_dicts()
    assert (row["last_line"], row["operations"], len(row["sources"])) == (9, 192, 2)
    assert row["text"] == "return ( f[:-2] + f[2:] - 2 * f[1:-1] )"


def test_an_export_keeps_the_stacks(run, cli, tmp_path):
    cli("export", RECORDED, "-o", "out")
    assert profview.load(tmp_path / "out").stacks.equals(run.stacks)
    assert pl.read_parquet(tmp_path / "out/tables/statements.parquet").equals(
        run.statements.drop("text")
    )


@pytest.mark.parametrize(
    ("by", "table", "shown"),
    [
        ("statement", "statements", "ops.py:5-9"),
        ("function", "functions", "called from: main.py:22, main.py:32"),
        ("stack", "stacks", "called from: main.py:22 in Solver.relax, from main.py:31"),
        ("operation", "api_functions", "ndarray.__iadd__"),
    ],
)
def test_the_command_groups_the_lines(run, cli, by, table, shown):
    assert shown in cli("lines", RECORDED, "--by", by, "--top", "20").stdout
    assert json.loads(cli("lines", RECORDED, "--by", by, "--json").stdout)[table] == (
        run.table(table).to_dicts()
    )


def test_an_unknown_grouping_lists_the_choices(cli):
    assert "line, statement, function" in cli("lines", RECORDED, "--by", "file", code=2).stderr


def test_the_timeline_shows_a_launchs_stack_and_the_source_its_callers(run, viewer):
    task = run.tasks.join(run.operations.select("op_id", "stack"), on="op_id").filter(
        pl.col("stack").list.len() == 3
    )
    page = viewer(RECORDED, at=f"item={task['id'][0]}")
    frames = page.locator("#details dt:text-is('Call stack') + dd > div > div")
    assert frames.all_inner_texts() == task["stack"][0].to_list()[::-1]
    frames.last.locator("a").click()
    assert view(page)["source"] == "main.py:31"
    go(page, "source=main.py:31")
    assert "solver.relax(" in page.inner_text("#program tr.current.caller")
    assert "In functions it calls" in page.inner_text("#program .cost")


def launched(folder, lines):
    """A plain profile whose launches are on `lines`."""
    program = Program(legate=True)
    for line in lines:
        op = program.log.operation(line, parent_id=program.top, kind=1)
        program.log.task(program.processor, program.now, program.now + 10, op_id=op, task_id=1)
        program.now += 10**6
    (folder / "legate_0.prof").write_bytes(bytes(program))
    return profview.load(folder)


def counts(table, key):
    return dict(table.select(key, "operations").iter_rows())


def test_a_librarys_launch_goes_to_the_line_around_it_or_has_none(tmp_path):
    array = "/opt/site/cupynumeric/_array/array.py:395"
    lines = ["app.py:3", array, "app.py:3", RANDOM, RANDOM, "app.py:9"]
    run = launched(tmp_path, lines)
    assert counts(run.lines, "source") == {
        "app.py:3": 3,
        "cupynumeric::UnaryOpTask": 2,
        "app.py:9": 1,
    }
    assert set(run.tasks["source"]) == {"app.py:3", "app.py:9", None}


def test_a_plain_profile_takes_its_functions_from_the_source(tmp_path):
    lines = ["app.py:3", "app.py:4", "app.py:4", "app.py:6"]
    assert counts(launched(tmp_path, lines).functions, "function") == {None: 4}
    (tmp_path / "app.py").write_text("class A:\n def f():\n  x = (a +\n   b)\n\ny = 2 * x\n")
    run = profview.load(tmp_path)
    assert counts(run.functions, "function") == {"A.f": 3, "<module>": 1}
    assert counts(run.statements, "source") == {"app.py:3": 3, "app.py:6": 1}
    assert run.functions["total_cost_ns"].is_null().all()


def test_an_outline_has_headers_apart_from_bodies():
    text = "@deco(1)\ndef f(a,\n  b): return a\nwhile (x >\n  0):\n  # why\n  def g():\n    y = 1\n"
    assert outline(text.splitlines()) == {
        **dict.fromkeys((1, 2), ("<module>", 1, 3)),
        3: ("f", 3, 3),
        **dict.fromkeys((4, 5), ("<module>", 4, 5)),
        7: ("<module>", 7, 7),
        8: ("g", 8, 8),
    }
    assert outline(["def f(:"]) == {}


def test_a_stack_that_is_damaged_leaves_the_line(tmp_path):
    texts = ['["app.py:3", {"stack": [["app.py"]]}]', '["app.py:4", {"stack": 7, "call": 1}]']
    assert counts(launched(tmp_path, texts).lines, "source") == {"app.py:3": 1, "app.py:4": 1}


def test_a_helper_is_blamed_where_all_its_callers_leak(tmp_path):
    program = Program(legate=True)
    operation = program.log.operation
    for _ in range(20):
        for caller in (10, 11):
            stack = [["app.py", caller, "<module>"], ["app.py", 3, "keep"]]
            text = json.dumps(["app.py:3", {"stack": stack}])
            program.log.operation = lambda _, text=text, **values: operation(text, **values)
            program.run(3, size=caller * MIB // 10)
    program.log.operation = operation
    program.drop(program.run(20, size=1))
    (tmp_path / "legate_0.prof").write_bytes(bytes(program))
    (leak,) = profview.load(tmp_path).findings.filter(code="leak").to_dicts()
    assert (leak["source"], leak["stack"]) == ("app.py:3", ["app.py:11", "app.py:3 in keep"])


def test_a_crash_report_names_the_caller_that_holds_the_memory():
    (crash,) = (
        profview.load(RECORDED.with_name("stacks-crash.txt"))
        .findings.filter(code="out_of_memory")
        .to_dicts()
    )
    assert (crash["source"], crash["stack"]) == ("keep.py:8", ["keep.py:8"])


def test_samples_in_a_library_name_no_line(tmp_path):
    shutil.copytree(SMOOTH, tmp_path, dirs_exist_ok=True)
    zero = profview.load(SMOOTH).nodes["zero_time_ns"].item()
    row = f"{zero},{zero + 10**10},400,0,/opt/site/cupynumeric/_thunk/deferred.py:3"
    (tmp_path / "lines_0_a_7.csv").write_text(f"first_ns,last_ns,samples,rank,line\n{row}\n")
    assert profview.load(tmp_path).lines.equals(profview.load(SMOOTH).lines)


def test_pythons_own_library_launches_for_the_line_that_was_sampled():
    lines = profview.load(case("legate/library-line") / "run").lines
    assert (lines["source"][0], lines["operations"][0]) == ("deal.py:8", 1996)


def test_the_array_librarys_python_is_not_the_programs_own_code():
    lines = profview.load(case("legate/pond-small")).lines.filter(pl.col("steps_cost_ns") > 0)
    assert lines["own_ns"].sum() < 0.1 * lines["cost_ns"].sum()
