"""profview in a notebook: what `run` and `timeline()` embed, a real JupyterLab, and nbconvert."""

import html
import json
import os
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path

import nbformat
import pytest
from conftest import RING
from logwriter import SAMPLES
from playwright.sync_api import expect

import profview
from profview.reporters.html import notebook

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parent.parent / "examples" / "utilization.ipynb"


def test_a_range_embeds_only_its_own_items_under_their_ids(visit, tmp_path):
    run = profview.load(SAMPLES / "legate2507-heat-2n")
    task = run.tasks.filter(source="heat.py:17").row(0, named=True)
    part = run.timeline(start="18s", stop="19s", item=task["id"])
    least, whole = run.timeline(stop="1ms"), run.timeline()
    sizes = [len(each.document) - len(least.document) for each in (part, whole)]
    assert 0 < sizes[0] < sizes[1] / 3
    assert "This holds 1 s of the run's 49.8 s, from 18 s on" in html.unescape(part._repr_html_())
    assert "This holds" not in whole._repr_html_()

    (tmp_path / "cell.html").write_text("<meta charset=utf-8>" + part._repr_html_(), "utf-8")
    frame = visit(tmp_path / "cell.html").frame_locator("iframe")
    expect(frame.locator("#details")).to_contain_text(task["name"], timeout=20_000)
    expect(frame.locator("#details")).to_contain_text("heat.py:17")
    shown = [frame.locator(end).input_value().split() for end in ("#from", "#to")]
    assert [(float(value), unit) for value, unit in shown] == [(18, "s"), (19, "s")]


def test_a_run_keeps_a_notebook_small_and_reads_without_its_frame():
    run = profview.load(SAMPLES / "legate2606-leak-1n")
    shown = run._repr_html_()
    assert len(shown) < 300_000 < 4_000_000 < len(run.report()._repr_html_())
    assert "Host memory grows 2 MiB a step" in shown.partition("</iframe>")[2]


def test_findings_read_as_text_and_stay_a_table():
    findings = profview.load(SAMPLES / "legate2606-leak-1n").findings
    assert all(html.escape(it) in findings._repr_html_() for it in findings["advice"][:1])
    assert "<table" not in findings._repr_html_()
    assert "<table" in findings.select("code")._repr_html_()


def test_a_large_timeline_warns_before_it_is_shown(ring, monkeypatch):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        size = len(ring.timeline()._repr_html_())
    monkeypatch.setattr(notebook, "WARNING_BYTES", size)
    with pytest.warns(UserWarning, match="MB to the notebook; choose a part") as caught:
        ring.timeline()
    assert caught[0].filename == __file__


def test_a_part_of_logs_that_have_changed_is_refused(tmp_path):
    shutil.copytree(RING, tmp_path / "logs")
    run = profview.load(tmp_path / "logs")
    (tmp_path / "logs" / "legate_1.prof").unlink()
    with pytest.raises(profview.UsageError, match="pass start and stop to `load`"):
        run.timeline(start="1s")


@pytest.fixture
def jupyter_env(tmp_path):
    """Keeps Jupyter away from the user's own settings and files."""
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    return os.environ | {name: str(tmp_path / name.lower()) for name in names}


@pytest.fixture
def lab(tmp_path, jupyter_env):
    """A JupyterLab on loopback that asks nothing of the network, as its address and token."""
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=jupyter_env) as server:
        try:
            runtime = Path(jupyter_env["JUPYTER_RUNTIME_DIR"])
            # It writes this page last, once its file of facts is whole.
            while not any(runtime.glob("jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.2)
            facts = json.loads(next(runtime.glob("jpserver-*.json")).read_text())
            yield facts["url"], facts["token"]
        finally:
            server.terminate()


def test_in_jupyterlab(lab, browser, tmp_path):
    cells = [
        f"import profview\nrun = profview.load({str(SAMPLES / 'legate2606-leak-1n')!r})\nrun",
        "run.tasks.select('name', 'processor_name').head(2)",
        "run.plot.holders()",
        "run.timeline(450, item=run.tasks.filter(source='leak.py:12')['id'][0])",
        "run.findings",
        "%load_ext profview",
        "%%profview mine\nimport time\nprint('begun')\ntime.sleep(600)",
    ]
    document = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    document.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(document, tmp_path / "look.ipynb")

    url, token = lab
    with browser.new_context(viewport={"width": 1366, "height": 3600}) as context:
        context.set_default_timeout(120_000)
        context.route(lambda asked: not asked.startswith(url), lambda route: route.abort())
        page = context.new_page()
        page.goto(f"{url}lab/tree/look.ipynb?token={token}")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )

        def command(name, **arguments):
            page.evaluate("(call) => { jupyterapp.commands.execute(...call) }", [name, arguments])

        command("notebook:run-all-cells")
        outputs = page.locator(".jp-OutputArea-output")
        for words in ("Nothing reads them again", "begun"):
            outputs.filter(has_text=words).first.wait_for()
        page.locator(".js-plotly-plot text", has_text="leak.py:12").wait_for()

        command("notebook:interrupt-kernel")
        outputs.filter(has_text="the cell was interrupted; the report is of").wait_for()
        reports = [page.locator("iframe[title=Report]").nth(at).content_frame for at in (0, 1)]
        reports[1].locator(".finding", has_text="time.sleep(600)").first.wait_for()
        expect(page.locator(".profview-text").first).to_be_hidden()
        reports[0].locator(".finding", has_text="leak.py:12").first.wait_for()
        reports[0].get_by_role("tab", name="Timeline").click()
        reports[0].get_by_text("run.timeline()").wait_for()

        frame = page.frame_locator("iframe[title=Timeline]")
        frame.locator("#details", has_text="leak.py:12").wait_for()
        frame.locator("html[data-theme=light]").wait_for()
        command("apputils:change-theme", theme="JupyterLab Dark")
        for each in (frame, reports[0]):
            each.locator("html[data-theme=dark]").wait_for()
        label = page.locator(".js-plotly-plot text", has_text="leak.py:12")
        expect(label).to_have_css("fill", "rgba(255, 255, 255, 0.87)")
        expect(frame.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")


def test_the_example_keeps_its_figures_through_nbconvert(jupyter_env, browser, tmp_path):
    options = ["--execute", "--to", "html", "--output-dir", tmp_path]
    command = [sys.executable, "-m", "nbconvert", *options, EXAMPLE]
    subprocess.run(command, env=jupyter_env, check=True, timeout=300)
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "utilization.html").as_uri(), timeout=120_000)
        drawn = page.locator(".js-plotly-plot:has(.scatterlayer .trace, .heatmaplayer image)")
        expect(drawn).to_have_count(4, timeout=60_000)
        details = page.frame_locator("iframe[title=Timeline]").locator("#details")
        expect(details).to_contain_text("GPU", timeout=60_000)
