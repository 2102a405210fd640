"""The page and the site's report, in Chromium with no network."""

import pytest
from conftest import RING
from logwriter import SAMPLES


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
