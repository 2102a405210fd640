"""The timeline in the program's own terms: its steps, its Python, and each finding's evidence."""

import re
from pathlib import Path

import polars as pl
import pytest
from logwriter import SAMPLES
from viewing import WHOLE_RUN, Picture, finding_address, go, point, settled, span, table, view

import profview
from profview.reporters.findings import FINDING_KINDS
from profview.reporters.html import pointers
from profview.reporters.html.viewer import document
from profview.reporters.plots import colours

RULES = Path(__file__).parent / "rules"
RECORDED = Path(__file__).parent / "cases" / "stacks"
SLOW_STEPS, HOST_WORK = RULES / "slow_steps" / "bad", RULES / "host_work" / "bad"
ORANGE = "#d55e00"
# The colours that the canvas shows.
COLOURS = """() => {
    const canvas = document.getElementById("canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const hex = (pixel, shift) => ((pixel >> shift) & 255).toString(16).padStart(2, "0");
    const pixels = [...new Set(new Uint32Array(data.buffer))];
    return pixels.map((pixel) => `#${hex(pixel, 0)}${hex(pixel, 8)}${hex(pixel, 16)}`);
}"""


def shown_step(page):
    return int(settled(page).input_value("#step"))


def tooltip(page, share, y):
    page.mouse.move(*point(page, share, y))
    return page.inner_text("#tooltip").split("\n")


def test_it_opens_on_a_typical_step_and_goes_to_the_others(viewer):
    page, steps = viewer(SLOW_STEPS), profview.load(SLOW_STEPS).steps
    first = steps.row(shown_step(page), named=True)
    usual = steps.filter(~pl.col("slow"), ~pl.col("warm_up"))["duration_ns"]
    assert usual.quantile(0.35) <= first["duration_ns"] <= usual.quantile(0.65)
    assert view(page) == {}
    page.keyboard.press(">")
    assert shown_step(page) == first["step"] + 1

    slowest = steps.filter("slow").sort("duration_ns").row(-1, named=True)
    page.click("#slowest-step")
    assert shown_step(page) == slowest["step"]
    picture = Picture(go(page, WHOLE_RUN))
    share = (slowest["start_ns"] + slowest["duration_ns"] / 2) / profview.load(
        SLOW_STEPS
    ).duration_ns
    assert len(picture.boxes(ORANGE, picture.y("Steps"))) == steps["slow"].sum()
    page.mouse.click(*point(page, share, picture.y("Steps")))
    assert span(page, "range") == (slowest["start_ns"], slowest["stop_ns"])
    assert page.inner_text("#details h2").startswith(f"Step {slowest['step']}, ")
    assert slowest["source"] in page.inner_text("#details dl")
    assert table(page, "tasks")[0]["Name"] == slowest["task"]


def test_a_run_with_no_steps_opens_whole(viewer):
    page = viewer(RULES / "growth" / "bad")
    assert page.is_hidden("#step")
    assert "Steps" not in dict(Picture(page).names)
    page.keyboard.press("0")
    assert page.is_disabled("#undo")


def test_legate_has_a_scientists_words_and_folds_what_plain_legion_shows(viewer):
    names = [name for name, _ in Picture(viewer(RECORDED)).names]
    assert names.index("your Python") < names.index("CPU 0") < names.index("Legate's threads")
    assert not re.search("utility|external|system|critical path", " ".join(names))
    names = dict(Picture(viewer(RULES / "slow_mapper" / "bad")).names)
    assert {"Steps", "utility 0"} <= names.keys()
    assert not {"your Python", "external 0"} & names.keys()


def test_the_pythons_rows_name_the_line_and_the_functions_of_each_launch(viewer):
    run = profview.load(RECORDED)
    copies = run.calls.filter(pl.col("name").str.contains(r"ndarray\.copy")).sort("start_ns")
    # The program calls `snapshot` twice in each step, from two lines.
    page = viewer(RECORDED)
    for call, caller in zip(
        copies[6:8].rows(named=True), ("main.py:33", "main.py:34"), strict=True
    ):
        picture = Picture(go(page, f"t={call['start_ns']},{call['stop_ns']}"))
        assert tooltip(page, 0.5, picture.y("lines"))[:2] == ["ops.py:13", "return f.copy()"]
        assert tooltip(page, 0.5, picture.y("functions"))[:2] == [
            "snapshot()",
            f"called from {caller}",
        ]
    page.mouse.click(*point(page, 0.5, picture.y("lines")))
    assert view(page)["source"] == "ops.py:13"


def test_samples_show_the_lines_that_launch_nothing(viewer):
    page = viewer(RECORDED, at="t=80000000,120000000")
    assert profview.load(RECORDED).operations.filter(source="main.py:3").is_empty()
    assert tooltip(page, 0.5, Picture(page).y("lines"))[0] == "main.py:3"


def test_search_finds_a_functions_calls_and_all_that_it_launched(viewer):
    run, page = profview.load(RECORDED), viewer(RECORDED)
    page.fill("#query", "relax")
    tasks = run.tasks.join(run.operations.select("op_id", "stack"), on="op_id")
    below = tasks.filter(pl.col("stack").list.join(" ").str.contains("Solver.relax"))
    assert below["source"].n_unique() > 1
    tabs = settled(page).locator("#results .tabs button").all_inner_texts()
    assert tabs[:2] == [f"{len(run.steps)} function calls", f"{len(below)} tasks"]
    page.press("#query", "Enter")
    assert tooltip(page, 0.5, Picture(page).y("functions"))[0] == "Solver.relax()"


def test_host_work_lights_the_python_that_the_machine_waits_for(viewer):
    page = viewer(HOST_WORK, at=finding_address(HOST_WORK, "host_work"))
    picture, own = Picture(page), colours.of_run(profview.load(HOST_WORK)._tables)
    assert picture.colour(0.5, picture.y("lines")) == own["clip.py:6"]
    assert own["clip.py:5"] not in page.evaluate(COLOURS)
    # A plain profile has no samples, so it does not claim to know the line.
    assert tooltip(page, 0.5, picture.y("lines"))[0] == "near clip.py:6"


def test_data_movement_lights_the_copies_that_its_line_causes_on_other_lines(viewer):
    logs = RULES / "data_movement" / "bad"
    page, run = viewer(logs, at=finding_address(logs, "data_movement")), profview.load(logs)
    start, stop = span(page)
    copy = run.copies.filter(pl.col("start_ns") > start).sort("start_ns").row(0, named=True)
    assert copy["source"] != "cool.py:5"
    picture = Picture(page)
    share = (copy["start_ns"] + copy["duration_ns"] / 2 - start) / (stop - start)
    drawn = {picture.colour(share, y) for name, y in picture.names if "→" in name}
    assert colours.of_run(run._tables)[copy["source"]] in drawn


def test_an_instance_with_no_line_is_lit_by_the_task_that_wrote_it(viewer):
    logs = RULES / "imbalance" / "bad"
    run = profview.load(logs)
    writer = run.instances["last_write_source"].drop_nulls()[0]
    page = viewer(logs, at=f"only=instance&task={writer}&node=0&row=node 0 system 0")
    assert page.inner_text("#highlight") == f"Lit: instances of {writer} ×"
    assert colours.of_run(run._tables)[writer] in page.evaluate(COLOURS)
    assert go(page, "only=instance&task=other").inner_text("#highlight").startswith("No bars of")


@pytest.mark.parametrize("code", FINDING_KINDS)
def test_a_finding_has_its_evidence_lit_and_in_view(visit, tmp_path, code):
    tables = profview.load(RULES / code / "bad")._tables
    at, finding = next(it for it in enumerate(tables.all_findings()) if it[1]["code"] == code)
    if not len(tables["tasks"]):
        pytest.skip("its logs have no bars")
    text = document(tables, pointers.address(finding, at))
    (tmp_path / "timeline.html").write_text(text, "utf-8")
    page = settled(visit(tmp_path / "timeline.html", viewport={"width": 1100, "height": 560}))
    said = page.inner_text("#highlight")
    if code == "crash":
        # Its line failed before it launched anything, so nothing is dimmed either.
        assert said == "No bars of program.py:5 ×"
        return
    assert said.startswith("Lit: ")
    bars = {*colours.of_run(tables).values(), *colours._PALETTE}
    assert bars & set(page.evaluate(COLOURS))


def test_no_two_lines_of_a_run_share_a_colour():
    tables = profview.load(SAMPLES / "legate2606-mixed-1n")._tables
    found = colours.of_run(tables)
    lines = [line for line in tables["lines"].column("source") if not colours.is_group(line)]
    assert len({found[line] for line in lines}) == len(lines) > len(colours._PALETTE)


def test_lines_that_only_call_others_have_colours_of_their_own_too(viewer):
    swatches = viewer(RECORDED, at="source=main.py:31").locator("#program tr[tabindex] .swatch")
    found = swatches.evaluate_all("(all) => all.map((one) => one.style.background)")
    assert len(set(found)) == len(found) > 8
