"""The report and the other pages, in Chromium with no network."""

import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from conftest import COMMAND, RING
from logwriter import SAMPLES
from playwright.sync_api import expect
from test_steps import MS, Program, stencil
from viewing import SOURCES, drag

import profview
from profview import units
from profview.reporters.html import page as html_page
from profview.reporters.html import report
from profview.reporters.html.page import plotly_script
from profview.reporters.plots import colours

TESTS = Path(__file__).parent
# A recording with call stacks, a leak and unused work.
RECORDING = TESTS / "cases" / "stacks"
SLOW = TESTS / "rules" / "slow_operation" / "bad"
LAPTOP = {"width": 1366, "height": 768}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def recording():
    return profview.load(RECORDING)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Writes the default page of some logs, once."""
    made = {}

    def page_of(logs):
        if logs not in made:
            folder = tmp_path_factory.mktemp("page")
            subprocess.run([*COMMAND, logs], cwd=folder, check=True, capture_output=True)
            made[logs] = folder / "profview.html"
        return made[logs]

    return page_of


@pytest.fixture
def open_report(pages, visit):
    def open_report(logs, at="", **options):
        return visit(f"{pages(logs).as_uri()}#{at}", viewport=LAPTOP, **options)

    return open_report


def bars(locator):
    """The first word of each bar's label, with its first value."""
    return locator.locator(".bar").evaluate_all(
        """(all) => all.map((bar) => [
            bar.querySelector(".label").firstChild.textContent,
            bar.querySelector(".values > span").textContent])"""
    )


def keys(page):
    # `page.url` follows the page only after a while.
    address = urlsplit(page.evaluate("location.href"))
    return {key: found[0] for key, found in parse_qs(address.fragment).items()}


def test_the_first_screen_says_why_a_run_is_slow(open_report, pages):
    finding = profview.load(SLOW).findings.row(0, named=True)
    number = int(finding["source"].rpartition(":")[2])
    code = (SLOW / "orbit.py").read_text().splitlines()[number - 1].strip()
    page = open_report(SLOW)
    card = page.locator(".finding[data-code=slow_operation]")
    for part in ("h2", ".quote .lit", ".advice", "figure"):
        expect(card.locator(part)).to_be_in_viewport(ratio=1)
    assert card.locator(".quote .lit code").inner_text().strip() == code
    assert card.locator(".quote .lit .number").count() > 0, "the code has no colours"
    assert bars(card.locator("figure"))[0][0] == finding["source"]
    assert page.evaluate("[typeof Plotly, frames[0].document.body.childElementCount]") == [
        "undefined",
        0,
    ]
    assert pages(SLOW).stat().st_size < 8 * 10**6

    card.locator(".place a").click()
    line = page.locator("#listing .current")
    expect(line).to_be_in_viewport()
    assert code in line.inner_text()
    page.go_back()
    expect(card).to_be_visible()


def test_one_click_shows_what_holds_the_peak(open_report, recording):
    held = recording.peak_holders.filter(name="node 0 system 0")
    page = open_report(RECORDING)
    page.get_by_role("tab", name="Memory").click()
    shown = bars(page.locator("#peaks .card").first)
    assert shown[:3] == [
        [row["holder"], units.size(row["bytes"])] for row in held.rows(named=True)[:3]
    ]

    label = page.locator("#memory .figure .traces text.line", has_text="ops.py:13").first
    label.click(force=True)
    expect(page.locator("#listing .current[data-source='ops.py:13']")).to_be_in_viewport()
    at_peak = units.size(held.filter(holder="ops.py:13")["bytes"].item())
    assert page.locator("#listing .current td").last.inner_text() == at_peak


def test_the_same_click_shows_the_variables_of_a_recording(open_report):
    page = open_report(TESTS / "cases" / "variables" / "torch_leak")
    page.get_by_role("tab", name="Memory").click()
    largest = page.locator("#variables tbody tr", has_text="trainer.outputs").first
    expect(largest).to_be_in_viewport()
    assert "torch_leak.py:16" in largest.inner_text()


def test_one_click_shows_the_slowest_of_many_steps(write, cli, visit, tmp_path):
    def checkpoint(program, step):
        if step == 617:
            program.run("checkpoint", 300)

    cli(*write(stencil(1000, extra=checkpoint)))
    page = visit(tmp_path / "profview.html")
    assert page.locator(".period").count() < 150
    page.get_by_role("button", name="Slowest step").click()
    assert page.inner_text("#chosen") == "Step 617: 320 ms, 16× the median"
    expect(page.locator("#in-range")).to_be_in_viewport()
    assert bars(page.locator("#in-range")) == [
        ["checkpoint", "300 ms"],
        ["flux", "10 ms"],
        ["update", "10 ms"],
    ]


def test_chosen_steps_drive_every_tab(open_report, recording):
    page = open_report(RECORDING, "tab=source")
    launches = page.locator("#listing tr[data-source='ops.py:13'] td").nth(5)
    assert launches.inner_text() == "24"
    first, last = (page.locator(".period").nth(1 + step).bounding_box() for step in (3, 5))
    drag(page, (first["x"] + 5, first["y"] + 5), (last["x"] + 5, last["y"] + 5))
    assert keys(page) == {"tab": "source", "steps": "3-5"}
    assert launches.inner_text() == "6"

    page.get_by_role("tab", name="Flame graph").click()
    page.get_by_role("button", name="Bytes held at the end").click()
    held = recording.lines.filter(source="ops.py:13")["held_bytes"].item()
    # That line holds one frame from each of the 12 steps.
    assert units.size(held * 3 / 12) in page.inner_text(".frame[data-name='main.py:33']")

    span = recording.steps["start_ns"][3], recording.steps["stop_ns"][5]
    page.get_by_role("tab", name="Memory").click()
    assert "in steps 3 to 5" in page.inner_text("#peaks h3")
    page.wait_for_selector("#memory .figure .scatterlayer")
    axis = page.locator("#memory .figure").first.evaluate("(plot) => plot.layout.xaxis.range")
    assert axis == pytest.approx([time / 1e9 for time in span], abs=1e-4)

    page.get_by_role("tab", name="Timeline").click()
    start = page.frame_locator("iframe").locator("#from")
    expect(start).to_have_value(re.compile(rf"^(0\.)?{span[0] // MS}"))
    # A range that is selected on the timeline chooses its steps.
    canvas = page.frame_locator("iframe").locator("#canvas").bounding_box()
    right, middle = canvas["x"] + canvas["width"], canvas["y"] + canvas["height"] / 2
    page.keyboard.down("Control")
    drag(page, (right - 60, middle), (right - 30, middle))
    expect(page.locator("#chosen")).to_contain_text("Step 5:")


def test_a_link_and_a_saved_copy_open_the_same_view(open_report, visit, tmp_path):
    page = open_report(RECORDING, "steps=4", permissions=["clipboard-read", "clipboard-write"])
    page.get_by_role("tab", name="Flame graph").click()
    page.get_by_role("button", name="Inverted").click()
    page.click(".frame[data-name='ndarray.copy']")
    seen = page.inner_text("#flame"), page.inner_text("#chosen")

    page.get_by_role("button", name="Copy link").click()
    expect(page.locator("#copy-link")).to_have_text("Copied")
    link = page.evaluate("navigator.clipboard.readText()")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save this view").click()
    download.value.save_as(tmp_path / download.value.suggested_filename)
    for address in (link, tmp_path / "stacks.html"):
        other = visit(address, viewport=LAPTOP)
        assert (other.inner_text("#flame"), other.inner_text("#chosen")) == seen
    other.get_by_role("tab", name="Timeline").click()
    expect(other.frame_locator("iframe").locator("#timeline")).to_have_attribute(
        "aria-busy", "false"
    )


def test_the_flame_graph_has_the_costs_of_the_tables(open_report, recording):
    page = open_report(RECORDING, "tab=flame")
    functions = dict(recording.functions.select("function", "total_cost_ns").iter_rows())
    relax, everything = page.locator(".frame[data-name='main.py:31']"), page.locator(".frame").first
    assert units.duration(functions["Solver.relax"]) in relax.inner_text()
    width = relax.bounding_box()["width"] / everything.bounding_box()["width"]
    assert width == pytest.approx(functions["Solver.relax"] / functions["<module>"], abs=0.002)

    page.fill("#find", "ops.py:6")
    cost = recording.lines.filter(source="ops.py:6")["cost_ns"].item()
    assert units.duration(cost) in page.inner_text("#found")
    page.get_by_role("button", name="Inverted").click()
    name, cost = recording.api_functions.select("name", "cost_ns").row(0)
    assert page.locator(".frame").nth(1).inner_text().startswith(f"{name} {units.duration(cost)}")


def test_the_periods_of_a_run_add_up_to_its_lines(recording, load):
    program = Program()
    for name, milliseconds in [("a", 100), ("b", 700), ("c", 399)]:
        program.run(name, milliseconds)
    for run in (recording, profview.load(SAMPLES / "legate2507-heat-2n"), load(program)):
        periods, parts, cells = (table.rows() for table in run._tables.profile.costs_by_period())
        costs = dict.fromkeys(run.lines["source"], 0)
        for cell in cells:
            costs[parts[cell["part"]]["source"]] += cell["cost_ns"]
        assert costs == pytest.approx(dict(run.lines["source", "cost_ns"].iter_rows()), abs=100)
    # With no steps, each period of 10 ms has the task that ran in it.
    middle = [cell for cell in cells if periods[cell["period"]]["start_ns"] == 400 * MS]
    assert [(parts[it["part"]]["source"], it["cost_ns"]) for it in middle] == [("b", 10 * MS)]


def test_a_large_run_leaves_the_timeline_out_unless_it_is_archived(
    monkeypatch, cli, visit, tmp_path
):
    from profview.cli import quick

    monkeypatch.setattr(report, "USUAL_TIMELINE_BYTES", 1000)
    run_input = quick.RunInput([str(SLOW)], {})
    quick.report(run_input, target=tmp_path / "small.html")
    quick.report(run_input, target=tmp_path / "whole.html", archive=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["small.html", "whole.html"]
    page = visit(f"{(tmp_path / 'small.html').as_uri()}#tab=timeline")
    assert "--archive -o NAME.html" in page.inner_text("#timeline")
    assert page.get_by_text("Show on the timeline").count() == 0

    cli(SLOW, "--archive")
    shown = []
    for name in ("whole.html", "profview-site/index.html"):
        page = visit(tmp_path / name)
        shown.append(page.inner_text("#summary"))
        page.get_by_text("Show on the timeline").first.click()
        expect(page.frame_locator("iframe").locator("#highlight")).to_contain_text("orbit.py")
    assert shown[0] == shown[1]


def test_a_long_run_keeps_its_timeline_without_the_runtimes_work(
    monkeypatch, visit, recording, tmp_path
):
    monkeypatch.setattr(html_page, "_MAX_PLAIN_BYTES", 0)
    assert report.write(recording._tables, tmp_path / "long.html", 150_000) is False
    assert (tmp_path / "long.html").stat().st_size < 3 * 10**6
    task = recording.tasks.filter(kind="task").row(-1, named=True)
    page = visit(f"{(tmp_path / 'long.html').as_uri()}#item={task['id']}")
    timeline = page.frame_locator("iframe")
    expect(timeline.locator("#details")).to_contain_text(task["source"])
    expect(timeline.locator("#lacks-internals")).to_be_visible()
    expect(timeline.locator("#details")).to_contain_text("which this page leaves out")
    page.get_by_role("tab", name="Memory").click()
    page.wait_for_selector("#memory .figure .scatterlayer")


def test_the_top_level_task_of_legate_is_your_python(open_report):
    page = open_report(TESTS / "rules" / "warm_up" / "bad", "tab=flame")
    assert page.locator("#graph .frame[data-name='your Python']").count() > 0
    assert "Toplevel" not in page.locator("#flame").inner_html()


def test_a_page_holds_only_the_source_that_has_figures(pages):
    text = pages(RECORDING).read_text("utf-8")
    assert "frames.append(snapshot(heat))" in text
    for unused in ("numpy.float64(0.1)", "sys.argv", "from ops import"):
        assert unused in (RECORDING / "source/app/main.py").read_text()
        assert unused not in text


def test_names_stay_text_in_every_tab_and_in_a_link(write, cli, visit, tmp_path):
    name = """</script><img src=x onerror=alert(1)>"'&focus=a#b"""
    program = Program()
    for _ in range(8):
        program.run(name, 30, source=f"{name}.py:3")
        program.run("__proto__")
    cli(*write(program))
    page = visit(tmp_path / "profview.html")
    for tab in ("summary", "source", "flame"):
        page.click(f"[data-tab={tab}]")
        assert name.rpartition("/")[2] in page.inner_text(f"#{tab}")
    page.locator(".frame").nth(1).click()
    zoomed = page.inner_text("#graph")
    page.reload()
    assert page.inner_text("#graph") == zoomed
    assert "__proto__" not in zoomed
    assert page.locator("img").count() == 0


def test_a_hang_has_its_threads_and_only_the_tabs_that_it_can_fill(open_report):
    page = open_report(TESTS / "rules" / "hang" / "bad", "tab=flame")
    assert "Flame graph" not in page.get_by_role("tab").all_inner_texts()
    expect(page.locator(".finding[data-code=hang] .quote .lit")).to_be_in_viewport()
    expect(page.locator("#summary th", has_text="Threads")).to_be_in_viewport()


def test_a_fragmented_memory_shows_its_holes_and_its_holders(open_report):
    page = open_report(SAMPLES / "legate2606-fragmented-1n", "tab=summary")
    used, request = page.locator(".finding .addresses").all()
    assert used.locator("rect").count() == 30
    assert float(request.locator("rect").get_attribute("width")) == pytest.approx(16 / 64, abs=0.01)
    assert page.get_by_role("tab", name="Memory").is_visible()


def test_the_details_draw_their_figures_and_sort_their_tables(open_report):
    page = open_report(RING, "tab=details")
    page.wait_for_selector(".figure .heatmaplayer image")
    assert "36 copies name an instance" in page.inner_text("#details")

    page.click("summary:has-text('Memories')")
    table = page.locator("#details details[open] table")
    peaks = table.locator("tbody td:nth-child(5)")
    assert peaks.all_inner_texts()[3:5] == ["24 MiB", "2.25 MiB"]
    table.get_by_text("Peak", exact=True).dblclick()
    assert peaks.all_inner_texts()[3:5] == ["0 B", "2 MiB"]


def test_an_incomplete_run_says_so_on_the_page_and_in_each_figure(open_report):
    page = open_report(SAMPLES / "legate2507-oom-flushed-1n" / "legate_0.prof")
    said = "every peak is a lower bound; 512 allocations of unknown size were still alive"
    assert said in page.inner_text(".notice.alarm")
    page.get_by_role("tab", name="Memory").click()
    assert "At least" in page.inner_text("#peaks")
    figures = page.locator("#memory .figure").count()
    expect(page.locator("#memory .figure .gtitle", has_text=said)).to_have_count(figures)


def test_the_table_of_lines_fits_a_laptop_and_sorts_with_its_text(
    cli, visit, open_report, tmp_path
):
    slow = SAMPLES / "legate2606-smooth-slow-1n"
    cli("lines", slow, "-o", "lines.html")
    page = visit(tmp_path / "lines.html")
    page.set_viewport_size({"width": 1300, "height": 768})
    page.wait_for_selector(".figure .bars .point")
    assert page.locator(".digest > .wide").evaluate("(box) => box.scrollWidth <= box.clientWidth")
    assert page.locator("a[href]").count() == 0, "there is no source to link to"

    page = open_report(slow, "tab=details")
    page.click("summary:has-text('Cost of lines')")
    page.click("details[open] th:text-is('warm-up')")
    first = page.locator("#details details[open] tbody").first.inner_text()
    assert "smooth.py:6" in first
    assert "cn.linspace" in first


def test_a_site_of_format_2_still_opens_and_is_attached(serve, visit, tmp_path):
    shutil.unpack_archive(TESTS / "stored" / "site-2.tar.gz", tmp_path, filter="data")
    # The stored folder lacks only Plotly, for its size.
    shutil.copy(plotly_script(), tmp_path / "site-2")
    page = visit(serve("attach", tmp_path / "site-2")[1] + "#source=decay.py:6")
    expect(page.locator("#program .current")).to_contain_text("state * 0.99")


def test_a_site_of_format_3_still_opens_and_is_attached(serve, visit, tmp_path):
    shutil.unpack_archive(TESTS / "stored" / "site-3.tar.gz", tmp_path, filter="data")
    # The stored folder lacks only Plotly, for its size.
    shutil.copy(plotly_script(), tmp_path / "site-3")
    page = visit(serve("attach", tmp_path / "site-3")[1])
    expect(page.locator("#summary")).to_contain_text("decay.py:")
    page.get_by_text("Show on the timeline").first.click()
    expect(page.frame_locator("iframe").locator("#highlight")).to_contain_text("decay.py")


def test_a_name_has_one_colour_in_plots_and_on_the_timeline(visit):
    names = [f"app.py:{line}" for line in range(40)] + ["", "größe.py:7", "🐍.py:1", "a::B"]
    script = (SOURCES / "render/colours.js").read_text("utf-8")
    script = re.sub(r"(?m)^(import [^;]*;\n|export )", "", script)
    index = "const index = { colours: new Map() }"
    call = f"(names) => {{ {index}; {script}; return names.map(colourOf).map(css); }}"
    assert visit("about:blank").evaluate(call, names) == list(map(colours.of_name, names))
