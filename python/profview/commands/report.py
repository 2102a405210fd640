"""The default command: the summary, with a page or a site."""

from pathlib import Path

from profview.commands import common
from profview.errors import OutputError, UsageError
from profview.output import folders
from profview.report.summary import summary
from profview.tables import Tables

DEFAULT_PAGE = Path("profview.html")
DEFAULT_SITE = Path("profview-site")


def run(
    source: common.Source,
    *,
    as_json: bool = False,
    archive: bool = False,
    target: Path | None = None,
    force: bool = False,
) -> Tables:
    """Print the summary, and write the page or the site."""
    if archive:
        folders.check_folder(target or DEFAULT_SITE, "site", force=force)
    elif target and as_json:
        raise UsageError("--json prints to standard output; redirect it instead of using -o")
    else:
        common.check_page(target)

    tables = source.load("events if they fit" if archive else "figures")
    if as_json:
        common.print_json(summary(tables))
    else:
        from profview.report import terminal

        terminal.print_summary(tables)
    common.print_diagnostics(tables)

    if archive:
        from profview.site.archive import write_site

        write_site(tables, target or DEFAULT_SITE, force=force)
        common.announce((target or DEFAULT_SITE) / "index.html")
    elif not as_json:
        _write_page(tables, target)
    return tables


def _write_page(tables: Tables, target: Path | None) -> None:
    try:
        common.write_page(tables, target or DEFAULT_PAGE)
    except OutputError as error:
        if target:
            raise
        common.say(f"warning: no page was written: {error}")
