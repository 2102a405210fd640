"""Prints the comparison of two runs: its verdict on one screen, or all of its tables."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from profview import units
from profview.reporters import changes, diff_verdict, terminal
from profview.reporters.diff_verdict import LABELS, DiffVerdict
from profview.reporters.finding_changes import FindingChange
from profview.reporters.findings import bad_ending
from profview.tables import Row
from profview.text import printable
from profview.wrapping import wrap

# A screen of 24 lines, less those that name the page.
MAX_LINES = 22
# What the findings leave for the changed lines, if there are any.
_KEPT_FOR_LINES = 5
_MOST_LINES = 4
_FINDING_MARGIN, _FACT_MARGIN = 13, 9
_STYLES = {"new": "bold red", "fixed": "bold green", "remains": "bold yellow"}
_CODE_STYLES = {"-": "red", "+": "green", " ": ""}


def screen(verdict: DiffVerdict, width: int) -> Text:
    """The verdict in at most `MAX_LINES` lines."""
    headline = [Text(it, "bold") for it in wrap(printable(verdict.headline), width, "")]
    facts = [
        line
        for label, text in verdict.facts
        for line in _labelled(label, "bold cyan", text, _FACT_MARGIN, width)
    ]
    room = MAX_LINES - len(headline) - len(facts) - 2
    findings = _findings(verdict.findings, room - _KEPT_FOR_LINES * bool(verdict.lines), width)
    lines = _lines(verdict, room - len(findings) - 1, width)
    blocks = (Text("\n").join(it) for it in (headline, findings, facts, lines) if it)
    return Text("\n\n").join(blocks)


def _labelled(
    label: str, style: str, text: str, margin: int, width: int, most: int = 2
) -> list[Text]:
    """`text` beside its label, cut off after `most` lines."""
    first, *others = wrap(printable(text), width - margin, "")
    lines = [Text.assemble((label.ljust(margin), style), first)]
    lines += [Text(" " * margin + it) for it in others[: most - 1]]
    if others[most - 1 :]:
        lines[-1] = _cut(lines[-1] + " …", width)
    return lines


def _cut(line: Text, width: int) -> Text:
    line.truncate(width, overflow="ellipsis")
    return line


def _findings(found: Sequence[FindingChange], room: int, width: int) -> list[Text]:
    """As many findings as fit. With few, the new ones have their advice too."""
    for with_advice in (len(found), 1, 0):
        blocks = [_finding(it, width, has_advice=at < with_advice) for at, it in enumerate(found)]
        if sum(map(len, blocks)) <= room:
            return [line for block in blocks for line in block]
    while sum(map(len, blocks)) >= room and blocks[1:]:
        blocks.pop()
    more = f"and {units.count(len(found) - len(blocks), 'more finding')}, on the page and in --json"
    return [*(line for block in blocks for line in block), Text(more, "dim")]


def _finding(change: FindingChange, width: int, *, has_advice: bool) -> list[Text]:
    finding, label = change.finding, LABELS[change.status]
    lines = _labelled(
        label, _STYLES.get(change.status, "bold"), change.title, _FINDING_MARGIN, width
    )
    if finding.place:
        place = " " * (_FINDING_MARGIN + 2) + printable(finding.place)
        code = printable(f"   {change.text}" if change.text else "")
        lines.append(_cut(Text.assemble((place, "cyan"), code), width))
    for text in (
        diff_verdict.reason(change),
        has_advice and change.status == "new" and finding.advice,
    ):
        lines += _labelled("", "", text, _FINDING_MARGIN, width, 3) if text else []
    return lines


def _lines(verdict: DiffVerdict, room: int, width: int) -> list[Text]:
    shown: list[Text] = []
    for at, row in enumerate(verdict.lines):
        block, left = _line(row, width, bool(verdict.time.step)), len(verdict.lines) - at
        if at == _MOST_LINES or len(shown) + len(block) + (left > 1) > room:
            return [*shown, Text(f"and {left:,} more", "dim")] if shown else []
        shown += block
    return shown


def _line(row: Row, width: int, has_steps: bool) -> list[Text]:
    edit = f", {row['edit']}" if row["edit"] not in (None, "moved") else ""
    costs = f"   {diff_verdict.line_costs(row, has_steps=has_steps)}{edit}"
    name = _cut(Text(printable(diff_verdict.line_name(row)), "cyan"), max(width - len(costs), 8))
    return [
        Text.assemble(name, costs),
        *(
            _cut(Text(f"  {sign} {printable(code)}", _CODE_STYLES[sign]), width)
            for sign, code in diff_verdict.line_code(row)
        ),
    ]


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
        largest = changes.largest(verdict.changes, top, verdict.runs)
        terminal.print_tables(out, [largest, changes.wall_time(verdict.wall_time)])
    if not all(tables.is_whole_run for tables in verdict.runs):
        terminal.print_paragraph(out, changes.INCOMPLETE)
    elif not verdict.changes:
        out.print("\nNothing changed.")
    after = runs["after"]
    if others := [row for row in after.all_findings() if row not in bad_ending(after)]:
        out.print("\nIn the run after:", style="bold cyan")
        terminal.print_findings(out, others[: terminal.MAX_FINDINGS])
