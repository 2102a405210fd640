"""The timeline, in Chromium: from `file://`, over HTTP, and in a notebook's frame."""

import functools
import html
import http.server
import re
import threading

import pytest
from conftest import RING
from logwriter import MIB, SAMPLES, Log
from playwright.sync_api import expect
from viewing import (
    WHOLE_RUN,
    Picture,
    details,
    finding_address,
    go,
    nanoseconds,
    point,
    settled,
    span,
    view,
)

import profview
from profview.reporters.html import viewer
from profview.reporters.html.render import bundled


@pytest.fixture
def site(request, cli, visit, tmp_path):
    """Builds a site and opens it: by double click, or from a plain server under a sub-path."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        is_served = getattr(request, "param", "file") == "http"
        home = f"http://127.0.0.1:{server.server_port}" if is_served else tmp_path.as_uri()

        def site(*logs):
            cli(*logs, "--archive", "-o", "some/where")
            return settled(visit(f"{home}/some/where/timeline.html"))

        yield site
        server.shutdown()


def times(shown):
    return nanoseconds(shown["Start"]), nanoseconds(shown["Stop"])


def test_zoom_pan_and_undo(site, ring):
    page, length = go(site(RING), WHOLE_RUN), ring.duration_ns
    page.mouse.move(*point(page, 0.5, 200))
    page.mouse.down()
    page.mouse.move(*point(page, 0.75, 200))
    page.mouse.up()
    dragged = span(page)
    assert dragged == pytest.approx((0.5 * length, 0.75 * length), rel=0.01)
    page.mouse.wheel(0, -240)
    start, stop = span(page)
    assert stop - start == pytest.approx(length / 8, rel=0.02)
    page.keyboard.press("u")
    assert span(page) == dragged
    page.keyboard.press("ArrowRight")
    assert span(page)[0] == pytest.approx(0.525 * length, rel=0.01)
    page.keyboard.press("0")
    assert span(page) == (0, length)
    page.keyboard.press("h")
    expect(page.locator("#help")).to_be_visible()


@pytest.mark.parametrize("site", ["http"], indirect=True)
def test_search_follow_a_copy_to_its_instance_and_reload(site, ring):
    page = site(RING)
    page.fill("#query", "EXCHANGE copy")
    settled(page).click("#results .items a")
    copy = ring.copies.filter(id=int(view(page)["item"])).row(0, named=True)
    shown = details(page)
    assert (times(shown), shown["Source"]) == ((copy["start_ns"], copy["stop_ns"]), copy["source"])
    assert span(page)[0] < copy["start_ns"] < copy["stop_ns"] < span(page)[1]

    page.click("#details dt:text-is('To') + dd a")
    target = ring.copy_fields.filter(copy=copy["id"])["dst_instance"][0]
    instance = ring.instances.filter(id=target).row(0, named=True)
    shown, before = details(page), view(page)
    assert (int(before["item"]), shown["Fields"], shown["Layout"]) == (
        target,
        instance["fields"],
        instance["layout"],
    )
    assert f"{instance['size_bytes']:,} B" in shown["Size"]
    assert page.locator(f"#details li a[data-item='{copy['id']}']").count() == 1

    page.click("#undo")
    assert int(view(page)["item"]) == copy["id"]
    page.click("#redo")
    assert view(page) == before
    page.reload()
    assert (details(page), view(page)) == (shown, before)
    assert page.input_value("#query") == "EXCHANGE copy"


def test_details_equal_the_tables(site):
    folder = SAMPLES / "legion2603-circuit-gpu-4n"
    page, run = site(folder), profview.load(folder)
    for table in ("tasks", "meta_tasks", "calls", "fills"):
        for row in run.table(table).sample(3, seed=1).rows(named=True):
            shown = details(go(page, f"item={row['id']}"))
            assert times(shown) == (row["start_ns"], row["stop_ns"])
            assert page.inner_text("#details h2").startswith(row.get("name", "fill"))
    task = run.tasks.filter(name="calc_new_currents").row(-1, named=True)
    shown = details(go(page, f"item={task['id']}"))
    assert nanoseconds(shown["Kernels start"]) == task["gpu_start_ns"]
    instances = page.locator("#details h3:text-is('Instances') + ul")
    linked = instances.locator("a").evaluate_all(
        "(links) => links.map((link) => +link.dataset.item)"
    )
    assert set(linked) <= set(run.uses.filter(item=task["id"])["instance"])
    assert "read, " in instances.inner_text()
    page.click("#details dt:text-is('Creator') + dd a")
    assert int(view(page)["item"]) == run.meta_tasks.filter(fevent=task["creator"])["id"].item()


def test_among_many_items_each_is_exact_and_a_brief_peak_survives(site, write):
    log = Log()
    cpu, memory = log.processor(), log.memory()
    for start in range(1000, 40_001_000, 1000):
        log.task(cpu, start, start + 400)
    for start in range(1000, 40_001_000, 4000):
        log.instance(memory, 1024, start, start + 2000)
    log.instance(memory, 48 * MIB, 20_003_500, 20_003_501)
    page = site(*write(log))
    tips, curve = set(), Picture(page).y("system 0") + 20
    for step in (-1, 0, 1):
        x, y = point(page, 0.5, curve)
        page.mouse.move(x + step, y)
        tips.add(page.inner_text("#tooltip").split("\n")[0])
    assert "48 MiB" in tips
    go(page, "t=31234000,31234020")
    page.mouse.click(*point(page, 0.5, 24 + 26 + 10))
    assert times(details(page)) == (31_234_000, 31_234_400)


def test_filters_a_finding_and_the_path(site):
    page = site(SAMPLES / "legate2606-leak-1n")
    leak = (
        profview.load(SAMPLES / "legate2606-leak-1n")
        .findings.filter(code="leak")
        .row(0, named=True)
    )

    def picture():
        return settled(page).evaluate("document.getElementById('canvas').toDataURL()")

    pictures = [picture()]
    for change in (
        lambda: page.click("#path"),
        lambda: page.click("#theme"),
        lambda: (page.click("#kinds summary"), page.uncheck("input[value=utility]")),
        lambda: go(page, "nodes=5&hide=utility&path=1"),
    ):
        change()
        pictures.append(picture())
    assert len(set(pictures)) == 5
    assert view(page) == {"nodes": "5", "hide": "utility", "path": "1"}
    go(page, finding_address(SAMPLES / "legate2606-leak-1n", "leak"))
    page.click("#totals")
    start, stop = span(page, "range")
    assert start < leak["start_ns"] < start + (stop - start) / 3
    assert "nodes" not in view(page)


def test_names_from_a_log_stay_text(site, write):
    name = '</script><img src=x onerror=alert(1)>"&amp;'
    log = Log()
    log.add("TaskKind", task_id=1, name=name)
    log.task(log.processor(), 0, 900, task_id=1, op_id=log.operation(name))
    page = site(*write(log))
    page.fill("#query", "onerror")
    settled(page).press("#query", "Enter")
    assert (details(page)["Source"], page.inner_text("#details h2")) == (name, name)
    assert page.locator("img").count() == 0


def test_a_text_log_has_a_timeline(site):
    page = site(SAMPLES / "rmm" / "rmm-leak.dev0.csv")
    assert details(go(page, "item=3"))["Size"].startswith("16 MiB")


def test_the_bundle_cannot_end_the_element_that_holds_it():
    assert re.findall(r"(?i)</script|<!--", bundled("viewer.js")) == []
    assert re.findall(r"(?i)</style", bundled("viewer.css")) == []


def test_the_same_viewer_in_a_notebook(visit, ring, tmp_path):
    (tmp_path / "cell.html").write_text(
        "<meta charset=utf-8>" + ring.timeline()._repr_html_(), "utf-8"
    )
    frame = visit(tmp_path / "cell.html").frame_locator("iframe")
    frame.locator('#timeline[aria-busy="false"]').wait_for()
    frame.locator("#query").fill("summarize")
    frame.locator("#results .items a").first.click()
    expect(frame.locator("#details h2")).to_contain_text("summarize")


def test_our_own_server_shows_it(serve, visit):
    page = settled(visit(serve(RING, "--serve")[1] + "timeline.html"))
    assert details(go(page, "item=0"))["Kind"] == "task"


def test_a_frame_takes_its_address_and_theme_from_the_notebook(visit, ring, tmp_path):
    (tmp_path / "frame.html").write_text(ring.timeline(item=0).document, "utf-8")
    page = visit(tmp_path / "frame.html")
    assert details(page)["Kind"] == "task"
    corner = "[...document.getElementById('canvas').getContext('2d').getImageData(1, 1, 1, 1).data]"
    for theme, background in {"dark": [20, 23, 28, 255], "light": [255] * 4}.items():
        page.evaluate("(theme) => { document.documentElement.dataset.theme = theme }", theme)
        assert settled(page).evaluate(corner) == background


def test_a_report_and_its_frame_pass_the_address_back_and_forth(visit, ring, tmp_path):
    document = html.escape(viewer.document(ring._tables, "item=0"))
    (tmp_path / "report.html").write_text(
        "<meta charset=utf-8><script>onmessage = ({data}) => { window.told = data }</script>"
        f'<iframe sandbox="allow-scripts" width=1200 height=600 srcdoc="{document}"></iframe>',
        "utf-8",
    )
    page = visit(tmp_path / "report.html")
    frame = page.frames[1]
    assert details(frame)["Id"].startswith("#0 ")
    page.evaluate("frames[0].postMessage({profviewAddress: 't=1000,2000'}, '*')")
    expect(frame.locator("#to")).to_have_value("2.000 µs")
    frame.click("#totals")
    page.wait_for_function("window.told?.profviewAddress === 't=1000%2C2000&range=1000%2C2000'")


def test_a_document_that_would_be_too_large_is_left_out(ring):
    size = len(viewer.document(ring._tables))
    assert viewer.document(ring._tables, max_bytes=size) is not None
    assert viewer.document(ring._tables, max_bytes=size // 2) is None
