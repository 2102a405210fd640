"""Reads and drives the timeline viewer, as a user does."""

import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import profview
from profview.reporters.html import pointers

SOURCES = Path(__file__).parents[1] / "viewer"
NAMES, RULER, STEPS = 230, 24, 22
SVG = "{http://www.w3.org/2000/svg}"
# An address that shows all of any run.
WHOLE_RUN = "t=0,1e18"
# The address follows a frame by 120 ms.
ADDRESS_DELAY = 130


def settled(page):
    """Waits until what was last done is drawn, and nothing loads."""
    page.evaluate(
        """async () => {
            const frame = () => new Promise((done) => requestAnimationFrame(done));
            const timeline = document.getElementById("timeline");
            const deadline = performance.now() + 60_000;
            for (let calm = 0; calm < 3; await frame()) {
                calm = timeline.ariaBusy === "false" ? calm + 1 : 0;
                if (performance.now() > deadline) throw new Error("the timeline stays busy");
            }
        }"""
    )
    return page


def view(page):
    """The page's address."""
    later = f"new Promise((done) => setTimeout(() => done(location.href), {ADDRESS_DELAY}))"
    parts = parse_qs(urlsplit(settled(page).evaluate(later)).fragment)
    return {key: values[0] for key, values in parts.items()}


def span(page, key="t"):
    return tuple(map(int, view(page)[key].split(",")))


def go(page, fragment):
    page.evaluate(
        """(hash) => new Promise((done) => {
            addEventListener("hashchange", () => done(), { once: true });
            if (location.hash.slice(1) === hash) done();
            location.hash = hash;
        })""",
        fragment,
    )
    return settled(page)


def finding_address(logs, code):
    """Where the report sends the timeline for a run's first finding of a kind."""
    findings = profview.load(logs).findings
    position = findings["code"].index_of(code)
    return pointers.address(findings.row(position, named=True), position)


def details(page):
    properties = settled(page).locator("#details > dl")
    names, values = (properties.locator(tag).all_inner_texts() for tag in ("dt", "dd"))
    return dict(zip(names, values, strict=True))


def nanoseconds(text):
    """The exact value of a time in a panel."""
    return int(re.search(r"([\d,]+) ns\)?$", text)[1].replace(",", ""))


def table(page, name):
    """All rows of a panel's table, with their exact values."""
    holder = settled(page).locator(f".table[data-name={name}]")
    return holder.evaluate(
        """(holder) => {
            while (holder.lastElementChild.text === "Show more") holder.lastElementChild.click();
            const [head, ...rows] = holder.querySelector("table").rows;
            const value = (cell) => cell.className ? +cell.dataset.value : cell.dataset.value;
            return rows.map(({ cells }) => Object.fromEntries(
                [...cells].map((cell, at) => [head.cells[at].textContent, value(cell)])));
        }"""
    )


def point(page, share, y):
    """A point of the plot: `share` of the way across, and `y` below the ruler."""
    box = page.locator("#canvas").bounding_box()
    return box["x"] + NAMES + share * (box["width"] - NAMES), box["y"] + RULER + y


def open_machine(page):
    x, y = point(page, 0, Picture(page).y("Machine"))
    page.mouse.click(x - 100, y)
    return settled(page)


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def saved(page, kind):
    """The file that Save gives."""
    settled(page).click("#save summary")
    with page.expect_download() as download:
        page.click(f"#save-{kind}")
    return download.value.path()


class Picture:
    """The view, from its SVG. Heights count from below the ruler."""

    def __init__(self, page):
        self.root = ElementTree.parse(saved(page, "svg")).getroot()
        self.width = float(self.root.get("width")) - NAMES
        self.names, self.notes = [], []
        for text in self.root.iter(f"{SVG}text"):
            found = (text.text or "", float(text.get("y")) - 4 - RULER)
            if found[1] > 0:
                (self.names if float(text.get("x")) < NAMES else self.notes).append(found)

    def y(self, name):
        """The height of the topmost name like this."""
        return min(y for text, y in self.names if text == name)

    def colour(self, share, y):
        """The colour of the bars and curves at a point."""
        x = share * self.width
        for path in self.root.find(f"{SVG}g"):
            for box in re.findall(r"M(\d+) (\d+)h(\d+)v(\d+)", path.get("d")):
                left, top, width, height = map(int, box)
                if left <= x < left + width and top <= y < top + height:
                    return path.get("fill")
        raise AssertionError("outside the picture")

    def arrows(self, colour):
        """The two ends of each arrow of a colour, as shares across and heights."""
        ends = []
        for path in self.root.iter(f"{SVG}path"):
            if path.get("stroke") == colour and "C" in path.get("d"):
                x, y, *_, to_x, to_y = map(float, re.findall(r"-?[\d.]+", path.get("d")))
                head = to_x + 6
                shares = [(across - NAMES) / self.width for across in (x, head)]
                ends.append((shares[0], y - RULER, shares[1], to_y - RULER))
        return ends

    def boxes(self, colour, y):
        """Where the boxes of a colour begin that are drawn over the bars at a height."""
        return {
            box.get("x")
            for box in self.root.iter(f"{SVG}rect")
            if box.get("fill") == colour
            and 0 <= y + RULER - float(box.get("y")) < float(box.get("height"))
        }
