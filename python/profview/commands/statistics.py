"""`profview statistics`: where the time went."""

from pathlib import Path

from profview.commands import common
from profview.report import timing
from profview.report.summary import summary
from profview.tables import Tables


def run(source: common.Source, *, by: str, top: int, as_json: bool, target: Path | None) -> Tables:
    """Print the statistics, and write their page if there is a `target`."""
    common.check_page(target)
    slow = source.slow_messages or common.SlowMessages()
    tables = source._replace(slow_messages=None).load()
    rows = tables.profile.statistics(by).rows()
    lines = rows if by == "source" else tables.profile.statistics("source").rows()
    everything, pairs = tables.profile.messages(slow.latency_ns)
    (messages,) = everything.rows()
    listings = [
        *timing.statistics(rows, top),
        timing.sources(lines if by == "name" else [], top),
        timing.channels(tables, top),
        timing.traffic(tables, top),
        timing.nodes(tables, top),
        timing.messages(messages),
    ]
    if as_json:
        own = {
            "statistics": rows,
            "sources": lines,
            "messages": messages,
            "message_latency": pairs.rows(),
        }
        more = {
            name: tables.rows(name) for name in ("channels", "node_traffic", "node_loads", "clocks")
        }
        common.print_json(summary(tables) | own | more)
    else:
        from profview.report import terminal

        out = terminal.console()
        terminal.print_opening(out, tables, top)
        terminal.print_listings(out, listings)
        if not rows:
            out.print("\nThe logs hold no tasks or calls, so there are no statistics.")
    common.print_diagnostics(tables)
    if warning := slow.warning(messages):
        common.say(warning)
    if target:
        from profview.site import markup, page

        common.write_page(
            tables,
            target,
            markup.findings(tables) + page.timing(tables) + page.side_by_side(listings),
        )
    return tables
