"""The page and the site's report, in Chromium with no network."""

import re

import pytest
from conftest import RING
from logwriter import SAMPLES
from playwright.sync_api import expect
from viewing import SOURCES

from profview.reporters.plots import colours

LAPTOP = {"width": 1366, "height": 768}


@pytest.mark.parametrize(
    ("flags", "entry"), [([], "profview.html"), (["--archive"], "profview-site/index.html")]
)
def test_the_report_draws_its_figures_and_sorts_its_tables(cli, visit, tmp_path, flags, entry):
    cli(RING, *flags)
    page = visit(tmp_path / entry)
    page.wait_for_selector(".figure .heatmaplayer image")
    assert page.locator(".figure .scatterlayer .trace").count() >= 8
    assert "36 copies name an instance" in page.inner_text("#report")

    page.click("summary:has-text('Memories')")
    table = page.locator("details[open] table")
    peaks = table.locator("tbody td:nth-child(5)")
    assert peaks.all_inner_texts()[3:5] == ["24 MiB", "2.25 MiB"]
    table.get_by_text("Peak", exact=True).dblclick()
    assert peaks.all_inner_texts()[3:5] == ["0 B", "2 MiB"]


def test_an_incomplete_run_says_so_on_the_page_and_in_each_figure(cli, visit, tmp_path):
    cli(SAMPLES / "legate2507-oom-flushed-1n" / "legate_0.prof")
    page = visit(tmp_path / "profview.html")
    page.wait_for_selector(".figure .gtitle")
    said = "every peak is a lower bound; 512 instances of unknown size were still alive"
    assert said in page.inner_text(".notice.alarm")
    titles = page.locator(".figure .gtitle").all_text_contents()
    assert len(titles) == page.locator(".figure").count()
    assert all(said in title for title in titles)


def test_findings_fold_and_are_never_cut_off(cli, visit, tmp_path):
    cli(SAMPLES / "legate2606-leak-1n")
    page = visit(tmp_path / "profview.html")
    page.set_viewport_size(LAPTOP)
    box, findings = page.locator(".findings"), page.locator(".findings details")
    assert findings.evaluate_all("(all) => all.map((one) => one.open)") == [True, True, False]
    words = " ".join(findings.last.text_content().split()[-8:])
    assert words not in box.inner_text()
    findings.last.locator("summary").click()
    assert words in box.inner_text()
    assert box.evaluate("(box) => box.scrollHeight <= box.clientHeight")

    for finding in findings.all():
        finding.locator("summary").click()
    assert box.bounding_box()["height"] < 50
    assert "leak.py:12" in box.inner_text()


def test_findings_tables_and_plots_link_to_the_source(cli, visit, tmp_path):
    cli(SAMPLES / "legate2606-leak-1n", "--archive")
    page = visit(tmp_path / "profview-site/index.html")
    page.wait_for_selector(".figure .traces text.line")
    ticks = page.locator(".figure .ytick text.line")
    bars = page.locator(".figure:has(.ytick text.line) .point").first
    for link, line in [
        (page.locator("#notices a.line"), 12),
        (page.locator(".digest a", has_text="leak.py:13"), 13),
        (ticks.filter(has_text="leak.py:8"), 8),
        (bars, 11),
        (page.locator(".figure .traces text.line", has_text="leak.py:12"), 12),
    ]:
        link.first.scroll_into_view_if_needed()
        link.first.hover(force=True)
        page.wait_for_timeout(400)
        link.first.click(force=True)
        expect(page.locator(f"#program .current[data-source='leak.py:{line}']")).to_be_in_viewport()


def test_the_table_of_lines_fits_a_laptop_and_sorts_with_its_text(cli, visit, tmp_path):
    slow = SAMPLES / "legate2606-smooth-slow-1n"
    cli("lines", slow, "-o", "lines.html")
    page = visit(tmp_path / "lines.html")
    page.set_viewport_size({"width": 1300, "height": 768})
    assert page.locator(".digest > .wide").evaluate("(box) => box.scrollWidth <= box.clientWidth")
    assert page.locator("a[href]").count() == 0, "there is no timeline to link to"

    cli(slow)
    page = visit(tmp_path / "profview.html")
    page.click("summary:has-text('Cost of lines')")
    page.click("details[open] th:text-is('warm-up')")
    first = page.locator("details[open] tbody").first.inner_text()
    assert "smooth.py:6" in first
    assert "cn.linspace" in first


def test_a_name_has_one_colour_in_plots_and_on_the_timeline(visit):
    names = [f"app.py:{line}" for line in range(40)] + ["", "größe.py:7", "🐍.py:1", "a::B"]
    script = (SOURCES / "render/colours.js").read_text("utf-8")
    script = re.sub(r"(?m)^(import [^;]*;\n|export )", "", script)
    index = "const index = { colours: new Map() }"
    call = f"(names) => {{ {index}; {script}; return names.map(colourOf).map(css); }}"
    assert visit("about:blank").evaluate(call, names) == list(map(colours.of_name, names))
