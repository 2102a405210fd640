"""`profview lines`, the program's text, and what the summary says of speed."""

import os
import shutil

import polars as pl
import pytest
from conftest import RING, strict_json
from logwriter import SAMPLES, Log

import profview
from profview.reporters.findings import first_findings

SLOW, FIXED = SAMPLES / "legate2606-smooth-slow-1n", SAMPLES / "legate2606-smooth-mended-1n"
GUILTY = "smooth.py:11"
GUILTY_TEXT = (SLOW / "smooth.py").read_text().splitlines()[10].strip()


def naming(*provenances):
    """A log with one task from each of these lines, the first the longest."""
    log = Log()
    cpu = log.processor()
    log.task(log.processor(1), 0, 10**6, op_id=(main := log.operation()))
    for at, provenance in enumerate(provenances):
        op = log.operation(provenance, parent_id=main)
        log.task(cpu, 1000 * (at + 1), 1000 * (at + 1) + 900 - 50 * at, op_id=op)
    return log


@pytest.fixture
def texts(tmp_path):
    """Writes `files` and a log in `logs`, and returns the text of each of the log's lines."""

    def texts(provenances, files, root=None):
        for name, content in (files | {"logs/run.prof": bytes(naming(*provenances))}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        run = profview.load(tmp_path / "logs" / "run.prof", source_root=root and tmp_path / root)
        found = dict(run.lines["provenance", "text"].rows())
        return [found[provenance] for provenance in provenances]

    return texts


def test_the_first_screen_names_the_line_the_cost_and_the_fix(cli):
    finding = profview.load(SLOW).findings.row(0, named=True)
    screen = "\n".join(cli(SLOW).stdout.splitlines()[:12])
    assert (finding["code"], finding["source"]) == ("host_work", GUILTY)
    told = [finding["title"], GUILTY, GUILTY_TEXT, finding["summary"], finding["advice"]]
    assert " ".join(told) in " ".join(screen.split())
    assert finding["title"] == "Serial code takes 93% of the steps' time; a fix saves about 2 s"


def test_the_command_and_the_table_agree(cli):
    run, printed = profview.load(SLOW), strict_json(cli("lines", SLOW, "--json").stdout)
    assert printed["lines"] == run.lines.to_dicts()
    assert printed["top_lines"] == printed["lines"][:5]
    assert (printed["lines"][0]["source"], printed["lines"][0]["text"]) == (GUILTY, GUILTY_TEXT)
    assert printed["wall_time"] == run.wall_time.to_dicts()


def test_the_plots_bars_add_up_to_each_cost():
    run = profview.load(SLOW)
    figure = run.plot.lines(top=3)
    seconds = [sum(bars) for bars in zip(*(trace.x for trace in figure.data), strict=True)]
    assert seconds == pytest.approx((run.lines["cost_ns"][:3] / 1e9).to_list())
    assert figure.layout.yaxis.ticktext[0].startswith(GUILTY)


def test_a_run_with_no_operations_says_so(cli):
    assert "no line has a cost" in cli("lines", SAMPLES / "ps", "--interval", "1").stdout


def test_the_gate_tells_a_slow_program_from_its_fixed_twin(cli):
    assert "host_work: found" in cli("lines", SLOW, "--fail-on", "host_work", code=1).stderr
    cli("lines", FIXED, "--fail-on", "host_work")


def test_grave_findings_lead_and_the_costliest_three_follow():
    class Found:
        def all_findings(self):
            costs = [("tiny_tasks", 9), ("host_work", 8), ("tiny_tasks", 7), ("warm_up", 6)]
            found = [("leak", None), ("growth", None), *costs]
            return [
                dict.fromkeys(("memory", "remedy", "steps", "bytes_per_step"))
                | {"code": code, "cost_ns": cost}
                for code, cost in found
            ]

    shown, more = first_findings(Found(), 3, 3)
    assert [row["cost_ns"] or row["code"] for row in shown] == ["leak", 9, 8, 7, "growth"]
    assert more == "and 1 more finding on speed: see `profview lines`"


def test_statistics_ranks_no_line_first_for_its_warm_up(cli):
    folder = SAMPLES / "legate2606-mended-1n"
    run = profview.load(folder)
    warmest = run.lines.sort("warm_up_ns")["source"][-1]
    assert run.statistics_by("source").drop_nulls("source")["source"][0] == warmest
    first = strict_json(cli("statistics", folder, "--json").stdout)["sources"][0]["source"]
    assert first == run.lines["source"][0] != warmest


def test_a_folder_with_a_commands_name_opens_as_a_path(cli, tmp_path):
    shutil.copytree(RING, tmp_path / "lines")
    assert "lines" not in strict_json(cli("./lines", "--json").stdout)
    assert strict_json(cli("lines", "lines", "--json").stdout)["lines"]


@pytest.mark.parametrize(
    "content",
    [
        "# one\n  x = 'é'\n".encode(),
        "# one\r\nx = 'é'\r\n".encode("utf-8-sig"),
        "# coding: latin-1\nx = 'é'".encode("latin-1"),
        "# \f\u2028\nx = 'é'\n".encode(),
    ],
)
def test_text_is_decoded_and_numbered_as_python_does(texts, content):
    assert texts(["/far/away/a.py:2"], {"logs/a.py": content}) == ["x = 'é'"]


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\n\xff\n", b"# coding: hex\nx\n", b"one\n"])
def test_an_unreadable_or_shortened_file_gives_no_text(texts, content):
    assert texts(["a.py:1", "a.py:2"], {"logs/a.py": content}) == [None, None]


def test_the_longest_end_of_the_path_wins(texts):
    files = {"src/util.py": b"top", "src/pkg/util.py": b"inner", "logs/util.py": b"beside"}
    assert texts(["/app/util.py:1", "/app/pkg/util.py:1"], files, "src") == ["top", "inner"]


def test_a_file_that_fits_two_paths_is_neithers_unless_it_is_one_of_them(texts, tmp_path):
    files = {"logs/util.py": b"whose"}
    assert texts(["/a/util.py:1", "/b/util.py:1"], files) == [None, None]
    assert texts(["/a/util.py:1", f"{tmp_path}/logs/util.py:1"], files) == [None, "whose"]


@pytest.mark.parametrize("root", [None, "logs"])
def test_a_logged_path_opens_no_other_file(texts, tmp_path, root):
    logs = tmp_path / "logs"
    logs.mkdir()
    (logs / "link.py").symlink_to(tmp_path / "outside.py")
    (logs / "renamed.py").symlink_to("notes.txt")
    (logs / "loop.py").symlink_to("loop.py")
    (logs / "up").symlink_to(tmp_path)
    (logs / "folder.py").mkdir()
    os.mkfifo(logs / "pipe.py")
    files = dict.fromkeys(["outside.py", "logs/notes.txt", "logs/own.py"], b"text")
    names = [f"{tmp_path}/outside.py", "../outside.py", "up/outside.py", "notes.txt", "link.py"]
    names += ["renamed.py", "loop.py", "folder.py", "pipe.py", "x" * 5000 + ".py"]
    for name in names:
        assert texts([f"{name}:1", "own.py:1"], files, root) == [None, "text"], name


def test_a_folder_below_the_logs_is_read_only_as_a_source_root(texts):
    files = {"logs/pkg/a.py": b"text"}
    assert texts(["pkg/a.py:1"], files) == [None]
    assert texts(["pkg/a.py:1"], files, "logs") == ["text"]


def test_a_parquet_folder_keeps_no_text_and_takes_a_source_root(cli, tmp_path):
    cli("export", SLOW, "-o", "out", "--source-root", SLOW)
    assert "No text for smooth.py" in cli("lines", "out").stdout
    assert GUILTY_TEXT in cli("lines", "out", "--source-root", SLOW).stdout
    assert "is not a folder" in cli("lines", "out", "--source-root", "absent", code=2).stderr


def test_text_stays_text(cli, write, visit, tmp_path):
    (log,) = write(naming("a.py:1"))
    (log.parent / "a.py").write_text("x = '<img src=x onerror=alert(1)>[red]\x1b[2J'")
    shown = "x = '<img src=x onerror=alert(1)>[red]\\x1b[2J'"
    assert shown in cli("lines", log, "-o", "page.html").stdout
    page = visit(tmp_path / "page.html")
    assert page.locator("td code").first.text_content() == shown
    assert "<img" in page.locator(".ytick").first.text_content()


def test_the_critical_path_says_what_ran_on_the_processor_it_waited_for(cli):
    folder = SAMPLES / "legion2603-circuit-gpu-4n"
    run = profview.load(folder)
    waits = run.critical_path.group_by("waited_for", "meanwhile").agg(pl.sum("duration_ns"))
    longest = waits.drop_nulls("waited_for").sort("duration_ns").row(-1, named=True)
    rows = cli("critical-path", folder).stdout.split("Waited for")[1].splitlines()
    assert rows[1].startswith(f"utility     {longest['meanwhile']}")
    assert run.plot.critical_path_waits().layout.yaxis.ticktext[0] == longest["meanwhile"]
