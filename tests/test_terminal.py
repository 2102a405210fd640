"""Every command in a real terminal of 80 columns: nothing is wider, and no name is cut."""

import os
import re
import sys

import pytest
from conftest import RING
from hypothesis import given
from hypothesis import strategies as st
from logwriter import MIB, SAMPLES, Log
from rich.cells import cell_len

from profview.cli.commands import LISTED, NAMES
from profview.record.memory import GPU_HEADER
from profview.reporters.table_model import Column, TableModel, quantity
from profview.reporters.terminal import table_layout
from profview.wrapping import wrap

CONTROL = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
GROUPINGS = ["source", "created", "task", "region", "field", "size", "stream", "thread"]
REPORTS = [["--details"], ["lines"], ["statistics"], ["critical-path"], ["memory"]]
TASK = "solver::multigrid::detail::Smoother<Stencil<double, 27>, Layout::Blocked>::RelaxTask"
OTHER_TASK = "solver::multigrid::detail::RestrictResidualTask"
SOURCE = "preconditioned_conjugate_gradient_with_algebraic_multigrid_v2_final.py:1234"
PROCESS = "python (pid 1234567 on gpu-node-0123.cluster.example.org, rank 11)"


@pytest.fixture
def screen(tmp_path, fork_server):
    """Runs the command with both of its outputs on a terminal, and checks that they fit."""

    def screen(*arguments, code=0, columns=80):
        env = {key: value for key, value in os.environ.items() if key not in ("COLUMNS", "LINES")}
        ended, shown = fork_server.in_terminal(
            arguments, tmp_path, env | {"TERM": "xterm"}, columns
        )
        text = "\n".join(CONTROL.sub("", shown).splitlines())
        assert ended == code, text
        assert [line for line in text.splitlines() if cell_len(line) > columns] == []
        # Only the first screen cuts what is too long. The tables begin under the run's counts.
        is_summary = "--details" in arguments or arguments[:1] == ("record",)
        assert "…" not in (text.partition(" records\n")[2] if is_summary else text)
        return text

    return screen


def squeezed(text):
    return "".join(text.split())


def long_names(slowness=1):
    log = Log()
    processor, memory = log.processor(), log.memory()
    for number, name in enumerate([TASK, OTHER_TASK], 1):
        log.add("TaskKind", task_id=number, name=name)
    for step in range(12):
        start, number = step * slowness * 10**8, 1 + step % 2
        op = log.operation(f"/home/someone/{SOURCE}" if number == 1 else None)
        task = log.task(processor, start, start + slowness * 9 * 10**7, op_id=op, task_id=number)
        log.use(task, log.instance(memory, MIB, start, slowness * 12 * 10**8, op_id=op))
    return log


@pytest.mark.parametrize("name", [None, *NAMES])
def test_help_shows_no_python(screen, name):
    text = screen(*filter(None, [name]), "--help")
    assert text.startswith(f"Usage: profview {name or 'LOG...'}")
    assert not re.search(r"<\w|[{}]|\bbool\b|\bstr\b", text)


def test_help_lists_the_commands_first(screen):
    text = screen("--help")
    listed = text.partition("Commands,")[2].partition("Arguments:")[0]
    assert tuple(re.findall(r"(?m)^    (\S+)", listed)) == LISTED
    assert screen(code=2).strip() == text.strip()


@pytest.mark.parametrize("name", [None, *NAMES])
def test_the_reference_offers_a_command_the_flags_that_its_help_does(cli, name):
    page = (SAMPLES.parent / "docs/reference/commands.md").read_text("utf-8")
    sections = dict(part.split("\n", 1) for part in page.split("\n## ")[1:])
    own = sections[f"`profview {name}`" if name else "`profview`"]
    linked = re.findall(r"\[([^]]+)\]\(#", own)
    offered = re.findall(r"(?m)^\| `(--[a-z-]+)", "".join([own, *map(sections.get, linked)]))
    helped = re.findall(r"(?m)^  (?:-\w, )?(--[a-z-]+)", cli(*filter(None, [name]), "-h").stdout)
    assert {*offered, "--help"} == set(helped)


@pytest.mark.parametrize("command", REPORTS, ids=str)
@pytest.mark.parametrize(
    "run", ["legion2603-circuit-gpu-4n", "legate2507-heat-2n", "legate2606-fragmented-1n"]
)
def test_real_runs_fit(screen, command, run):
    assert " records" in screen(*command, SAMPLES / run)


@pytest.mark.parametrize("by", GROUPINGS)
def test_memory_fits_by_any_grouping(screen, by):
    is_rmm = by in ("stream", "thread")
    run = SAMPLES / ("rmm/rmm-leak.dev0.csv" if is_rmm else "legate2606-leak-1n")
    assert ("instances" if is_rmm else "allocations") in screen("memory", run, "--by", by)


@pytest.mark.parametrize("by", ["source", "node", "mapper"])
def test_statistics_fits_by_any_split(screen, by):
    assert "Mapper calls" in screen("statistics", RING, "--by", by)


@pytest.mark.parametrize(
    ("command", "names"),
    [
        (["--details"], [TASK, OTHER_TASK, SOURCE]),
        (["lines"], [OTHER_TASK, SOURCE]),
        (["statistics"], [TASK, OTHER_TASK, SOURCE]),
        (["critical-path"], [TASK, OTHER_TASK, SOURCE]),
        (["memory"], [SOURCE]),
    ],
)
@pytest.mark.parametrize("columns", [80, 50])
def test_long_names_are_whole(screen, write, command, names, columns):
    text = screen(*command, *write(long_names()), columns=columns)
    for name in names:
        assert name in text if len(name) < columns - 4 else squeezed(name) in squeezed(text)


def test_a_long_name_costs_columns_before_it_takes_a_line(screen, write):
    text = screen("statistics", *write(long_names()))
    assert re.search(rf"(?m)^{OTHER_TASK} +6 +540 ms +540 ms", text)
    assert "deviation" not in text
    assert "deviation" in screen("statistics", *write(long_names()), columns=160)


def test_diff_fits_with_long_paths(screen, write, tmp_path):
    (before,), (after,) = write(long_names()), write(long_names(slowness=2))
    folder = tmp_path / ("a_long_folder_name/" * 6)
    folder.mkdir(parents=True)
    after = after.rename(folder / "after.prof")
    text = screen("diff", before, after, "--details", "-o", folder)
    assert SOURCE in text
    assert str(after) in squeezed(text)
    assert f"Open{folder}/profview.html" in squeezed(text)


@pytest.mark.parametrize("command", [["--details"], ["memory"]])
def test_a_long_process_name_is_whole(screen, tmp_path, command):
    host = "gpu-node-0123.cluster.example.org"
    rows = (
        f"{second * 10**9},{host},11,1234567,python,,resident,{(100 + 9 * second) * MIB},"
        for second in range(40)
    )
    (tmp_path / "memory.csv").write_text("\n".join([",".join(GPU_HEADER), *rows]) + "\n")
    tables = screen(*command, "memory.csv").partition("Leak:")[2].partition("\n\n")[2]
    assert PROCESS in tables


def test_record_fits(screen):
    job = "import time; kept = [(bytearray(1 << 20), time.sleep(0.05)) for _ in range(40)]"
    text = screen("record", "-o", "a_long_folder_name" * 5, "--", sys.executable, "-c", job)
    assert "--details`" in text
    # The first line says where it records to, and is printed before the job runs.
    assert len(text.partition("\n\n")[2].splitlines()) < 24


@pytest.mark.parametrize(
    "run", ["legion2309-crashed-4n", "legate2606-oom-1n", "legion2603-circuit-gpu-4n"]
)
def test_both_outputs_of_the_summary_fit_24_lines(screen, run):
    text = screen(SAMPLES / run)
    # The progress bar redraws one line, and then clears it.
    assert len(re.sub(r"(?s).*^Reading [^\n]*\n+", "", text, flags=re.M).splitlines()) < 24
    assert re.search(r"(?m)^Logs ", text)
    assert not re.search(r"(warning|info) \[", text)
    assert re.search(r"(warning|info) \[", screen(SAMPLES / run, "--details"))


def test_exports_notes_and_errors_fit(screen):
    assert "Wrote" in screen("export", RING, "--to", "perfetto", "--levels", "4")
    assert "different runs" in screen(RING, SAMPLES / "legate2507-chain-1n", code=2)
    assert "found" in screen(SAMPLES / "legion2309-crashed-4n", "--fail-on=out_of_memory", code=1)
    assert "--top" in screen("memory", RING, "--top", "many", code=2)
    screen("attach", "no_site/" * 20, code=2)


def test_a_file_gets_each_message_on_one_line(cli):
    assert cli("attach", "no_site/" * 20, code=2).stderr.count("\n") == 1


def test_essential_columns_go_on_in_a_second_table():
    columns = [
        Column("From", "from"),
        *(quantity(f"to {node}", str(node), str) for node in range(8)),
    ]
    row = {"from": "from 0"} | {str(node): f"1.2{node} GiB" for node in range(8)}
    lines = [line.text for line in table_layout.lines(TableModel(columns, [row]), 80)]
    assert lines[2:] == ["", "From        to 7", "from 0  1.27 GiB"]


def test_a_quantity_and_quoted_code_stay_on_one_line():
    text = "It grows without end at 158 MiB/s; so write `a = a.copy()`."
    assert wrap(text, 28) == [
        "It grows without end at",
        "  158 MiB/s; so write",
        "  `a = a.copy()`.",
    ]


words = st.text("abs1`/:<, 漢é", max_size=200)


@given(words, st.integers(22, 100))
def test_wrapping_loses_nothing(text, width):
    lines = wrap(text, width)
    assert squeezed("".join(lines)) == squeezed(text)
    assert all(cell_len(line) <= width for line in lines)


@given(words, st.lists(st.tuples(words, words), min_size=1, max_size=4), st.integers(40, 120))
def test_a_table_fits_and_keeps_its_names(title, names, room):
    columns = [
        Column(title, "name"),
        quantity("count", "count"),
        quantity("mean", "count", drop_order=1),
        Column("source", "source"),
    ]
    rows = [{"name": name, "count": 12345, "source": source} for name, source in names]
    lines = [line.text for line in table_layout.lines(TableModel(columns, rows), room)]
    assert all(cell_len(line) <= room for line in lines)
    for name in (title, *(name for pair in names for name in pair)):
        assert squeezed(name) in squeezed("".join(lines))
