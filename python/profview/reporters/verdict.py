"""What every report says first. The terminal, the page and notebooks each draw this one model.

Its texts are plain, with code between backticks. They hold text from logs, so whoever draws them
must escape them.
"""

from collections.abc import Iterable
from typing import NamedTuple

from profview.reporters import busy_host, functions, glance, terms, threads
from profview.reporters.all_clear import all_clear
from profview.reporters.findings import FINDING_KINDS, ordered_findings, stack_wording
from profview.reporters.headline import headline
from profview.tables import Row, Tables

COSTLIEST_LINES = 3


class Finding(NamedTuple):
    """A finding as a person reads it."""

    position: int
    """Its place in `Tables.all_findings`."""
    row: Row
    grave: bool
    title: str
    place: str | None
    """The line to change, or else the task, or the process or GPU that grows."""
    text: str | None
    """That line's code."""
    cause: str
    advice: str
    stack: str
    """The calls that lead to the place, if there are any."""


class Line(NamedTuple):
    """A line of the program, or else a task, with its share of the cost."""

    place: str
    text: str | None
    share: float


class Note(NamedTuple):
    """A fact that is no finding."""

    label: str
    text: str


class Verdict(NamedTuple):
    """The answer, in the order in which it is read."""

    headline: str
    all_clear: str | None
    """What the evidence rules out, or why it cannot. None if a finding says more."""
    findings: list[Finding]
    costliest: list[Line]
    steps: glance.Steps | None
    time: glance.Time | None
    memory: str | None
    notes: list[Note]
    logs: str | None


def verdict(tables: Tables) -> Verdict:
    """What to say first of a run."""
    numbered = ordered_findings(tables)
    texts = _texts(tables, (row["source"] for _, row in numbered))
    notes = {
        "Threads": threads.sentences(tables),
        "Host": busy_host.brief(tables),
        "Function": functions.costly_functions(tables),
    }
    return Verdict(
        headline(tables),
        all_clear(tables),
        [_finding(position, row, texts.get(row["source"])) for position, row in numbered],
        _costliest(tables),
        glance.step_strip(tables),
        glance.time_shares(tables),
        glance.memory_line(tables),
        [Note(label, text) for label, text in notes.items() if text],
        glance.log_remarks(tables),
    )


def _finding(position: int, row: Row, text: str | None) -> Finding:
    doubt = " (low confidence)" if row["confidence"] == "low" else ""
    sampled = row["memory_name"] if row["node"] is None and row["failure"] is None else None
    return Finding(
        position,
        row,
        FINDING_KINDS[row["code"]].grave,
        row["title"] + doubt,
        row["source"] or (row["task"] and f"task `{row['task']}`") or sampled,
        text,
        row["summary"],
        row["advice"] or "",
        stack_wording(row) if row["stack"][1:] else "",
    )


def _texts(tables: Tables, sources: Iterable[str | None]) -> dict[str | None, str]:
    """The code of each of these lines whose file is at hand."""
    wanted = [source for source in sources if source in tables.source_lines]
    if not wanted:
        return {}
    paths: dict[str, str] = {}
    stacks, waiting = tables["stacks"], tables["threads"]
    for names, provenances in (
        *zip(stacks.column("sources"), stacks.column("provenances"), strict=True),
        (waiting.column("source"), waiting.column("provenance")),
    ):
        paths |= {name: path for name, path in zip(names, provenances, strict=False) if path}
    # A line that launched nothing, such as a crash's, has the path of its file's other lines.
    files = {
        tables.source_lines[name][0]: path.rpartition(":")[0]
        for name, path in paths.items()
        if name in tables.source_lines
    }
    for source in filter(None, wanted):
        file, number = tables.source_lines[source]
        paths.setdefault(source, f"{files.get(file, file)}:{number}")
    found = tables.source_text.of(paths.values())
    return {name: found[path] for name, path in paths.items() if path in found}


def _costliest(tables: Tables) -> list[Line]:
    key = "steps_share" if any(tables["lines"].column("steps_share")) else "share"
    rows = tables.lines(COSTLIEST_LINES, largest=key)
    large = [row for row in rows if (row[key] or 0) >= glance.MIN_SHARE]
    return [Line(terms.name(tables, row["source"]), row["text"], row[key]) for row in large]
