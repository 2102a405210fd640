"""Every view of a recording has the same time 0, duration, start-up, step time and peak."""

import json
import re
import shutil
from pathlib import Path

import duckdb
import polars as pl
import pytest
from conftest import strict_json
from playwright.sync_api import expect
from test_perfetto import Reading

import profview
from profview import units

STORED = Path(__file__).parent / "stored" / "recording-3.tar.gz"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("figures")
    shutil.unpack_archive(STORED, place, filter="data")
    return place / "recording"


@pytest.fixture(scope="module")
def run(folder):
    return profview.load(folder)


@pytest.fixture(scope="module")
def truth(folder):
    """The figures in nanoseconds and bytes. The times come from the recorder's own samples."""
    times = pl.read_csv(folder / "memory.csv")["time_ns"]
    alone = profview.load(folder / "legate_0.prof", folder / "legate_0.log")
    delay = alone.nodes["zero_time_ns"].item() - times.min()
    assert delay > 10**9
    return {
        "delay": delay,
        "duration": times.max() - times.min(),
        "start_up": delay + alone.wall_time.filter(part="start_up")["duration_ns"].item(),
        "step": alone.summary()["steps"]["median_ns"],
        "peak": alone.memories["peak_bytes"].max(),
        "starts": (alone.tasks["start_ns"] + delay).sort().to_list(),
    }


@pytest.fixture(scope="module")
def words(truth):
    """The same as reports write them."""
    times = {name: units.duration(truth[name]) for name in ("duration", "start_up", "step")}
    return times | {"peak": units.size(truth["peak"])}


def assert_first_screen(text, words):
    text = " ".join(text.split())
    assert f"finished in {words['duration']}: {words['start_up']} of start-up" in text
    assert f"24 steps of {words['step']}" in text
    assert f"peak {words['peak']}" in text


def test_the_tables_count_from_the_jobs_start(run, truth):
    facts = run.table("run").row(0, named=True)
    assert (facts["start_ns"], facts["stop_ns"]) == (0, truth["duration"])
    assert facts["legion_start_ns"] == truth["delay"]
    assert run.duration_ns == run.wall_time["duration_ns"].sum() == truth["duration"]
    assert run.wall_time.row(0)[:2] == ("start_up", truth["start_up"])
    assert run.tasks["start_ns"].sort().to_list() == truth["starts"]
    assert run.samples["time_ns"].min() == 0
    busy = run.processors.select(pl.col("busy_ns") / truth["duration"]).to_series()
    assert run.processors["utilization"].to_list() == pytest.approx(busy.to_list())
    phases = run.critical_path.filter(kind="start_up")
    assert phases["start_ns"].min() == 0


def test_the_terminal_json_and_notebook_agree(cli, folder, run, truth, words):
    screen = cli(folder, "--details").stdout
    assert_first_screen(screen, words)
    assert_first_screen(repr(run.report(plots=False, timeline=False)), words)
    rows = [" ".join(line.split()) for line in screen.splitlines()]
    assert any(row.startswith(f"start-up {words['start_up']} ") for row in rows)
    assert any(row.startswith(f"1 rank · {words['duration']} ·") for row in rows)

    found = strict_json(cli(folder, "--json").stdout)
    assert found["run"]["duration_ns"] == truth["duration"]
    assert found["wall_time"][0]["duration_ns"] == truth["start_up"]
    assert found["steps"]["median_ns"] == truth["step"]
    assert found["memories"][0]["peak_bytes"] == truth["peak"]


def test_the_plots_cover_the_job(run, truth):
    for figure in (run.plot.overview(), run.plot.memory(), run.plot.holders()):
        assert figure.layout.xaxis.range == pytest.approx((0, truth["duration"] / 1e9), abs=1e-4)


def test_the_page_and_its_timeline_agree(cli, folder, visit, words, tmp_path):
    cli(folder)
    page = visit(tmp_path / "profview.html")
    assert_first_screen(page.inner_text("#page"), words)
    assert page.inner_text("#chosen") == f"The whole run: {words['duration']}"
    page.get_by_role("tab", name="Memory").click()
    assert words["peak"] in page.inner_text("#peaks")
    page.get_by_role("tab", name="Timeline").click()
    timeline = page.frame_locator("iframe")
    expect(timeline.locator("#timeline")).to_have_attribute("aria-busy", "false")
    timeline.locator("#whole").click()
    expect(timeline.locator("#from")).to_have_value(re.compile(r"^0[.0]* s$"))
    assert f"{float(timeline.locator('#to').input_value()[:-2]):.3} s" == words["duration"]


def test_the_exports_have_the_tables_times(cli, folder, truth, tmp_path):
    for kind, name in [("parquet", "stored"), ("duckdb", "run.duckdb"), ("perfetto", "run.json")]:
        cli("export", folder, "--to", kind, "-o", name)
    stored = pl.read_parquet(tmp_path / "stored" / "tables" / "tasks.parquet")
    assert stored["start_ns"].sort().to_list() == truth["starts"]
    assert profview.load(tmp_path / "stored").tasks["start_ns"].sort().to_list() == truth["starts"]
    with duckdb.connect(tmp_path / "run.duckdb", read_only=True) as database:
        assert database.sql("SELECT sum(duration_ns) FROM wall_time").fetchall() == [
            (truth["duration"],)
        ]
    events = json.loads((tmp_path / "run.json").read_text("utf-8"))["traceEvents"]
    assert set(truth["starts"]) <= {round(event.get("ts", 0) * 1000) for event in events}
    # This trace has the clock's drift taken out, which is under 1 ms.
    cli("export", folder, "--to", "perfetto", "-o", "run.pftrace")
    starts = [it.start for it in Reading(tmp_path / "run.pftrace").slices if it.category == "task"]
    assert max(starts) == pytest.approx(truth["starts"][-1], abs=10**6)


def test_a_stored_window_keeps_the_clock_that_it_was_chosen_on(cli, folder, run, truth, tmp_path):
    start, stop = run.steps["start_ns"][10], run.steps["start_ns"][20]
    cli("export", folder, "--start-trim", f"{start}ns", "--stop-trim", f"{stop}ns", "-o", "part")
    tasks = profview.load(tmp_path / "part").tasks["id"]
    assert tasks.equals(profview.load(folder, start_ns=start, stop_ns=stop).tasks["id"])
    # Earlier folders have a window on Legion's clock, and do not say so.
    described = json.loads((tmp_path / "part" / "run.json").read_text("utf-8"))
    described["options"] = {"start_ns": start - truth["delay"], "stop_ns": stop - truth["delay"]}
    (tmp_path / "part" / "run.json").write_text(json.dumps(described), "utf-8")
    assert profview.load(tmp_path / "part").tasks["id"].equals(tasks)


def test_the_time_after_a_cut_profile_is_not_called_shutdown(folder, truth, tmp_path):
    shutil.copytree(folder, tmp_path / "cut")
    profile = tmp_path / "cut" / "legate_0.prof"
    profile.write_bytes(profile.read_bytes()[: profile.stat().st_size // 2])
    parts = dict(profview.load(tmp_path / "cut").wall_time["part", "duration_ns"].rows())
    assert sum(parts.values()) == truth["duration"]
    assert parts["not_profiled"] > 10 * parts["shutdown"]
