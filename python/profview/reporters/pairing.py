"""Finds which source line of one run is which line of another, after the program was edited.

An edit renumbers every line below it, and logs hold no source text to compare. But they do say what
each line did: the functions that it called, its number of operations and its bytes. So each file's
lines are aligned as a text diff aligns them, with that work in place of the text.

If one run has `5: fill, 6: solve` and the other `5: sort, 6: fill, 7: solve`, then 5 moved to 6, 6
moved to 7, and the new 5 was added. Unmatched lines that lie between the same two matches count as
rewritten, and if one line became several, the costliest is its rewrite. Neighbours that do exactly
the same work cannot be told apart, and a line that launched nothing in one run looks absent.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse, pairwise, product
from math import sqrt
from typing import NamedTuple

from profview.tables import Row, Tables

# Two lines do different work if they have less than this share of their functions in common.
MIN_SHARED = 0.5
# Legate 26.01 names a call after its line, which says nothing of its work.
_NAMED_AFTER_LINE = re.compile(r".+:[0-9]+")


class Pair(NamedTuple):
    """A line's name in each run. `edit` is "moved", "rewritten", "added", "removed" or None."""

    before: str | None
    after: str | None
    edit: str | None = None

    @property
    def name(self) -> str:
        """`a.py:12`, or `a.py:12 → a.py:14` if the names differ."""
        return " → ".join(dict.fromkeys(filter(None, (self.before, self.after))))


class _Work(NamedTuple):
    functions: frozenset[str]
    are_tasks: bool
    """Whether those are a library's tasks, such as `cupynumeric::FillTask`, or its API calls."""
    operations: int
    size: int


class _Line(NamedTuple):
    number: int
    source: str
    work: _Work
    share: float


_Matches = dict[_Line, _Line]


def source_rows(tables: Tables) -> list[Row]:
    """The rows of `lines` that are source lines, each with its `file` and `number`."""
    places = ((row, tables.source_lines.get(row["source"])) for row in tables.rows("lines"))
    return [row | {"file": place[0], "number": place[1]} for row, place in places if place]


def pairs(before: Sequence[Row], after: Sequence[Row]) -> list[Pair]:
    """Pair the source lines in two runs' `source_rows`. Each is in exactly one pair."""
    old, new = _files(before), _files(after)
    renamed = _renamed(old, new)
    found: list[Pair] = []
    for name, lines in old.items():
        found += _pairs_in_file(lines, new.pop(renamed.get(name, name), []))
    return found + [pair for lines in new.values() for pair in _pairs_in_file([], lines)]


def _files(rows: Sequence[Row]) -> dict[str, list[_Line]]:
    files: dict[str, list[_Line]] = {}
    for row in rows:
        size = row["written_bytes"] or row["copy_bytes"]
        names = frozenset(filterfalse(_NAMED_AFTER_LINE.fullmatch, row["functions"]))
        work = _Work(names, any("::" in name for name in names), row["operations"], size)
        line = _Line(row["number"], row["source"], work, max(0, row["share"] or 0))
        files.setdefault(row["file"], []).append(line)
    return {name: sorted(lines) for name, lines in sorted(files.items())}


def _renamed(old: dict[str, list[_Line]], new: dict[str, list[_Line]]) -> dict[str, str]:
    """The new name of each file that only the old run has, if 50% of its lines match there."""
    candidates = []
    for was, now in product(old.keys() - new.keys(), new.keys() - old.keys()):
        matches = _align(old[was], new[now], _similarity)
        if 4 * len(matches) >= len(old[was]) + len(new[now]):
            candidates.append((-sum(_similarity(*match) for match in matches.items()), was, now))
    renamed: dict[str, str] = {}
    for _, was, now in sorted(candidates):
        if was not in renamed and now not in renamed.values():
            renamed[was] = now
    return renamed


def _pairs_in_file(old: list[_Line], new: list[_Line]) -> Iterator[Pair]:
    in_order = _align(old, new, _similarity)
    matches = _with_reordered(in_order, old, new)
    taken = set(matches.values())
    old_at, new_at = ({line: at for at, line in enumerate(lines)} for lines in (old, new))
    anchors = [(old_at[was], new_at[now]) for was, now in in_order.items() & matches.items()]
    for start, stop in pairwise([(-1, -1), *sorted(anchors), (len(old), len(new))]):
        removed = [line for line in old[start[0] + 1 : stop[0]] if line not in matches]
        added = [line for line in new[start[1] + 1 : stop[1]] if line not in taken]
        # Lines in the place of others are their rewrites. Costly lines pair with costly ones.
        matches |= _align(removed, added, lambda was, now: 1 + sqrt(was.share * now.share))
    for was in old:
        if (now := matches.get(was)) is None:
            yield Pair(was.source, None, "removed")
        elif not _similarity(was, now):
            yield Pair(was.source, now.source, "rewritten")
        else:
            yield Pair(was.source, now.source, None if was.number == now.number else "moved")
    taken = set(matches.values())
    yield from (Pair(None, line.source, "added") for line in new if line not in taken)


def _with_reordered(in_order: _Matches, old: list[_Line], new: list[_Line]) -> _Matches:
    """Add the lines that changed places: those whose exact work occurs once in each run.

    When one run has more steps, two different lines can have the same counts by chance. So such a
    pair may break up matches of `in_order` only if their other lines get exact matches too.
    """
    only_old, only_new = _unique(old), _unique(new)
    identical = {line: only_new[work] for work, line in only_old.items() if work in only_new}
    back, wanted = {now: was for was, now in in_order.items()}, set(identical.values())
    kept = {
        was: now
        for was, now in identical.items()
        if was not in in_order
        or now not in back
        or (in_order[was] in wanted and back[now] in identical)
    }
    taken = set(kept.values())
    return {was: now for was, now in in_order.items() if now not in taken} | kept


def _unique(lines: list[_Line]) -> dict[_Work, _Line]:
    counts = Counter(line.work for line in lines)
    return {line.work: line for line in lines if counts[line.work] == 1}


def _similarity(was: _Line, now: _Line) -> float:
    """How alike two lines' work is, or 0 if it differs.

    Functions count most, since the numbers of operations and bytes change with the input.
    """
    one, other = was.work, now.work
    amounts = _ratio(one.operations, other.operations), _ratio(one.size, other.size)
    if (bool(one.functions), one.are_tasks) == (bool(other.functions), other.are_tasks):
        shared = _ratio(len(one.functions & other.functions), len(one.functions | other.functions))
    else:
        # The names of API calls and of tasks never agree, so only the place and the amounts tell.
        shared = MIN_SHARED * (was.source == now.source or min(amounts) >= MIN_SHARED)
    if shared < MIN_SHARED:
        return 0
    return 3 * shared + sum(amounts) + (was.number == now.number) / 10


def _ratio(one: int, other: int) -> float:
    return min(one, other) / max(one, other) if max(one, other) > 0 else 1


def _align(old: list[_Line], new: list[_Line], score: Callable[[_Line, _Line], float]) -> _Matches:
    """The matches that keep both orders and have the highest total `score`.

    This is the dynamic program for a longest common subsequence. A score of 0 never matches.
    """
    if [(line.number, line.work) for line in old] == [(line.number, line.work) for line in new]:
        return dict(zip(old, new, strict=True))
    # best[i][j] is the highest total for the first i old lines and the first j new ones.
    best = [[0.0] * (len(new) + 1)]
    for was in old:
        above, row = best[-1], [0.0]
        for j, now in enumerate(new):
            row.append(max(row[j], above[j + 1], above[j] + score(was, now)))
        best.append(row)
    matches, i, j = {}, len(old), len(new)
    while i and j:
        if best[i][j] == best[i - 1][j]:
            i -= 1
        elif best[i][j] == best[i][j - 1]:
            j -= 1
        else:
            i, j = i - 1, j - 1
            matches[old[i]] = new[j]
    return matches
