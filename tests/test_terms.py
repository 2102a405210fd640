"""No command or plot speaks to a Legate program's author in Legion's words."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import RING, case
from logwriter import SAMPLES

import profview
from profview.api.plot import Plots
from profview.cli.commands import LISTED
from profview.reporters import details, terms

TESTS = Path(__file__).parent
# Legion's words, and the second names that one quantity has had. The names of the runtime's own
# calls come from the log, and are capitalized.
LEGIONS = re.compile(
    r"Top[lL]evel|top-level task|legion_python_main|\bexternal\b|\butility\b|I/O|[fF]ramebuffer"
    r"|\bsystem (memory|\d)|System memory|system,|zero-copy|\bnodes?\b|^Nodes?\b|\binstances?\b"
    r"|\b[cC]hannels?\b|\b[sS]tatic\b|\b[dD]ynamic\b|(?<!--without )\bruntime\b"
    r"|^Runtime |own[ _]code(?!=)|Inline Mapping|\bregion\b|\bfutures\b|Legion's|GPU device"
)
REPORTS = [
    "--details",
    "lines",
    "lines --by operation",
    "memory",
    "statistics",
    "statistics --by node",
    "critical-path",
    "what-if",
]
# Each is a run, and another of its program.
RUNS = {
    "a recording": lambda: [TESTS / "cases/stacks", TESTS / "cases/stacks"],
    "two ranks": lambda: [SAMPLES / "legate2507-heat-2n", SAMPLES / "legate2507-leak-1n"],
    "a GPU": lambda: [case(f"gpu/snapshots-{it}/run") for it in ("slow", "mended")],
}


@pytest.fixture(autouse=True)
def plain_figures(monkeypatch):
    """Plots stay dicts, since plotly takes long to check them."""
    monkeypatch.setattr("plotly.graph_objects.Figure", dict)


def in_legions_words(text: str) -> list[str]:
    return [line for line in text.splitlines() if LEGIONS.search(line)]


def texts(value: object, key: str = "") -> Iterator[str]:
    """All that a plot shows as text."""
    if isinstance(value, dict):
        for inner, it in value.items():
            yield from texts(it, inner) if inner != "meta" else ()
    elif isinstance(value, list | tuple):
        for it in value:
            yield from texts(it, key)
    elif isinstance(value, str) and re.search("text|name|label|hovertemplate|^[xy]$", key):
        yield value


def drawn(*figures) -> str:
    return "\n".join(text for figure in figures for text in texts(figure))


def every_plot(run: profview.Run) -> str:
    return drawn(*(getattr(run.plot, name)() for name in vars(Plots) if name[0] != "_"))


def test_every_command_that_reports_is_tried():
    others = {"record", "export", "dump", "explain", "attach"}
    assert {*LISTED} - others <= {line.split()[0] for line in REPORTS} | {"diff", "scaling"}


@pytest.mark.parametrize("name", RUNS)
def test_commands_and_plots(cli, name):
    path, other = RUNS[name]()
    run, diff = profview.load(path), profview.diff(path, other)
    can_replay = run.what_if()["predicted_ns"].is_not_null().any()
    said = [cli(*line.split(), path).stdout for line in REPORTS if line != "what-if" or can_replay]
    said += [cli("diff", "--details", path, other).stdout]
    said += [cli(path, "--max-memory=0%", "--json", code=1).stderr.splitlines()[-1]]
    said += [every_plot(run), drawn(diff.plot(), diff.curves(), diff.steps())]
    for title, table in details.table_models(run._tables).items():
        cells = (it.show(row[it.key]) for row in table.rows for it in table.columns)
        said += [title, *(it.header for it in table.columns), *(cells if title != "Files" else ())]
    assert in_legions_words("\n".join(said)) == []


@pytest.mark.parametrize(
    "find", [lambda: SAMPLES / "legate2606-fragmented-1n", lambda: case("gpu/leak-frames-oom/run")]
)
def test_a_job_that_ran_out_of_memory(cli, find):
    path = find()
    said = [cli(line, path).stdout for line in ("--details", "memory")]
    assert in_legions_words("\n".join([*said, every_plot(profview.load(path))])) == []


def test_scaling(cli):
    paths = [case(f"leaks/{name}") for name in ("snapshots", "snapshots-2ranks")]
    scaled = profview.scaling(paths, by="nodes")
    said = cli("scaling", *paths, "--by=nodes").stdout + drawn(scaled.plot(), scaled.plot_parts())
    assert "On 2 ranks" in said
    assert in_legions_words(said) == []


def test_plain_legion_and_the_tables_keep_legions_words(cli, ring):
    assert "node 0 system 0" in cli("memory", RING).stdout
    assert "utility ×4" in drawn(ring.plot.overview())
    assert "node 0 system 0" in profview.load(TESTS / "cases/stacks").memories["name"]


def test_each_memory_has_a_name_of_its_own_that_chooses_it(cli):
    path = SAMPLES / "legate2507-heat-2n"
    run = profview.load(path)
    names = {terms.name(run._tables, name): name for name in run.memories["name"]}
    assert len(names) == len(run.memories)
    assert names["on-demand host memory of rank 1"] == "node 1 system 1"
    assert run.holders("Host memory of rank 1").equals(run.holders("node 1 system 0"))
    assert run.plot.memory("host memory of rank 1") == run.plot.memory("node 1 system 0")
    printed = cli("memory", path, "--memory", "host memory of rank 1").stdout
    assert "in host memory of rank 1 at" in printed
    assert "memory of rank 0" not in printed
