"""Draws the verdict on one screen of 24 lines and 80 columns, whatever the run.

A run can have hundreds of findings, and a log can hold a path of any length. So each part of the
screen has a few forms, from the briefest to the whole. All start in their briefest, which always
fit together. Then they grow one form at a time, in the order of what matters most, and a form that
does not fit is passed over. Text that is cut ends in a mark, and findings that are left out are
counted.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from profview import units
from profview.reporters.findings import FINDING_KINDS
from profview.reporters.glance import Steps
from profview.reporters.verdict import Finding, Verdict
from profview.text import printable
from profview.wrapping import fill, wrap

# The shell's prompt takes the last of 24 lines.
HEIGHT, WIDTH, NARROWEST = 23, 80, 40
_MOST_FINDINGS, _STRIP_CELLS = 6, 24
_LABEL_WIDTH, _TEXT_INDENT, _CODE_INDENT = 9, " " * 3, " " * 5
# How many lines the main finding's cause and advice get, where they cannot be whole.
_CUT_FORMS = ((1, 1), (2, 2), (3, 3), (4, 4), (6, 4))
_SENTENCES, _CLAUSES = r"(?<=[.:])(?= )", r"(?<=[,;])(?= )"
_ASCII = str.maketrans(
    dict(zip("▁▂▃▄▅▆▇█", "_.-=+*%#", strict=True)) | {"µ": "u", "…": "...", "–": "-", "→": "to"}
)

Lines = list[Text]


class Canvas(NamedTuple):
    """Lays text out for one terminal."""

    width: int
    is_unicode: bool

    def spelled(self, text: str) -> str:
        """`text` as this terminal can show it."""
        text = printable(text)
        return text if self.is_unicode else text.translate(_ASCII)

    def cut(self, text: str, room: int, *, keep_end: bool = False) -> str:
        """`text` in at most `room` cells, with a mark where it is cut."""
        text, mark = self.spelled(text), self.spelled("…")
        if cell_len(text) <= room:
            return text
        if keep_end:
            return mark + set_cell_size(text[::-1], room - len(mark)).rstrip()[::-1]
        return set_cell_size(text, room - len(mark)).rstrip() + mark

    def wrapped(self, text: str, indent: int, most: int = HEIGHT, breaks: str = "") -> list[str]:
        """`text` in at most `most` lines, which end where `breaks` matches if that takes no more.

        What is too long loses whole sentences first, since half of one can mislead.
        """
        room = self.width - indent
        # No more than this can be shown, however long a log's own words are.
        text = self.spelled(text[: 2 * HEIGHT * WIDTH])
        if len(lines := wrap(text, room, "")) <= most:
            at_clauses = fill(re.split(breaks, text), room, "") if breaks else lines
            return at_clauses if len(at_clauses) == len(lines) else lines
        for end in reversed([found.start() for found in re.finditer(r"(?<=\.) (?=[A-Z`])", text)]):
            if len(kept := wrap(self.spelled(f"{text[:end]} […]"), room, "")) <= most:
                return kept
        return [*lines[: most - 1], self.cut(" ".join(lines[most - 1 :]) + " " * room, room)]

    def paragraph(self, text: str, most: int, style: str = "") -> Lines:
        """Sentences across the whole width."""
        return [Text(line, style) for line in self.wrapped(text, 0, most, _SENTENCES)]

    def labelled(self, label: str, lines: Sequence[str], style: str = "") -> Lines:
        """One row of the facts under the findings."""
        return [
            Text.assemble((("" if at else label).ljust(_LABEL_WIDTH), "cyan"), (line, style))
            for at, line in enumerate(lines)
        ]

    def row(self, label: str, text: str | None, most: int = 2, style: str = "") -> Lines:
        """The same of sentences, or nothing if there are none."""
        lines = self.wrapped(text, _LABEL_WIDTH, most, _CLAUSES) if text else []
        return self.labelled(label, lines, style)


def closing(canvas: Canvas, text: str) -> Lines:
    """The last lines, which can hold a long path."""
    return [line for part in text.splitlines() for line in canvas.paragraph(part, 4)]


def lines(verdict: Verdict, canvas: Canvas, height: int, rest: str = "see --details") -> Lines:
    """The verdict in at most `height` lines. `rest` says where the other findings are."""
    findings = verdict.findings
    forms = {
        at: _forms(canvas, findings[at], at + 1, is_main=at == _main(findings))
        for at in sorted(chain(*_chosen(findings)))
    }
    notes = {note.label: note.text for note in verdict.notes}
    rows = {
        "threads": [canvas.row("Threads", notes.get("Threads"), most) for most in (1, 3)],
        "steps": [[], _step_row(canvas, verdict.steps)],
        "time": [[], canvas.row("Time", verdict.time and verdict.time.sentence)],
        "function": [[], canvas.row("Function", notes.get("Function"))],
        "lines": [[], *(_line_rows(canvas, verdict, count) for count in (1, 2, 3))],
        "memory": [[], *(canvas.row("Memory", verdict.memory, most) for most in (2, 3))],
        "host": [canvas.row("Host", notes.get("Host"), style="yellow")],
        "logs": [canvas.row("Logs", verdict.logs, 1, "yellow")],
    }
    parts: dict[int | str, list[Lines]] = dict([*forms.items(), *rows.items()])
    levels = dict.fromkeys(parts, 0) | ({0: 1} if forms else {})
    headline = canvas.paragraph(verdict.headline, 2, "bold")
    all_clear = canvas.paragraph(verdict.all_clear, 3) if verdict.all_clear else []

    def drawn(levels: dict[int | str, int]) -> Lines:
        listed = [form for at in forms if (form := forms[at][levels[at]])]
        if hidden := len(verdict.findings) - len(listed):
            more = f"and {units.count(hidden, 'more finding')}: {rest}"
            listed.append([Text(canvas.cut(_TEXT_INDENT + more, canvas.width), "dim")])
        facts = [line for name in rows for line in rows[name][levels[name]]]
        # A finding that is told at length stands apart.
        body = [
            line
            for at, form in enumerate(listed)
            for line in [Text()] * (at > 0 and max(len(form), len(listed[at - 1])) > 3) + form
        ]
        blocks = filter(None, [headline, all_clear, body, facts])
        return [line for block in blocks for line in (Text(), *block)][1:]

    for name, level in _growth(findings, parts):
        grown = levels | {name: level}
        if levels[name] < level and len(drawn(grown)) <= height:
            levels = grown
    return drawn(levels)


def _main(findings: Sequence[Finding]) -> int:
    """The finding that gets most room: the first, unless that only says what stopped the job."""
    return int(len(findings) > 1 and findings[0].row["code"] == "stopped")


def _chosen(findings: Sequence[Finding]) -> tuple[list[int], list[int]]:
    """The positions of the findings that must be named if at all possible, and of a few more.

    The first are the costliest, and the first of each kind of fault that has no cost to rank it by.
    """
    needed: dict[tuple[str, str], int] = {}
    for at, finding in enumerate(findings):
        code = finding.row["code"]
        if finding.row["cost_ns"] is not None:
            needed.setdefault(("a cost", ""), at)
        elif FINDING_KINDS[code].gate or at <= _main(findings):
            needed.setdefault((code, finding.title if code == "runtime_warning" else ""), at)
    first = list(needed.values())[:_MOST_FINDINGS]
    others = [at for at in range(min(len(findings), _MOST_FINDINGS)) if at not in first]
    return first, others[: _MOST_FINDINGS - len(first)]


def _growth(
    findings: Sequence[Finding], parts: dict[int | str, list[Lines]]
) -> Iterator[tuple[int | str, int]]:
    """Each part with its next form, the most needed first."""
    needed, others = _chosen(findings)
    main = _main(findings)
    main_forms = [(main, level) for level in range(2, len(parts.get(main, ())))]
    yield from main_forms[:3]
    yield from ((at, 1) for at in needed)
    yield from main_forms[3:4]
    yield from (("threads", 1), ("time", 1), ("memory", 1), ("function", 1), ("steps", 1))
    yield from ((at, 1) for at in others[:2])
    yield "memory", 2
    yield from main_forms[4:-1]
    yield from ((at, 1) for at in others)
    if findings and findings[main].grave:
        yield from main_forms[-1:]
    # The costliest lines answer "where does the time go?" unless a finding does, or matters more.
    is_answered = any(it.place and it.row["cost_ns"] is not None for it in findings)
    is_grave = any(it.grave and it.row["code"] != "stopped" for it in findings)
    yield from [] if is_answered or is_grave else (("lines", count) for count in (1, 2, 3))
    for from_the_end in (2, 1):
        yield from ((at, len(parts[at]) - from_the_end) for at in sorted(needed + others))


def _forms(canvas: Canvas, finding: Finding, number: int, *, is_main: bool) -> list[Lines]:
    """Nothing; the title and the place; for the main one, cut forms; the whole; with its stack."""
    style = "bold red" if finding.grave else "bold yellow"
    label = f"{number} ".ljust(len(_TEXT_INDENT))
    titles = canvas.wrapped(finding.title, len(label), 2)
    head = [Text((_TEXT_INDENT if at else label) + line, style) for at, line in enumerate(titles)]
    place = _place(canvas, finding)
    # A task or a process has no code to show, so once is enough to name it.
    name = (finding.place or "").removeprefix("task ")
    is_named = not finding.row["source"] and name in finding.cause

    def indented(text: str, most: int = HEIGHT, style: str = "") -> Lines:
        wrapped = canvas.wrapped(text, len(_TEXT_INDENT), most) if text else []
        return [Text(_TEXT_INDENT + line, style) for line in wrapped]

    variable = finding.row.get("variable")
    kept_by = indented(f"Kept by `{variable}`.", 1) if variable else []
    told = (
        head + ([] if is_named else place) + ([] if f"`{variable}`" in finding.cause else kept_by)
    )
    limits = [*(_CUT_FORMS if is_main else ()), (HEIGHT, HEIGHT)]
    long = [
        told + indented(finding.cause, cause) + indented(finding.advice, advice)
        for cause, advice in limits
    ]
    stack = indented(finding.stack and f"Stack: {finding.stack}", 2, "dim")
    return [[], head + place + kept_by, *long, long[-1] + stack]


def _place(canvas: Canvas, finding: Finding) -> Lines:
    """The line to change with its code, which gets a line of its own if it needs one."""
    if not finding.place:
        return []
    room = canvas.width - len(_CODE_INDENT)
    place = canvas.cut(finding.place, room, keep_end=True)
    code = canvas.cut(finding.text or "", room)
    if code and cell_len(f"{place}   {code}") > room:
        return [Text(_CODE_INDENT + place, "bold"), Text(_CODE_INDENT + code, "green")]
    return [Text.assemble(_CODE_INDENT, (place, "bold"), "   " * bool(code), (code, "green"))]


def strip(steps: Steps) -> str:
    """The steps' times as bars. A bar of many steps shows their mean, or the longest slow one.

    The median step is about a quarter of the height, so that even steps look calm and a slow one
    stands out. Warm-up does not set the scale.
    """
    count, slow = len(steps.durations), {step - steps.first for step in steps.slow}
    cells = min(count, _STRIP_CELLS)
    top = max([4.5 * steps.median_ns, 1, *steps.durations[steps.warm_up :]])
    bars = []
    for cell in range(cells):
        own = range(cell * count // cells, (cell + 1) * count // cells)
        mean = sum(steps.durations[own.start : own.stop]) / len(own)
        height = max((steps.durations[at] for at in slow.intersection(own)), default=mean)
        bars.append("▁▂▃▄▅▆▇█"[min(7, int(8 * height / top))])
    return "".join(bars)


def _step_row(canvas: Canvas, steps: Steps | None) -> Lines:
    if not steps:
        return []
    bars, room = canvas.spelled(strip(steps)), canvas.width - _LABEL_WIDTH
    remark = canvas.spelled(steps.remark)
    if cell_len(both := f"{bars}  {remark}") <= room:
        return canvas.labelled("Steps", [both])
    return canvas.labelled("Steps", [bars, canvas.cut(remark, room)])


def _line_rows(canvas: Canvas, verdict: Verdict, count: int) -> Lines:
    """The costliest lines, each with its share and its code."""
    shown, room = verdict.costliest[:count], canvas.width - _LABEL_WIDTH
    places = [
        canvas.cut(it.place, room // 2 if it.text else room - 6, keep_end=True) for it in shown
    ]
    width = max(map(cell_len, places), default=0)
    rows = [
        f"{units.percent(it.share):>4}  {set_cell_size(place, width)}   {it.text or ''}".rstrip()
        for it, place in zip(shown, places, strict=True)
    ]
    return canvas.labelled("Cost", [canvas.cut(row, room) for row in rows])
