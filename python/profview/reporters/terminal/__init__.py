"""Prints tables and sentences. Text from logs is never taken as markup or control codes."""

import os
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from profview.reporters import functions, memory, overview, threads
from profview.reporters.findings import (
    FINDING_KINDS,
    MOST_COSTLY,
    first_findings,
    ordered_findings,
    stack_wording,
    wording,
)
from profview.reporters.plots.layout import caveat
from profview.reporters.table_model import TableModel
from profview.reporters.terminal import screen, table_layout
from profview.reporters.verdict import verdict
from profview.tables import Row, Tables
from profview.text import printable
from profview.wrapping import INDENT, fill, wrap

# The width for a file or a pipe, which have none of their own, unless COLUMNS gives one.
PIPE_WIDTH = 110
MAX_FINDINGS = 3
_STYLES = {"header": "bold cyan", "row": "", "code": "green"}


def console(*, stderr: bool = False) -> Console:
    """A console that shows strings literally."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal and not os.environ.get("COLUMNS", "").isdecimal():
        made.width = max(made.width, PIPE_WIDTH)
    return made


def print_heading(out: Console, tables: Tables, label: str = "") -> None:
    """Print the run in one line, and a warning if it is incomplete."""
    first, *facts = printable(label + overview.headline(tables)).split(" · ")
    parts = [first, *(f" · {fact}" for fact in facts)]
    lines = fill(parts, out.width) if out.is_terminal else ["".join(parts)]
    out.print("\n".join(lines), style="bold", soft_wrap=True)
    if phrase := caveat(tables):
        out.print(f"{phrase}.", style="bold red")


def print_opening(
    out: Console, tables: Tables, limit: int = MAX_FINDINGS, most_costly: int = MOST_COSTLY
) -> None:
    """Print what a report starts with: the run in one line, and the findings."""
    print_heading(out, tables)
    print_findings(out, *first_findings(tables, limit, most_costly))


def print_findings(out: Console, findings: Sequence[Row], more: str = "") -> None:
    """Print each finding after a blank line."""
    for row in findings:
        out.print()
        kind = FINDING_KINDS[row["code"]]
        style = "bold red" if kind.grave else "bold yellow"
        print_labelled(out, f"{kind.title}:", style, wording(row))
        if kind.topic == "ending" and len(row["stack"]) > 1:
            print_labelled(out, f"{INDENT}Stack:", "dim", stack_wording(row))
    if more:
        out.print(more, style="dim")


def canvas(out: Console) -> screen.Canvas:
    """What a screen is laid out for."""
    width = min(max(out.width, screen.NARROWEST), screen.WIDTH)
    return screen.Canvas(width, out.encoding.startswith("utf"))


def print_lines(out: Console, lines: Iterable[Text]) -> None:
    """Print lines that are already laid out."""
    out.print(Text("\n").join(lines), soft_wrap=True)


def print_verdict(tables: Tables, closing: str = "", rest: str = "see --details") -> None:
    """Print the first screen, but for the line `closing`, for which it leaves room."""
    out = console()
    height = screen.HEIGHT - len(screen.closing(canvas(out), closing))
    print_lines(out, screen.lines(verdict(tables), canvas(out), height, rest))


def print_closing(closing: str) -> None:
    """Print the screen's last line, which says where to read on."""
    out = console()
    print_lines(out, screen.closing(canvas(out), closing))


def print_details(tables: Tables) -> None:
    """Print every finding in full, and the summary's tables."""
    out = console()
    out.print()
    print_heading(out, tables)
    print_findings(out, [row for _, row in ordered_findings(tables)])
    print_tables(out, threads.brief(tables))
    for phrase in filter(None, [*overview.paragraphs(tables), functions.concentration(tables)]):
        print_paragraph(out, phrase)
    at_failure = [memory.failure_holders(tables, row, 4) for row in memory.failures(tables)[:1]]
    print_tables(out, at_failure + overview.table_models(tables))


def print_diagnostics(diagnostics: Sequence[Row]) -> None:
    """Print each diagnostic on standard error."""
    out = console(stderr=True)
    out.print()
    for row in diagnostics:
        style = "yellow" if row["severity"] == "warning" else "dim"
        print_labelled(out, f"{row['severity']} [{row['code']}]", style, row["message"])


def print_labelled(out: Console, label: str, style: str, message: str) -> None:
    """Print a sentence after a coloured label. It is wrapped only for a person to read."""
    text = Text(_wrapped(out, f"{label} {printable(message)}"))
    text.stylize(style, 0, len(label))
    out.print(text, soft_wrap=True)


def print_paragraph(out: Console, phrase: str) -> None:
    """Print sentences after a blank line."""
    out.print()
    out.print(_wrapped(out, printable(phrase)), soft_wrap=True)


def _wrapped(out: Console, phrase: str) -> str:
    if not out.is_terminal:
        return phrase
    return f"\n{INDENT}".join(wrap(phrase, out.width - len(INDENT), ""))


def print_tables(out: Console, table_models: Iterable[TableModel]) -> None:
    """Print tables, each after a blank line."""
    for table_model in filter(lambda table_model: table_model.rows, table_models):
        lines = (
            Text(text, _STYLES[role]) for text, role in table_layout.lines(table_model, out.width)
        )
        out.print()
        print_lines(out, lines)
        if table_model.hidden:
            out.print(f"and {table_model.hidden:,} more", style="dim")
