"""`profview diff`: what changed between two runs."""

from pathlib import Path

from profview.commands import common
from profview.report import comparison, timing
from profview.report.summary import SCHEMA
from profview.tables import Tables

_INCOMPLETE = "A figure that is smaller in an incomplete run proves nothing, and is left out."


def run(
    before: common.Source, after: common.Source, *, top: int, as_json: bool, target: Path | None
) -> Tables:
    """Print the changes, and return the later run."""
    common.check_page(target)
    runs = {"before": before.load(), "after": after.load()}
    names = {"before": before.logs[0], "after": after.logs[0]}
    changes = comparison.changes(*runs.values())
    is_complete = all(tables.row("run")["complete"] for tables in runs.values())
    if as_json:
        facts = {
            key: {"run": tables.row("run"), "findings": tables.rows("findings")}
            for key, tables in runs.items()
        }
        common.print_json({"schema": SCHEMA, **facts, "changes": changes})
    else:
        from profview.report import terminal

        out = terminal.console()
        for key, tables in runs.items():
            terminal.print_heading(out, tables, f"{key.title()}:".ljust(8) + f"{names[key]}: ")
        terminal.print_listings(out, [timing.changes(changes, top)])
        if not is_complete:
            out.print(f"\n{_INCOMPLETE}")
        elif not changes:
            out.print("\nNothing changed.")
        if findings := runs["after"].rows("findings", limit=terminal.MOST_FINDINGS):
            out.print("\nIn the run after:", style="bold cyan")
            terminal.print_findings(out, findings)
    for tables in runs.values():
        common.print_diagnostics(tables)
    if target:
        from profview.figures.changes import figure
        from profview.report import digest
        from profview.site import markup, page

        body = "".join(
            markup.notice("", f"{key.title()}:", f"{names[key]}: {digest.headline(tables)}")
            + markup.incomplete(tables)
            for key, tables in runs.items()
        )
        body += markup.findings(runs["after"]) + ("" if is_complete else f"<p>{_INCOMPLETE}</p>")
        body += page.section("Largest changes", figure(changes)) + markup.table(
            timing.changes(changes, 500)
        )
        common.write_page(runs["after"], target, body)
    return runs["after"]
