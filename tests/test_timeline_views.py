"""What the timeline shows, and the ways to get around it."""

import shutil
from pathlib import Path

import pytest
from conftest import RING, strict_json
from logwriter import MIB, SAMPLES, Log, simple
from viewing import (
    STEPS,
    SVG,
    WHOLE_RUN,
    Picture,
    details,
    drag,
    go,
    nanoseconds,
    open_machine,
    point,
    saved,
    settled,
    span,
    view,
)

from profview.reporters.html.page import plotly_script

STORED = Path(__file__).parent / "stored"


def test_static_and_dynamic_memory_each_have_their_own_row_and_limit(viewer):
    picture = Picture(open_machine(viewer(RING)))

    def note(name):
        return next(text for text, y in picture.notes if 0 < picture.y(name) - y < 15)

    assert note("system memory, static") == "fixed capacity 64 MiB"
    assert note("system memory, dynamic") == "grows on demand, high-water mark 96 MiB"


def test_few_bytes_are_no_solid_bar_and_get_little_room(viewer):
    log = Log()
    log.task(log.processor(), 0, 1000)
    for index, size in enumerate([607 * 1024, 88, 900 * MIB]):
        log.instance(log.memory(index, capacity=1024 * MIB), size, 0, 1000)
    picture = Picture(viewer(log))
    small, tiny, full = (picture.y(f"system {index}") for index in range(3))
    assert (picture.colour(0.8, small + 25), picture.colour(0.8, full + 25)) == (
        "#ffffff",
        "#2aa889",
    )
    assert "magnified to its peak, 607 KiB: <0.1% of the fixed capacity, 1 GiB" in dict(
        picture.notes
    )
    assert full - tiny < 0.7 * (tiny - small)


def test_a_picture_says_when_its_bytes_or_times_are_not_what_they_seem(viewer):
    picture = Picture(viewer(simple(finished=False)))
    assert "peak at least 1 MiB" in dict(picture.names)
    assert any(note.startswith("incomplete run, so a lower bound") for note, _ in picture.notes)
    picture = Picture(viewer(SAMPLES / "ps" / "three-ranks.txt"))
    assert "No clock: 1 s stands for a sample" in picture.root.itertext()


def test_the_machines_rows_are_exact_when_zoomed(viewer):
    logs = [Log(node, 2) for node in range(2)]
    for log in logs:
        cpu = log.processor()
        log.task(cpu, 0, 10)
        log.task(cpu, 10**9 - 10, 10**9)
        log.task(cpu, 500_000_200, 500_000_400 + 200 * log.node)
    page = viewer(*logs, at="t=500000000,500001000")
    assert Picture(page).y("Node 0") < 50, "the machine's rows start closed"
    open_machine(page)
    y, tips = Picture(page).y("CPU"), []
    for share in (0.1, 0.3, 0.5, 0.7):
        page.mouse.move(*point(page, share, y))
        tips.append(page.inner_text("#tooltip"))
    assert tips == ["0% busy", "100% busy", "50% busy", "0% busy"]


def test_the_outlier_of_256_shows_and_its_header_sticks(viewer):
    logs = [Log(node, 256) for node in range(256)]
    for log in logs:
        for index in range(8):
            log.task(
                log.processor(index),
                0,
                1000 if log.node == 201 else 400 - 100 * (log.node % 4 == 0),
            )
    page = viewer(*logs)
    picture = Picture(page)
    outlier = picture.y("Node 201: 100% busy")
    assert (
        picture.colour(0.7, outlier)
        != picture.colour(0.7, outlier + 1)
        == picture.colour(0.7, outlier - 1)
    )
    page.mouse.click(*point(page, 0.7, outlier))
    picture = Picture(page)
    assert picture.y("CPU 7") > picture.y("Node 201")
    closed = picture.y("Node 202")
    assert picture.colour(0.2, closed) != picture.colour(0.7, closed)

    page.evaluate("(by) => document.getElementById('scroller').scrollBy(0, by)", picture.y("CPU 3"))
    picture = Picture(page)
    assert picture.y("Node 201") == 12
    assert picture.y("CPU 5") < 60


def test_a_pinned_row_stays_at_the_top(viewer):
    page = open_machine(viewer(RING))
    x, y = point(page, 0, Picture(page).y("utility"))
    page.mouse.click(x - 10, y)
    page.evaluate("document.getElementById('scroller').scrollBy(0, 1500)")
    pin = view(page)["pin"]
    assert Picture(settled(page)).y("Machine utility") == STEPS + 13
    page.reload()
    assert view(page)["pin"] == pin
    page.mouse.click(x - 10, point(page, 0, STEPS + 13)[1])
    assert "pin" not in view(page)


def test_the_overview_chooses_moves_and_resizes_the_view(viewer, ring):
    page = viewer(RING, at=WHOLE_RUN)
    y = page.locator("#overview").bounding_box()["y"] + 20
    for start, end, shown in [
        (0.2, 0.4, (0.2, 0.4)),
        (0.3, 0.6, (0.5, 0.7)),
        (0.7, 0.9, (0.5, 0.9)),
    ]:
        drag(page, (point(page, start, 0)[0], y), (point(page, end, 0)[0], y))
        assert [time / ring.duration_ns for time in span(page)] == pytest.approx(shown, abs=0.005)


def test_wasd_zooms_at_the_pointer_and_pans(viewer):
    page = viewer(RING, at="t=1000000000,1100000000")
    page.mouse.move(*point(page, 0.25, 100))
    views = [span(page)]
    for key in "wdas":
        page.keyboard.press(key)
        views.append(span(page))
    starts, lengths = [start for start, _ in views], [stop - start for start, stop in views]
    assert lengths[0] > lengths[1] == pytest.approx(lengths[3], abs=2)
    assert lengths[4] > lengths[3]
    assert starts[1] + lengths[1] / 4 == pytest.approx(1_025_000_000, abs=200_000)
    assert starts[1] < starts[2] > starts[3]


def test_the_keys_select_along_a_row_and_across_rows(viewer):
    log = Log()
    for index, starts in enumerate([(100, 450, 800), (50, 700)]):
        cpu = log.processor(index)
        for start in starts:
            log.task(cpu, start, start + 100, waits=[(start + 20, start + 30, start + 40)])
    page, visited = viewer(log), []
    for key in "j..j,k":
        page.keyboard.press(key)
        shown = details(page)
        visited.append((shown["Where"][-1], nanoseconds(shown["Start"])))
    assert visited == [("0", 450), ("0", 800), ("0", 800), ("1", 700), ("1", 50), ("0", 100)]


def test_a_site_of_format_1_still_opens_and_is_attached(serve, visit, cli, ring, tmp_path):
    shutil.unpack_archive(STORED / "site-1.tar.gz", tmp_path, filter="data")
    site = tmp_path / "site-1"
    # The stored folder lacks only Plotly, for its size.
    shutil.copy(plotly_script(), site)
    task = ring.tasks.row(0, named=True)
    for address in (site / "index.html", serve("attach", site)[1]):
        shown = details(go(settled(visit(address)), f"item={task['id']}"))
        assert nanoseconds(shown["Start"]) == task["start_ns"]
    cli(RING, "--archive", "-f", "-o", site)
    assert strict_json((site / "profview.json").read_text())["format"] == 3


def test_a_saved_view_reads_on_white_whatever_the_theme(viewer):
    page = viewer(RING, at=WHOLE_RUN, color_scheme="dark")
    picture = Picture(page)
    assert picture.colour(0.001, picture.y("CPU 0")) == "#ffffff"
    name = next(text for text in picture.root.iter(f"{SVG}text") if text.text == "Node 0")
    assert name.get("fill") == "#1c2128"
    read = """async (bytes) => {
        const image = await createImageBitmap(new Blob([Uint8Array.from(bytes)]));
        const context = new OffscreenCanvas(9, 9).getContext("2d");
        context.drawImage(image, 0, 0);
        return [image.width, ...context.getImageData(1, 1, 1, 1).data];
    }"""
    width = 2 * page.locator("#canvas").bounding_box()["width"]
    assert page.evaluate(read, list(saved(page, "png").read_bytes())) == [width, *[255] * 4]
