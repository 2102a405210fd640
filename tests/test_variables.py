"""Findings and tables from the samples of a program's variables."""

import json
from pathlib import Path

import pytest
from recording import LEGATE, PYTHON, needs_legate, record
from test_record_legate import machine

import profview
from profview.record.memory import GPU_HEADER

CASES = Path(__file__).parent / "cases" / "variables"
MIB, SECOND, START = 1 << 20, 10**9, 1_700_000_000 * 10**9


def found(run, *columns):
    rows = run.findings.filter(
        run.findings["code"].is_in(["leak", "growth", "out_of_memory"])
    ).select("code", *columns)
    return rows.rows()


def recording(folder, variables, resident=lambda at: (100 + 4 * at) * MIB, uses=(), ranks=1):
    """40 samples of each rank. `variables` gives the fields of `frames` in each, or None."""
    rows = [",".join(GPU_HEADER)]
    for rank in range(ranks):
        lines = []
        for at in range(40):
            time = START + at * SECOND
            rows.append(f"{time},node1,{rank},{7 + rank},python,,resident,{resident(at)},")
            fields = {"name": "frames", "kind": "list", "memory": "host", "library": "numpy"}
            fields |= {"note": "1", "arrays": at, "items": at}
            sample = {"profview_variables": 1, "host": "node1", "pid": 7 + rank, "rank": rank}
            sample |= {"time_ns": time, "moment": "running", "is_whole": True, "pools": []}
            sample["variables"] = [fields | own] if (own := variables(at)) else []
            lines.append(json.dumps(sample, separators=(",", ":")) + "\n")
        (folder / f"variables_{rank}.jsonl").write_text("".join(lines))
    (folder / "memory.csv").write_text("\n".join(rows) + "\n")
    with (folder / "variable_lines.jsonl").open("w") as file:
        for role, line in uses if "make" in dict(uses) else (("fill", 5), *uses):
            stack = [["/app/main.py", 9, "<module>"], ["/app/main.py", line, "step"]] * bool(line)
            row = {"profview_variable_line": 1, "note": "1", "role": role, "stack": stack}
            print(json.dumps(row, separators=(",", ":")), file=file)
    return profview.load(folder)


def grows(at):
    return {"bytes": 4 * MIB * at}


@pytest.mark.parametrize(
    ("uses", "code", "confidence"),
    [
        ([("unread", None)], "leak", "high"),
        ([], "leak", "medium"),
        ([("trim", 6)], "leak", "low"),
        ([("trim", 6), ("bound", 6)], "growth", "low"),
        ([("read", 7)], "growth", "medium"),
    ],
)
def test_what_the_program_does_with_a_variable_decides_its_verdict(
    tmp_path, uses, code, confidence
):
    run = recording(tmp_path, grows, uses=uses, ranks=2)
    stack = ["main.py:9", "main.py:5 in step"]
    expected = (code, confidence, "frames", "main.py:5", stack, 2, 156 * MIB)
    columns = ("confidence", "variable", "source", "stack", "count", "bytes")
    assert found(run, *columns) == [expected]
    assert "`frames`" in run.findings["advice" if code == "leak" else "message"][0]


@pytest.mark.parametrize(("uses", "warns"), [([], True), ([("unread", None)], False)])
def test_advice_to_drop_data_warns_if_its_reads_are_unknown(tmp_path, uses, warns):
    advice = recording(tmp_path, grows, uses=uses).findings["advice"].item()
    assert advice.endswith("First check that nothing needs it later.") == warns


def test_what_a_librarys_call_collects_is_no_leak(tmp_path):
    run = recording(tmp_path, lambda at: grows(at) | {"name": "solve_ivp()", "kind": "call"})
    assert found(run, "variable", "source") == [("growth", "solve_ivp()", "main.py:5")]
    assert "fewer results" in run.findings["advice"][0]


@pytest.mark.parametrize("fields", [{}, {"name": "Run()", "kind": "class", "items": None}])
def test_objects_of_unknown_size_are_blamed_only_for_a_leak_of_their_process(tmp_path, fields):
    def counted(at):
        return {"bytes": 0, "arrays": 0, "library": "python", "unmeasured": at} | fields

    name = fields.get("name", "frames")
    leaks = found(recording(tmp_path, counted), "variable", "source", "confidence", "bytes")
    assert leaks == [("leak", name, "main.py:5", "low", 156 * MIB)]
    assert found(recording(tmp_path, counted, resident=lambda at: 100 * MIB)) == []
    level = recording(tmp_path, lambda at: counted(20) | {"items": 20})
    assert found(level, "variable") == [("leak", None)]


def test_a_variable_that_no_line_fills_has_the_line_that_sets_it(tmp_path):
    run = recording(tmp_path, grows, uses=[("make", 3)])
    assert found(run, "variable", "source") == [("leak", "frames", "main.py:3")]


def test_slices_that_are_read_are_a_leak_all_the_same(tmp_path):
    run = recording(tmp_path, lambda at: grows(at) | {"through": "view"}, uses=[("read", 7)])
    assert found(run, "advice") == [
        ("leak", "Put a `.copy()` of the slice in `frames`, and not the slice itself.")
    ]


@pytest.mark.parametrize(("bound", "expected"), [(50, []), (10**6, [("growth", "frames")])])
def test_a_bound_makes_it_no_leak(tmp_path, bound, expected):
    run = recording(tmp_path, lambda at: grows(at) | {"kind": "deque", "bound": bound})
    assert found(run, "variable") == expected


def test_a_bound_does_not_stop_items_that_grow(tmp_path):
    run = recording(tmp_path, lambda at: grows(at) | {"kind": "deque", "bound": 3, "items": 3})
    assert found(run, "variable") == [("leak", "frames")]


def test_a_bound_does_not_stop_ever_more_containers(tmp_path):
    run = recording(tmp_path, lambda at: grows(at) | {"kind": "deque", "bound": 8 * at + 8})
    assert found(run, "variable") == [("leak", "frames")]


def test_one_array_that_is_replaced_by_larger_ones_is_no_leak(tmp_path):
    run = recording(tmp_path, lambda at: grows(at) | {"kind": "array", "arrays": 1, "items": None})
    assert found(run, "variable") == [("growth", "frames")]


def test_a_variable_that_is_seldom_seen_to_grow_is_blamed_for_its_processs_leak(tmp_path):
    run = recording(tmp_path, lambda at: grows(at // 17 * 17))
    assert found(run, "variable", "source") == [("leak", "frames", "main.py:5")]


def test_many_items_make_up_for_few_samples(tmp_path):
    run = recording(tmp_path, lambda at: grows(at // 5 * 5))
    assert found(run, "steps", "confidence") == [("leak", 7, "medium")]


def test_arrays_of_unknown_size_get_what_their_process_gains(tmp_path):
    """As those of `a[mask]` in a Legate job that was killed."""
    run = recording(tmp_path, lambda at: {"bytes": 0, "through": "view"}, uses=[("unread", None)])
    assert found(run, "variable", "bytes", "confidence") == [
        ("leak", "frames", 156 * MIB, "medium")
    ]
    assert "slice" not in run.findings["advice"][0]


@pytest.mark.parametrize("first_sample", [0, 38])
def test_a_comprehensions_list_is_its_result(tmp_path, first_sample):
    recording(tmp_path, lambda at: grows(39) | {"note": None} if at > 37 else None)
    path = tmp_path / "variables_0.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[first_sample:]))
    run = profview.load(tmp_path)
    assert found(run, "variable") == [("growth", "frames")]


def test_a_leak_that_no_variable_explains_stays(tmp_path):
    run = recording(tmp_path, lambda at: {"bytes": at * MIB}, lambda at: (100 + 20 * at) * MIB)
    assert found(run, "variable") == [("leak", None), ("leak", "frames")]


def test_the_peak_and_the_end_survive_an_export(cli, tmp_path):
    (tmp_path / "run").mkdir()
    sizes = {20: 90 * MIB, 39: 10 * MIB}
    run = recording(tmp_path / "run", lambda at: {"bytes": sizes.get(at, MIB)}, lambda _: 200 * MIB)
    rows = run.variables.select("moment", "time_ns", "variable", "bytes", "source").rows()
    assert rows == [
        ("peak", 20 * SECOND, "frames", 90 * MIB, "main.py:5"),
        ("end", 39 * SECOND, "frames", 10 * MIB, "main.py:5"),
    ]
    cli("export", tmp_path / "run", "-o", tmp_path / "stored")
    assert profview.load(tmp_path / "stored").variables.equals(run.variables)


def test_a_spoiled_sample_is_named_and_a_cut_one_is_not(tmp_path):
    recording(tmp_path, grows)
    path = tmp_path / "variables_0.jsonl"
    path.write_text(path.read_text().replace('"bytes":0', '"bytes":-1')[:-20])
    run = profview.load(tmp_path)
    (message,) = run.diagnostics.filter(code="skipped_line")["message"]
    assert "line 1 has other fields" in message
    assert "lines in all" not in message
    assert found(run, "variable") == [("leak", "frames")]


@pytest.mark.parametrize(
    ("name", "expected", "advice"),
    [
        # A trainer keeps each step's output.
        ("torch_leak", [("leak", "trainer.outputs", "torch_leak.py:16")], "`trainer.outputs`"),
        # `total += loss` keeps each step's graph.
        ("torch_graph", [("leak", "total", "torch_graph.py:10")], "`.item()`"),
        # A dict keeps a few elements of each step's array.
        ("cupy_leak", [("leak", "probes", "cupy_leak.py:7")], "`.copy()`"),
        # A list fills the GPU in 3 seconds.
        (
            "torch_oom",
            [("out_of_memory", "frames", "torch_oom.py:8"), ("leak", "frames", "torch_oom.py:8")],
            "`frames`",
        ),
        # Arrays of ever new sizes, which the pools keep: 80 GiB and 61 GiB of 140 GiB.
        ("torch_pool", [("growth", None, None)], "empty_cache"),
        ("cupy_pool", [], None),
        # An input that grows by 40 MiB, of whose old sizes the pool keeps 1.3 GiB.
        ("torch_larger_inputs", [], None),
    ],
)
def test_recordings_on_a_gpu(name, expected, advice):
    run = profview.load(CASES / name)
    rows = found(run, "variable", "source", "advice")
    assert [row[:3] for row in rows] == expected
    assert all(advice in row[3] for row in rows)


@pytest.mark.slow
def test_a_killed_numpy_program_gets_its_variable_and_its_line(tmp_path):
    (tmp_path / "app.py").write_text(
        "import glob, os, time, numpy\n"
        "def lines(): return sum(len([*open(it)]) for it in glob.glob('run/variables_*'))\n"
        "def keep(array): seen.append(array)\n"
        "seen = []\n"
        "while lines() < 15:\n"
        "    keep(numpy.ones(20_000))\n"
        "    time.sleep(0.01)\n"
        "os.kill(os.getpid(), 9)\n"
    )
    record(tmp_path, "-o", "run", "--", PYTHON, "app.py", code=-9)
    run = profview.load(tmp_path / "run")
    assert found(run, "variable", "stack") == [("leak", "seen", ["app.py:6", "app.py:3 in keep"])]
    assert [path.name for path in (tmp_path / "run/source").rglob("*.py")] == ["app.py"]


@needs_legate
@pytest.mark.slow
def test_each_of_legates_leaks_gets_its_own_variable(tmp_path):
    (tmp_path / "app.py").write_text(
        "import collections, cupynumeric as cn\n"
        "pairs, rows, window, u = {}, [], collections.deque(maxlen=50), cn.ones((256, 512))\n"
        "for step in range(12):\n"
        "    a = u * 2.0\n"
        "    b = u * 3.0\n"
        "    pairs[step] = a, b\n"
        "    rows.append((u * 4.0)[0, :4])\n"
        "    window.append(u * 5.0)\n"
        "    float(u[0, 0])\n"
        "unsized = cn.nonzero(u)\n"
    )
    record(tmp_path, "-o", "run", "--", LEGATE, "app.py", env=machine())
    run = profview.load(tmp_path / "run")
    assert sorted(found(run, "variable", "sources")) == [
        ("leak", "pairs", ["app.py:6", "app.py:4", "app.py:5"]),
        ("leak", "rows", ["app.py:7"]),
    ]
    held = dict(run.variables.filter(moment="peak").select("variable", "bytes").rows())
    assert held == {"pairs": 24 * MIB, "rows": 12 * MIB, "window": 12 * MIB, "u": MIB}
