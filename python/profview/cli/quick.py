"""The default command's report, and a parser for its simplest command lines.

Importing typer takes as long as decoding two million records. So `profview LOG...`, with at most
`--details`, `--json` and `--archive`, is parsed here without it.
"""

import os
from collections.abc import Callable
from pathlib import Path

from profview.cli import printing
from profview.cli.commands import named
from profview.cli.run_input import RunInput
from profview.errors import UsageError
from profview.output import files
from profview.read.plan import DetailLevel
from profview.reporters.summary import summary
from profview.tables import Tables

DEFAULT_PAGE = Path("profview.html")
DEFAULT_SITE = Path("profview-site")


def parse(arguments: list[str]) -> Callable[[], Tables] | None:
    """The report that `arguments` ask for, or None if they need typer."""
    flags = {word for word in arguments if word.startswith("-")}
    logs = [word for word in arguments if word not in flags]
    has_logs = logs and os.path.exists(logs[0]) and not named(arguments)
    if not has_logs or flags - {"--details", "--json", "--archive"}:
        return None
    run_input = RunInput(logs, {})
    return lambda: report(
        run_input,
        as_json="--json" in flags,
        archive="--archive" in flags,
        details="--details" in flags,
    )


def report(
    run_input: RunInput,
    *,
    as_json: bool = False,
    archive: bool = False,
    details: bool = False,
    target: Path | None = None,
    force: bool = False,
    with_page: bool = True,
    how_to_details: str = "add --details for every finding in full and the tables",
) -> Tables:
    """Print the summary, and write the page or the site."""
    is_site = archive and not _names_page(target)
    if is_site:
        from profview.output import folders

        folders.check_folder(target or DEFAULT_SITE, "site", force=force)
    elif target and as_json and not archive:
        raise UsageError("--json prints to standard output; redirect it instead of using -o")
    else:
        files.check_page(target)

    has_page = with_page and not as_json
    # The page of a small run has its timeline.
    level: DetailLevel = "events if small" if has_page else "metrics"
    modules = ["profview.reporters.terminal"] * (not as_json)
    modules += ["profview.reporters.html.report"] * (has_page or archive)
    tables = run_input.load("events if they fit" if archive else level, modules)
    page = (target or DEFAULT_SITE) / "index.html" if is_site else target or DEFAULT_PAGE
    if as_json:
        printing.print_json(summary(tables))
        printing.print_diagnostics(tables)
    else:
        printing.print_summary(tables, _closing(page, how_to_details), details=details)

    if is_site:
        from profview.reporters.html.archive import write_site

        write_site(tables, target or DEFAULT_SITE, force=force)
    is_written = is_site or ((archive or has_page) and _write_page(tables, target, archive=archive))
    if not as_json:
        printing.print_closing(
            _closing(page if is_written else None, "" if details else how_to_details)
        )
    elif is_written:
        printing.announce(page)
    return tables


def _names_page(target: Path | None) -> bool:
    return target is not None and target.suffix.lower() in (".html", ".htm")


def _closing(page: Path | None, how_to_details: str) -> str:
    if page:
        return f"Open {page}, or {how_to_details}." if how_to_details else f"Open {page}."
    return how_to_details and f"For more, {how_to_details}."


def _write_page(tables: Tables, target: Path | None, *, archive: bool) -> bool:
    from profview.reporters.html import report

    room = report.MAX_TIMELINE_BYTES if archive else report.USUAL_TIMELINE_BYTES
    with printing.warn_if_unwritten(is_named=bool(target)):
        lacks_timeline = report.write(
            tables, target or DEFAULT_PAGE, 0 if tables.lacks_events else room
        )
        if archive and lacks_timeline:
            printing.say("warning: the timeline is too large for one file; give -o a folder's name")
        return True
    return False
