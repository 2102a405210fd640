"""The page of `diff`, and what a notebook shows of a comparison.

It holds only the lines that have a cost or a finding, since the others may hold a password.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from profview.reporters import changes, diff_verdict
from profview.reporters.diff_verdict import LABELS, DiffVerdict
from profview.reporters.headline import headline
from profview.reporters.html import markup, page
from profview.reporters.html.render import SITE_FILES, Html, render
from profview.reporters.plots import changes as change_plots
from profview.reporters.plots import curves
from profview.reporters.table_model import TableModel
from profview.tables import Row

MAX_LINES, MAX_CHANGES = 20, 500
_CODE_CLASSES = {"-": "went", "+": "came", " ": "stayed"}


def verdict_markup(verdict: DiffVerdict) -> Html:
    """The verdict and the changed lines, in the colours of the text around them."""
    findings = [
        {
            "status": it.status,
            "label": LABELS[it.status],
            "title": markup.pieces(it.title),
            "place": (it.finding.place or "").replace("`", ""),
            "text": it.text,
            "reason": markup.pieces(diff_verdict.reason(it) or ""),
            "advice": markup.pieces(f"{it.after.cause} {it.after.advice}" if it.after else ""),
        }
        for it in verdict.findings
    ]
    shown = verdict.lines[:MAX_LINES]
    return render(
        "diff.html",
        styles=Html((SITE_FILES / "diff.css").read_text("utf-8")),
        headline=verdict.headline,
        findings=findings,
        facts=verdict.facts,
        lines=[_line(verdict, row, shown) for row in shown],
        hidden=len(verdict.lines) - len(shown),
    )


def _line(verdict: DiffVerdict, row: Row, shown: Sequence[Row]) -> Row:
    alike = [it for it in shown if it["per_step"] == row["per_step"]]
    longest = max(1, *(it[key] for it in alike for key in ("before_ns", "after_ns")))
    return {
        "name": diff_verdict.line_name(row, verdict.runs[1]),
        "edit": row["edit"] if row["edit"] != "moved" else None,
        "costs": diff_verdict.line_costs(row, has_steps=bool(verdict.time.step)),
        "bars": [round(100 * row[key] / longest, 1) for key in ("before_ns", "after_ns")],
        "code": [(_CODE_CLASSES[sign], sign, it) for sign, it in diff_verdict.line_code(row)],
    }


def _short_names(paths: Sequence[str]) -> list[str]:
    """The runs' paths without the folders that both are in, since a page goes to other people."""
    whole = list(map(os.path.abspath, paths))
    shared = os.path.commonpath(list(map(os.path.dirname, whole)))
    return [os.path.relpath(path, shared) for path in whole]


def write(verdict: DiffVerdict, names: Sequence[str], target: Path) -> None:
    """Write the whole comparison as a page that needs no other file."""
    (before, after), names = verdict.runs, _short_names(names)
    parts = [verdict_markup(verdict)]
    parts += markup.figure(change_plots.steps(verdict.time), "Time of each step")
    parts += markup.figure(curves.figure(before, after), "Both runs over time")
    parts += markup.figure(
        change_plots.figure(verdict.worded_changes), "Largest changes in the whole runs"
    )
    for key, name, tables in zip(("Before", "After"), names, verdict.runs, strict=True):
        parts.append(markup.notice("", f"{key}:", f"{name}: {headline(tables)}"))
    if not (before.is_whole_run and after.is_whole_run):
        parts.append(markup.paragraph(changes.INCOMPLETE))
    models: dict[str, TableModel] = {
        "All changes": changes.largest(verdict.worded_changes, MAX_CHANGES, verdict.runs),
        "Wall time": changes.wall_time(verdict.wall_time, after),
    }
    filled = {
        title: it._replace(total=it.total or len(it.rows))
        for title, it in models.items()
        if it.rows
    }
    parts.append(markup.long_tables(filled))
    page.write_titled(" → ".join(names), "", target, parts)
