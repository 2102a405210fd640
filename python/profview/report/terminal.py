"""Draws listings and sentences in a terminal. Text from logs is never markup or control codes."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from profview.figures.layout import caveat
from profview.report import digest, memory
from profview.report.findings import FINDING_KINDS, MOST_COSTLY, first_findings, wording
from profview.report.listing import Listing
from profview.tables import Row, Tables
from profview.text import printable

GAP = "  "
NARROWEST_TEXT = 16
# The width for a file or a pipe, which have none of their own.
PIPE_WIDTH = 110
MOST_FINDINGS = 3


def console(*, stderr: bool = False) -> Console:
    """A console that shows strings literally."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = max(made.width, PIPE_WIDTH)
    return made


def print_heading(out: Console, tables: Tables, label: str = "") -> None:
    """Print the run in one line, and what must be known before trusting its figures."""
    out.print(printable(label + digest.headline(tables)), style="bold")
    if words := caveat(tables):
        out.print(f"{words}.", style="bold red")


def print_opening(
    out: Console, tables: Tables, most: int = MOST_FINDINGS, most_costly: int = MOST_COSTLY
) -> None:
    """Print what a report starts with: the run in one line, and the findings."""
    print_heading(out, tables)
    print_findings(out, *first_findings(tables, most, most_costly))


def print_findings(out: Console, findings: Sequence[Row], more: str = "") -> None:
    """Print each finding after a blank line."""
    for row in findings:
        out.print()
        print_labelled(
            out,
            f"{FINDING_KINDS[row['code']].title}:",
            "bold red" if FINDING_KINDS[row["code"]].grave else "bold yellow",
            wording(row),
        )
    if more:
        out.print(more, style="dim")


def print_summary(tables: Tables) -> None:
    """Print the one-screen summary."""
    out = console()
    print_opening(out, tables)
    if words := memory.unexplained_end(tables):
        print_paragraph(out, words)
    at_refusal = [memory.failure_holders(tables, row, 4) for row in memory.failures(tables)[:1]]
    print_listings(out, at_refusal + digest.listings(tables))


def print_diagnostics(diagnostics: Sequence[Row]) -> None:
    """Print each diagnostic on standard error."""
    out = console(stderr=True)
    if diagnostics:
        out.print()
    for row in diagnostics:
        style = "yellow" if row["severity"] == "warning" else "dim"
        print_labelled(out, f"{row['severity']} [{row['code']}]", style, row["message"])


def print_labelled(out: Console, label: str, style: str, message: str) -> None:
    """Print a sentence after a coloured label. It is wrapped only for a person to read."""
    _print_wrapped(out, Text.assemble((label, style), " ", printable(message)))


def print_paragraph(out: Console, words: str) -> None:
    """Print sentences after a blank line."""
    out.print()
    _print_wrapped(out, Text(words))


def _print_wrapped(out: Console, text: Text) -> None:
    if not out.is_terminal:
        out.print(text, soft_wrap=True)
        return
    for index, line in enumerate(text.wrap(out, max(20, out.width - len(GAP)))):
        line.rstrip()
        out.print(Text(GAP if index else "") + line)


def print_listings(out: Console, listings: Iterable[Listing]) -> None:
    """Print tables, each after a blank line."""
    for listing in filter(lambda listing: listing.rows, listings):
        lines = _lines(listing, out.width)
        out.print()
        out.print(lines[0], style="bold cyan", soft_wrap=True)
        notes = [column for column in listing.columns if column.beneath]
        body = []
        for line, row in zip(lines[1:], listing.rows, strict=True):
            texts = filter(None, (column.show(row[column.key]) for column in notes))
            body.append(Text(line))
            body += [Text(_fit(2 * GAP + text, out.width).rstrip(), "green") for text in texts]
        out.print(Text("\n").join(body), soft_wrap=True)
        if listing.hidden:
            out.print(f"and {listing.hidden:,} more", style="dim")


def _lines(listing: Listing, room: int) -> list[str]:
    """The table's lines. To fit `room`, it drops spare columns and then shortens texts."""
    cells = {
        column: [
            printable(column.header),
            *(column.show(row[column.key]) for row in listing.rows),
        ]
        for column in listing.columns
        if not column.beneath
    }
    widths = {column: max(map(cell_len, texts)) for column, texts in cells.items()}

    def excess() -> int:
        return sum(widths.values()) + len(GAP) * (len(widths) - 1) - room

    for column in sorted(cells, key=lambda column: column.spare)[::-1]:
        if column.spare and excess() > 0:
            del widths[column]
    texts = [column for column in widths if not column.numeric]
    for column in sorted(texts, key=lambda column: (not column.code, -widths[column])):
        widths[column] -= max(0, min(excess(), widths[column] - NARROWEST_TEXT))
    padded = [
        [text.rjust(width) if column.numeric else _fit(text, width) for text in cells[column]]
        for column, width in widths.items()
    ]
    return [GAP.join(line).rstrip() for line in zip(*padded, strict=True)]


def _fit(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    return set_cell_size(text, width - 1) + "…"
