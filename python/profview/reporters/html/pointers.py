"""What each finding points at on the timeline."""

from urllib.parse import urlencode

from profview.reporters.findings import FINDING_KINDS
from profview.reporters.plots.colours import is_group
from profview.tables import Row


def address(finding: Row, position: int) -> str:
    """The address that shows the finding at `position`, goes to it and highlights its items."""
    rule, start = FINDING_KINDS[finding["code"]], finding["start_ns"]
    sources = dict.fromkeys(filter(None, [finding["source"], *(finding["sources"] or [])]))
    source, *others = [source for source in sources if not is_group(source)] or [""]
    parts = {
        "finding": position,
        "mark": None if start is None else f"{start},{finding['stop_ns']}",
        "node": finding["node"],
        "row": finding["memory_name"] or rule.highlight_rows,
        "zoom": rule.highlight_zoom,
        "source": source or None,
        "also": "|".join(others) or None,
        "task": finding["task"],
        "effect": rule.highlight_effect,
        "only": "|".join(rule.highlight_items) or None,
        "on": finding["node"] if rule.highlight_one_node else None,
    }
    return urlencode({key: value for key, value in parts.items() if value is not None})
