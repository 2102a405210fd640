"""Prints the comparison of two runs: its verdict on one screen, or all of its tables."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from profview import units
from profview.reporters import changes, diff_verdict, terminal
from profview.reporters.diff_verdict import LABELS, DiffVerdict
from profview.reporters.finding_changes import FindingChange
from profview.reporters.findings import bad_ending
from profview.reporters.terminal.screen import Canvas, Lines
from profview.tables import Row

# A screen of 24 lines, less those that name the page.
MAX_LINES = 22
# What the findings leave for the changed lines, if there are any.
_KEPT_FOR_LINES = 5
_MOST_LINES = 4
_INDENT = " " * 13
_STYLES = {"new": "bold red", "fixed": "bold green", "remains": "bold yellow"}
_CODE_STYLES = {"-": "red", "+": "green", " ": ""}


def screen(verdict: DiffVerdict, canvas: Canvas) -> Lines:
    """The verdict in at most `MAX_LINES` lines."""
    headline = canvas.paragraph(verdict.headline, 3, "bold")
    facts = [line for label, text in verdict.facts for line in canvas.row(label, text)]
    room = MAX_LINES - len(headline) - len(facts) - 2
    findings = _findings(canvas, verdict.findings, room - _KEPT_FOR_LINES * bool(verdict.lines))
    lines = _lines(canvas, verdict, room - len(findings) - 1)
    blocks = filter(None, (headline, findings, facts, lines))
    return [line for block in blocks for line in (Text(), *block)][1:]


def _findings(canvas: Canvas, found: Sequence[FindingChange], room: int) -> Lines:
    """As many findings as fit. With few, the new ones have their advice too."""
    for with_advice in (len(found), 1, 0):
        blocks = [_finding(canvas, it, has_advice=at < with_advice) for at, it in enumerate(found)]
        if sum(map(len, blocks)) <= room:
            return [line for block in blocks for line in block]
    while sum(map(len, blocks)) >= room and blocks[1:]:
        blocks.pop()
    more = f"and {units.count(len(found) - len(blocks), 'more finding')}, on the page and in --json"
    shown = [line for block in blocks for line in block]
    return shown + [Text(canvas.cut(more, canvas.width), "dim")] * (len(blocks) < len(found))


def _finding(canvas: Canvas, change: FindingChange, *, has_advice: bool) -> Lines:
    finding, label = change.finding, LABELS[change.status].ljust(len(_INDENT))
    first, *others = canvas.wrapped(change.title, len(_INDENT), 2)
    lines = [Text.assemble((label, _STYLES.get(change.status, "bold")), first)]
    lines += [Text(_INDENT + it) for it in others]
    if finding.place:
        place = f"{_INDENT}  {canvas.spelled(finding.place)}"
        lines.append(Text(canvas.cut(f"{place}   {change.text or ''}".rstrip(), canvas.width)))
        lines[-1].stylize("cyan", 0, len(place))
    advice = finding.advice if has_advice and change.status == "new" else None
    for text in filter(None, [diff_verdict.reason(change), advice]):
        lines += [Text(_INDENT + it) for it in canvas.wrapped(text, len(_INDENT), 3)]
    return lines


def _lines(canvas: Canvas, verdict: DiffVerdict, room: int) -> Lines:
    shown: Lines = []
    for at, row in enumerate(verdict.lines):
        block, left = _line(canvas, verdict, row), len(verdict.lines) - at
        if at == _MOST_LINES or len(shown) + len(block) + (left > 1) > room:
            return [*shown, Text(f"and {left:,} more", "dim")] if shown else []
        shown += block
    return shown


def _line(canvas: Canvas, verdict: DiffVerdict, row: Row) -> Lines:
    edit = f", {row['edit']}" if row["edit"] not in (None, "moved") else ""
    costs = diff_verdict.line_costs(row, has_steps=bool(verdict.time.step))
    costs = canvas.spelled(f"   {costs}{edit}")
    name = diff_verdict.line_name(row, verdict.runs[1])
    name = canvas.cut(name, max(canvas.width - len(costs), 8), keep_end=True)
    return [
        Text.assemble((name, "cyan"), costs),
        *(
            Text(canvas.cut(f"  {sign} {code}", canvas.width), _CODE_STYLES[sign])
            for sign, code in diff_verdict.line_code(row)
        ),
    ]


def print_verdict(out: Console, verdict: DiffVerdict) -> None:
    """Print the verdict on one screen."""
    terminal.print_lines(out, screen(verdict, terminal.canvas(out)))


def print_details(out: Console, verdict: DiffVerdict, names: Sequence[str], top: int) -> None:
    """Print both runs' headings, every change, and the findings of the run after in full."""
    runs = dict(zip(("before", "after"), verdict.runs, strict=True))
    out.print()
    for name, (key, tables) in zip(names, runs.items(), strict=True):
        terminal.print_heading(out, tables, f"{key.title()}:".ljust(8) + f"{name}: ")
    for key, tables in runs.items():
        told = [
            row | {"message": f"In the run {key}: {row['message']}"} for row in bad_ending(tables)
        ]
        terminal.print_findings(out, told)
    if verdict.changes:
        largest = changes.largest(verdict.worded_changes, top, verdict.runs)
        terminal.print_tables(out, [largest, changes.wall_time(verdict.wall_time, runs["after"])])
    if not all(tables.is_whole_run for tables in verdict.runs):
        terminal.print_paragraph(out, changes.INCOMPLETE)
    elif not verdict.changes:
        out.print("\nNothing changed.")
    after = runs["after"]
    if others := [row for row in after.all_findings() if row not in bad_ending(after)]:
        out.print("\nIn the run after:", style="bold cyan")
        terminal.print_findings(out, others[: terminal.MAX_FINDINGS])
