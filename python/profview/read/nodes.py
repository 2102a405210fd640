"""Lists of nodes, as users write them."""

import operator
import re
from collections.abc import Iterable

from profview.errors import UsageError

MAX_NODES = 1 << 16


def parse_nodes(nodes: str | int | Iterable[int]) -> list[int]:
    """The sorted nodes in "0,2-5", or in a collection of numbers."""
    if isinstance(nodes, str):
        chosen = {node for part in nodes.split(",") for node in _parse_range(part, nodes)}
    else:
        chosen = set(map(operator.index, nodes if isinstance(nodes, Iterable) else [nodes]))
    if not chosen or min(chosen) < 0 or max(chosen) >= MAX_NODES:
        raise UsageError(f"choose at least one node, from 0 to {MAX_NODES - 1}")
    return sorted(chosen)


def _parse_range(part: str, whole: str) -> range:
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise UsageError(f"{whole!r} is not a list of nodes; write it as 0,2-5")
    first, last = int(found[1]), int(found[2] or found[1])
    # A range may run past the last node, as "4-99999" does to mean "from 4 on".
    return range(first, max(first, min(last, MAX_NODES - 1)) + 1)
