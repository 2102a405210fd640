"""The default command's report, and a parser for its simplest command lines.

Importing typer takes as long as decoding two million records. So `profview LOG...`, with at most
`--json` and `--archive`, is parsed here without it.
"""

import os
from collections.abc import Callable
from pathlib import Path

from profview.cli import printing
from profview.cli.commands import named
from profview.cli.run_input import RunInput
from profview.errors import OutputError, UsageError
from profview.output import files
from profview.reporters.summary import summary
from profview.tables import Tables

DEFAULT_PAGE = Path("profview.html")
DEFAULT_SITE = Path("profview-site")


def parse(arguments: list[str]) -> Callable[[], Tables] | None:
    """The report that `arguments` ask for, or None if they need typer."""
    flags = {word for word in arguments if word.startswith("-")}
    logs = [word for word in arguments if word not in flags]
    has_logs = logs and os.path.exists(logs[0]) and not named(arguments)
    if not has_logs or flags - {"--json", "--archive"}:
        return None
    run_input = RunInput(logs, {})
    return lambda: report(run_input, as_json="--json" in flags, archive="--archive" in flags)


def report(
    run_input: RunInput,
    *,
    as_json: bool = False,
    archive: bool = False,
    target: Path | None = None,
    force: bool = False,
    with_page: bool = True,
) -> Tables:
    """Print the summary, and write the page or the site."""
    if archive:
        from profview.output import folders

        folders.check_folder(target or DEFAULT_SITE, "site", force=force)
    elif target and as_json:
        raise UsageError("--json prints to standard output; redirect it instead of using -o")
    else:
        files.check_page(target)

    tables = run_input.load("events if they fit" if archive else "metrics")
    if as_json:
        printing.print_json(summary(tables))
    else:
        from profview.reporters import terminal

        terminal.print_summary(tables)
    printing.print_diagnostics(tables)

    if archive:
        from profview.reporters.html.archive import write_site

        write_site(tables, target or DEFAULT_SITE, force=force)
        printing.announce((target or DEFAULT_SITE) / "index.html")
    elif with_page and not as_json:
        _write_page(tables, target)
    return tables


def _write_page(tables: Tables, target: Path | None) -> None:
    from profview.reporters.html import markup, page, sections

    notices = markup.incomplete(tables) + markup.folding_findings(tables)
    try:
        page.write(
            tables, target or DEFAULT_PAGE, [*notices, *sections.report(tables, sections.OVERVIEW)]
        )
    except OutputError as error:
        if target:
            raise
        printing.say(f"warning: no page was written: {error}")
    else:
        printing.announce(target or DEFAULT_PAGE)
