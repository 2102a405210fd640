"""What the timeline answers when it is asked, held to the tables of the same run."""

import re

import polars as pl
import pytest
from conftest import RING, corpus
from logwriter import MIB, SAMPLES, Log, proc
from playwright.sync_api import expect
from viewing import (
    SVG,
    WHOLE_RUN,
    Picture,
    details,
    drag,
    finding_address,
    go,
    nanoseconds,
    open_machine,
    point,
    settled,
    span,
    table,
    view,
)

import profview

CIRCUIT = SAMPLES / "legion2603-circuit-gpu-4n"
LEAK = SAMPLES / "legate2606-leak-1n"
SMOOTH = SAMPLES / "legate2606-smooth-slow-1n"
HEAT = SAMPLES / "legate2507-heat-2n"
CATEGORIES = {
    "tasks": "task",
    "kernels": "gpu",
    "ranges": "application",
    "runtime": "runtime",
    "mapper": "mapper",
}
PALETTE = ("#77aadd", "#ee8866", "#eedd88", "#ffaabb", "#99ddff", "#44bb99", "#bbcc33", "#bb99ee")
ORANGE, BLUE, BLACK = "#d55e00", "#0072b2", "#1c2128"


def tab(page, name):
    button = settled(page).locator(f"#details .tabs button:text-is('{name.capitalize()}')")
    if button.count() == 0:
        return []
    button.click()
    return table(page, name)


def picked(rows, *titles):
    """Some columns, in order. The viewer leaves out a column of zeros."""
    return sorted(tuple(row.get(title, 0) for title in titles) for row in rows)


def assert_totals_equal(page, run):
    sums = pl.col("count", "total_ns", "running_ns").sum()
    for name, category in CATEGORIES.items():
        rows = run.statistics.filter(category=category).group_by("name").agg(sums).rows()
        assert picked(tab(page, name), "Name", "Count", "Total", "Running") == sorted(rows)

    lines = run.statistics_by("source").filter(pl.col("source").is_not_null(), category="task")
    lines = lines["source", "count", "running_ns"].rows()
    shown = [row for row in tab(page, "lines") if ":" in row["Line"].replace("::", "")]
    assert [row for row in picked(shown, "Line", "Tasks", "Running") if row[1]] == sorted(lines)

    processors = run.processors.filter(pl.col("busy_ns") > 0)
    hosts = processors.select("name", pl.col("tasks") + pl.col("meta_tasks"), "busy_ns").rows()
    shown = picked(tab(page, "processors"), "Processor", "Tasks", "Busy")
    assert [row for row in shown if row[2] and not row[0].endswith("device")] == sorted(hosts)
    devices = run.processors.filter(pl.col("device_busy_ns") > 0)
    assert [(row[0], row[2]) for row in shown if row[2] and row[0].endswith("device")] == sorted(
        devices.select(pl.col("name") + " device", "device_busy_ns").rows()
    )

    shown = picked(tab(page, "channels"), "Channel", "Transfers", "Bytes", "Busy")
    assert shown == sorted(run.channels["name", "transfers", "bytes", "busy_ns"].rows())
    memories = run.memories.filter(pl.col("peak_bytes") > 0)["name", "peak_bytes"]
    assert picked(tab(page, "memories"), "Memory", "Peak") == sorted(memories.rows())


@pytest.mark.parametrize(
    "logs",
    [RING, CIRCUIT, HEAT, "public-cunumeric-gpu-2n"],
    ids=["ring", "gpu", "legate", "public"],
)
def test_the_totals_of_a_range_equal_the_tables_of_that_window(viewer, logs):
    logs = corpus(logs) if isinstance(logs, str) else logs
    # Both ends cut through tasks.
    middles = profview.load(logs).tasks.select((pl.col("start_ns") + pl.col("stop_ns")) // 2)
    start, stop = (int(middles.quantile(share).item()) for share in (0.3, 0.8))
    page = viewer(logs, at=f"range={start},{stop}")
    assert_totals_equal(page, profview.load(logs, start_ns=start, stop_ns=stop))


def test_a_drag_selects_a_range_of_some_rows_and_its_totals_sort(viewer):
    page = viewer(HEAT, at=f"{WHOLE_RUN}&nodes=1&folded=1")
    rows = dict(Picture(page).names)
    page.keyboard.down("Control")
    drag(
        page,
        point(page, 0.5, rows["CPU"]),
        point(page, 0.99, rows["Legate's threads"]),
    )
    page.keyboard.up("Control")
    start, stop = span(page, "range")
    run = profview.load(HEAT, start_ns=start, stop_ns=stop)
    assert (start, stop) == pytest.approx(
        [share * profview.load(HEAT).duration_ns for share in (0.5, 0.99)], rel=0.01
    )
    wanted = run.processors.filter(pl.col("kind").is_in(["cpu", "utility"]), node=1)
    assert picked(tab(page, "processors"), "Processor", "Busy") == sorted(
        wanted["name", "busy_ns"].rows()
    )
    assert tab(page, "memories") == []
    rows = tab(page, "runtime")
    assert rows == sorted(rows, key=lambda row: -row["Running"])
    for is_descending in (True, False):
        page.click("#details th button:text-is('Count')")
        counts = [row["Count"] for row in table(page, "runtime")]
        assert counts == sorted((row["Count"] for row in rows), reverse=is_descending)
    page.keyboard.press("f")
    assert span(page) == (start, stop)
    page.keyboard.press("Escape")
    page.keyboard.press("t")
    assert (span(page, "range"), "rows" in view(page)) == ((start, stop), False)


@pytest.mark.parametrize(
    ("logs", "name", "shown_name"),
    [
        (RING, "system 0", "node 0 system 0"),
        (LEAK, "system 0", "rank 0 host memory 0"),
        (SAMPLES / "rmm" / "rmm-leak.dev0.csv", None, "RMM device 0"),
    ],
    ids=["ring", "legate", "rmm"],
)
def test_a_click_on_a_curve_says_who_holds_the_memory(viewer, logs, name, shown_name):
    run = profview.load(logs)
    memories = run.memories.filter(name=f"node 0 {name}") if name else run.memories
    full_name, peak = memories["name", "peak_ns"].row(0)
    start = peak * 9 // 10
    page = viewer(logs, at=f"t={start},{peak}&row={full_name}" + "&node=0" * bool(name))
    y = min(y for text, y in Picture(page).names if text.startswith("peak"))
    page.mouse.click(*point(page, 0.5, y))

    def checked_moment():
        moment = int(view(page)["held"])
        holders = run.holders(full_name, at_ns=moment).fill_null(0)
        assert len(holders) > 0
        assert picked(table(page, "holders"), "Holder", "Instances", "Bytes", "Idle") == sorted(
            holders["holder", "instances", "bytes", "idle_bytes"].rows()
        )
        return moment

    assert checked_moment() == pytest.approx((start + peak) / 2, rel=0.001)
    assert page.inner_text("#details h2") == f"Who holds {shown_name}"
    page.get_by_text("go to it").click()
    assert checked_moment() == peak


def test_the_machines_curve_adds_up_the_holders_of_every_node(viewer, ring):
    page = open_machine(viewer(RING, at=WHOLE_RUN))
    page.mouse.click(*point(page, 0.88, Picture(page).y("system memory, static")))
    static = ring.memories.filter(capacity_model="static")["id"].to_list()
    holders = ring.holders(at_ns=int(view(page)["held"])).filter(pl.col("memory").is_in(static))
    assert holders["node"].n_unique() == 4
    assert picked(table(page, "holders"), "Holder", "Bytes") == sorted(
        holders.group_by("holder").agg(pl.col("bytes").sum()).rows()
    )


def test_an_instance_names_its_last_writer(viewer):
    page = viewer(LEAK, at=finding_address(LEAK, "leak"))
    page.mouse.click(*point(page, 0.8, Picture(page).y("host memory 0") + 20))
    page.click("#details tr:has-text('leak.py:12') a:text-is('↗')")
    shown = details(page)
    assert (shown["Created for"], shown["Last written by"].split("\n")[0]) == (
        "leak.py:11",
        "leak.py:12",
    )


def with_event_graph(log):
    log.add("EventTriggerInfo", result=log.event(), performed=1)
    return log


def pipeline():
    """`first` runs, a copy waits for it, and `last` waits for the copy. It takes a millisecond."""
    log = Log()
    cpus, memories = [log.processor(at) for at in range(2)], [log.memory(at) for at in range(2)]
    source, target = (log.instance(memory, 32 * MIB, 0, 1_000_000) for memory in memories)
    first = log.task(cpus[0], 100_000, 300_000, op_id=log.operation("app.py:1"))
    ends = {"src": memories[0], "dst": memories[1], "src_inst": source, "dst_inst": target}
    copy = log.copy(
        MIB,
        400_000,
        600_000,
        ends,
        op_id=log.operation("app.py:2"),
        create=50_000,
        critical=first["fevent"],
    )
    log.task(cpus[1], 0, 100_000)
    with_event_graph(log)
    log.task(
        cpus[1],
        700_000,
        900_000,
        op_id=log.operation("app.py:3"),
        create=200_000,
        ready=600_000,
        critical=copy["fevent"],
    )
    return log


def test_arrows_join_a_copy_to_its_cause_its_waiter_and_its_instances(viewer):
    page = viewer(pipeline())
    picture = Picture(page)
    channel = max(y for name, y in picture.names if "→" in name)
    page.mouse.click(*point(page, 0.5, channel))
    assert details(page)["Waited for"].startswith("the end of")
    expect(page.locator("#details .waiters li")).to_contain_text(["app.py:3"])
    picture = Picture(page)

    def close(*arrows):
        return [
            (
                pytest.approx(x, abs=0.01),
                pytest.approx(y, abs=3),
                pytest.approx(to_x, abs=0.01),
                pytest.approx(to_y, abs=3),
            )
            for x, y, to_x, to_y in arrows
        ]

    assert picture.arrows(ORANGE) == close((0.3, picture.y("CPU 0"), 0.4, channel))
    assert picture.arrows(BLUE) == close((0.6, channel, 0.7, picture.y("CPU 1")))
    source, target = (picture.y(f"system {at}") + 52 for at in range(2))
    assert picture.arrows(BLACK) == close((0.4, source, 0.4, channel), (0.6, channel, 0.6, target))
    page.keyboard.press("b")
    assert details(page)["Source"] == "app.py:1"


def test_a_gap_says_why_its_row_is_idle(viewer):
    page = viewer(pipeline())
    page.mouse.click(*point(page, 0.45, Picture(page).y("CPU 1")))
    shown = details(page)
    assert (nanoseconds(shown["From"]), nanoseconds(shown["To"])) == (100_000, 700_000)
    assert page.locator("#details li > :first-child").all_inner_texts() == [
        "100 µs (17%): it was not yet launched",
        "400 µs (67%): it was launched, and waited",
        "100 µs (17%): it was ready, but not yet started",
    ]
    assert re.search(r"for the end of copy .*app.py:2", page.inner_text("#details ul"))
    assert len(Picture(page).arrows(ORANGE)) == 1


def test_a_gap_inside_a_blocked_task(viewer):
    log = Log()
    other = log.task(log.processor(1), 0, 600, op_id=log.operation("app.py:1"))
    log.task(log.processor(0), 0, 1000, waits=[(200, 600, 700, other["fevent"])])
    log.add("ProfTaskInfo", proc_id=proc(), start=450, stop=460, fevent=log.event())
    page = viewer(with_event_graph(log), at="gap=400&rows=1.0.0,1.0.0")
    assert page.locator("#details li > :first-child").all_inner_texts() == [
        "400 ns (80%): it was blocked",
        "100 ns (20%): it was ready to go on",
    ]
    assert "app.py:1" in page.inner_text("#details ul")


@pytest.mark.parametrize(
    "logs", [CIRCUIT, "legion2603-circuit-gpu-4n-large"], ids=["small", "large"]
)
def test_search_counts_a_task_as_often_as_it_ran(viewer, logs):
    logs = corpus(logs) if isinstance(logs, str) else logs
    page, tasks = viewer(logs), profview.load(logs).tasks.filter(name="calc_new_currents")
    page.fill("#query", "calc_new_currents")
    pressed = settled(page).locator("#results .tabs [aria-pressed=true]")
    assert pressed.inner_text() == f"{len(tasks):,} tasks"
    page.click("#results th button:text-is('Duration')")
    longest = tasks.sort("duration_ns", descending=True)["id"]
    for key, at in [("n", 0), ("n", 1), ("Shift+N", 0), ("Shift+N", len(tasks) - 1)]:
        page.keyboard.press(key)
        assert details(page)["Id"].split()[0] == f"#{longest[at]}"
        assert page.inner_text("#results .steps span") == f"{at + 1:,} of {len(tasks):,}"


def test_the_unresolved_copies_can_be_found(viewer, ring):
    page = viewer(RING, at="q=unresolved+copy")
    copies = ring.copies.filter("unresolved").sort("start_ns")
    links = settled(page).locator("#results .items a")
    assert links.evaluate_all("(all) => all.map((one) => +one.dataset.item)") == list(copies["id"])
    page.click("#results button:text-is('Next')")
    assert details(page)["Note"].startswith("unresolved")


def test_a_finding_highlights_its_own_items(viewer):
    page = viewer(LEAK)
    leak = profview.load(LEAK).findings.filter(code="leak").row(0, named=True)

    def coloured():
        """The colours of the bars that are not dimmed."""
        return {path.get("fill") for path in Picture(page).root.find(f"{SVG}g")} & set(PALETTE)

    go(page, finding_address(LEAK, "leak"))
    assert span(page, "mark") == (leak["start_ns"], leak["stop_ns"])
    swatch = page.locator("#program tr.current .swatch").evaluate("(one) => one.style.background")
    assert coloured() == {"#{:02x}{:02x}{:02x}".format(*map(int, re.findall(r"\d+", swatch)))}
    assert page.inner_text("#highlight") == "Lit: arrays of leak.py:12 ×"
    page.click("#highlight")
    assert len(coloured()) > 4


def test_the_source_panel_has_each_lines_cost_and_a_click_goes_either_way(viewer):
    run = profview.load(SMOOTH)
    page, line = viewer(SMOOTH, at="source=smooth.py:10"), run.lines.filter(source="smooth.py:10")
    program = (SMOOTH / "smooth.py").read_text().splitlines()
    texts = page.locator("#program tbody td:last-child").all_text_contents()
    assert texts == program[5:7] + program[8:13]
    cells = page.locator("#program tr.current td").all_inner_texts()
    assert cells[0] == profview.units.duration(line["cost_ns"].item())
    assert profview.units.size(line["written_bytes"].item()) in cells
    page.click("#program tr[data-source='smooth.py:12']")
    assert view(page)["source"] == "smooth.py:12"

    task = run.tasks.filter(source="smooth.py:13").row(0, named=True)
    go(page, f"item={task['id']}&program=1")
    assert page.get_attribute("#program tr.selected", "data-source") == "smooth.py:13"
    page.click("#details dt:text-is('Source') + dd a")
    assert view(page)["source"] == "smooth.py:13"


def test_a_line_that_only_a_crash_names_shows_in_its_program(viewer):
    recording = SAMPLES / "recording-cupy-oom"
    page = viewer(recording, at=finding_address(recording, "out_of_memory"))
    line = (recording / "source" / "app" / "cupy_leak.py").read_text().splitlines()[11]
    assert settled(page).text_content("#program tr.current code") == line
