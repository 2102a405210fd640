"""Writes the reference pages that the code itself defines. With --check, only compares them."""

import sys
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import profview
from profview import _core
from profview.tables import PATH_TABLES

ROOT = Path(__file__).resolve().parent.parent
MARK = "<!-- The rest of this page is written by scripts/reference.py. -->\n"


def columns(title: str, about: str, table: _core.Table) -> Iterator[str]:
    """One table's section."""
    types = pl.DataFrame(table).schema
    yield f"\n### `{title}`\n\n{about}\n\n| Column | Type | Meaning |\n|---|---|---|\n"
    yield from (f"| `{name}` | {types[name]} | {doc} |\n" for name, doc in table.docs())


def tables() -> Iterator[str]:
    """Every table's columns."""
    profile = profview.load(ROOT / "sample_logs" / "legion2309-ring-4n")._tables.profile
    for name, about in _core.tables():
        yield from columns(name, about, profile.table(name))
    for (name, about), table in zip(PATH_TABLES.items(), profile.critical_path(), strict=True):
        yield from columns(name, about, table)
    step = "A step, or a bin, of one series."
    yield from columns("memory_utilization()", step, profile.memory_utilization("kind", 1))
    yield from columns(
        "processor_utilization()", step, profile.processor_utilization("kind", 1, peaks=True)
    )
    yield from columns(
        "channel_throughput()", "A bin of one class of traffic.", profile.channel_throughput(1)
    )


def diagnostics() -> Iterator[str]:
    """Every diagnostic's code."""
    yield "\n| Code | Severity | What it does to the figures, and what to do |\n|---|---|---|\n"
    for code, severity, advice in _core.diagnostic_codes():
        yield f"| `{code}` | {severity} | {advice} |\n"


def main() -> None:
    """Write or check each page."""
    for name, body in (("tables.md", tables), ("diagnostics.md", diagnostics)):
        path = ROOT / "docs" / name
        present = path.read_text("utf-8")
        wanted = present.split(MARK)[0] + MARK + "".join(body())
        if "--check" not in sys.argv:
            path.write_text(wanted, "utf-8")
        elif present != wanted:
            sys.exit(f"docs/{name} is out of date; run scripts/reference.py")


if __name__ == "__main__":
    main()
