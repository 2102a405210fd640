"""The kinds of finding, as the core declares them, and which findings a report shows."""

from profview import _core, units
from profview.tables import Row, Tables, grouped

# By code, the gravest first.
FINDING_KINDS = {kind.code: kind for kind in _core.finding_kinds()}


def wording(finding: Row) -> str:
    """What a person reads of a finding: its message, and then its advice."""
    return " ".join(filter(None, [finding["message"], finding["advice"]]))


def first_findings(tables: Tables, most: int) -> tuple[list[Row], str]:
    """The first findings, with some of every code, and a note on how many more there are."""
    rows = tables.rows("findings")
    groups = grouped(rows, "code").values()
    shown = [row for group in groups for row in group[: max(1, most // len(groups))]]
    more = len(rows) - len(shown)
    return shown, f"and {units.count(more, 'more finding')}; --json has them all" if more else ""
