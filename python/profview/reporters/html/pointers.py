"""What each finding points at on the timeline."""

from urllib.parse import urlencode

from profview.reporters.findings import FINDING_KINDS
from profview.reporters.html.markup import subject
from profview.tables import Row

_INSTANCES = "instance|allocation"
# The kinds and tags of the items that a finding is about. Any other is about all of its line's.
_ITEMS = {
    "out_of_memory": _INSTANCES,
    "leak": _INSTANCES,
    "growth": _INSTANCES,
    "cache": _INSTANCES,
    "runtime_bound": "meta|message|mapper",
    "idle_gpu": "gpu_task",
    "straggler": "task|gpu_task",
    "indirect_copies": "copy|reduction",
    "warm_up": "warm-up",
}
# The group of rows that a finding's items are on, where that is not among a node's first.
_GROUPS = {"indirect_copies": "channels", "runtime_bound": "utility"}
# The findings that single out one node. The others name a node only as the worst case.
_OF_ONE_NODE = ("straggler",)


def address(finding: Row, position: int) -> str:
    """The address that shows the finding at `position`, goes to it and lights its items."""
    code, start = finding["code"], finding["start_ns"]
    # What is in brackets is a holder that is no line, such as Legate's cache.
    source = None if (finding["source"] or "(").startswith("(") else finding["source"]
    parts = {
        "finding": position,
        "mark": None if start is None else f"{start},{finding['stop_ns']}",
        "node": finding["node"],
        "row": finding["memory_name"] or _GROUPS.get(code),
        "source": source,
        "only": _ITEMS.get(code),
        "on": finding["node"] if code in _OF_ONE_NODE else None,
    }
    return urlencode({key: value for key, value in parts.items() if value is not None})


def chip(finding: Row, position: int) -> Row:
    """A finding in a few words, for the bar that it folds into."""
    kind = FINDING_KINDS[finding["code"]]
    return {
        "title": kind.title,
        "subject": subject(finding),
        "grave": kind.grave,
        "address": address(finding, position),
    }
