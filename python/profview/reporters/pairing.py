"""Finds which source line of one run is which line of another, after the program was edited.

An edit renumbers every line below it. Where both runs have a file's text, a text diff pairs its
lines. Logs alone hold no text, but they do say what each line did: the functions that it called,
its number of operations and its bytes. So their lines are aligned in the same way, with that work
in place of the text.

If one run has `5: fill, 6: solve` and the other `5: sort, 6: fill, 7: solve`, then 5 moved to 6, 6
moved to 7, and the new 5 was added. Unmatched lines that lie between the same two matches count as
rewritten, and if one line became several, the costliest is its rewrite. Without text, neighbours
that do exactly the same work cannot be told apart, and a line that launched nothing in one run
looks absent.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import filterfalse, pairwise, product
from math import sqrt
from typing import NamedTuple

from profview.tables import Row, Tables

# Two lines do different work if they have less than this share of their functions in common.
MIN_SHARED = 0.5
# A line that was both moved and edited must keep this share of its text.
MIN_LIKENESS = 0.75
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


# The lines of each file that is at hand, by the name that the tables give it.
Texts = Mapping[str, list[str]]
_NO_WORK = {"functions": [], "operations": 0, "written_bytes": 0, "copy_bytes": 0, "share": 0}


class Edits:
    """How the program of one run became that of another."""

    def __init__(self, before: Tables, after: Tables) -> None:
        old, new = _texts(before), _texts(after)
        was, now = before.source_text, after.source_text
        # Both runs may find the same file, which is then as the later one ran it.
        shared = was.root or {*was.log_folders} & {*now.log_folders}
        self.has_one_source = bool(shared and not was.copies)
        if self.has_one_source:
            old = {name: text for name, text in old.items() if text != new.get(name)}
        self.texts: tuple[Texts, Texts] = old, new
        self._places = before.source_lines, after.source_lines
        self.pairs = pairs(_source_rows(before, old), _source_rows(after, new), old, new)
        self._by_name = [{pair[run]: pair for pair in self.pairs} for run in (0, 1)]

    def pair(self, run: int, name: str) -> Pair:
        """The pair of a line or a task of the run before (0) or after (1)."""
        if name in self._by_name[run]:
            return self._by_name[run][name]
        if name in self._by_name[1 - run]:
            # The other run's line of this name is in another pair, and must not count twice.
            return Pair(None, name) if run else Pair(name, None)
        return Pair(name, name)

    def text(self, run: int, name: str | None) -> str | None:
        """The code of a line of that run, if its file is at hand."""
        file, number = _place(self._places[run], name)
        return "".join(self.texts[run].get(file, [])[number - 1 : number]).strip() or None

    def any(self) -> bool:
        """Whether anything shows that the program was changed."""
        old, new = self.texts
        files = {
            tuple(_place(self._places[run], it[run])[0] for run in (0, 1)) for it in self.pairs
        }
        are_same = all(old[was] == new[now] for was, now in files if was in old and now in new)
        return not are_same or any(pair.edit for pair in self.pairs)


def _place(places: Mapping[str, tuple[str, int]], name: str | None) -> tuple[str, int]:
    """A line's file and number, even if it did nothing in the run that has these `places`."""
    file, _, number = (name or "").rpartition(":")
    return places.get(name or "") or (file, int(number) if number.isdecimal() else 0)


def _paths(tables: Tables) -> dict[str, str]:
    """The whole path of each line that the program was seen on."""
    stacks, early = tables["stacks"], tables["start_up"]
    found: dict[str, str] = {}
    for names, paths in (
        *zip(stacks.column("sources"), stacks.column("provenances"), strict=True),
        (early.column("source"), early.column("provenance")),
    ):
        found |= dict(zip(names, paths, strict=False))
    return {name: path for name, path in found.items() if name in tables.source_lines}


def _texts(tables: Tables) -> dict[str, list[str]]:
    paths = _paths(tables)
    files = tables.source_text.files_of(paths.values())
    return {tables.source_lines[name][0]: files[it] for name, it in paths.items() if it in files}


def _source_rows(tables: Tables, texts: Texts) -> list[Row]:
    """The source lines, each with its `file` and `number`. Without text, only those with work."""
    rows = {
        name: _NO_WORK | {"source": name}
        for name, (file, number) in tables.source_lines.items()
        if 0 < number <= len(texts.get(file, ()))
    }
    rows |= {row["source"]: row for row in tables.rows("lines")}
    places = ((row, tables.source_lines.get(name)) for name, row in rows.items())
    return [row | {"file": place[0], "number": place[1]} for row, place in places if place]


def pairs(
    before: Sequence[Row], after: Sequence[Row], old_texts: Texts, new_texts: Texts
) -> list[Pair]:
    """Pair the source lines of two runs. Each is in exactly one pair."""
    old, new = _files(before), _files(after)
    renamed = _renamed(old, new, old_texts, new_texts)
    found: list[Pair] = []
    for was, lines in old.items():
        now = renamed.get(was, was)
        if was in old_texts and now in new_texts:
            found += _pairs_by_text(lines, new.pop(now), old_texts[was], new_texts[now])
        else:
            found += _pairs_by_work(lines, new.pop(now, []))
    return found + [pair for lines in new.values() for pair in _pairs_by_work([], lines)]


def _files(rows: Sequence[Row]) -> dict[str, list[_Line]]:
    files: dict[str, list[_Line]] = {}
    for row in rows:
        size = row["written_bytes"] or row["copy_bytes"]
        names = frozenset(filterfalse(_NAMED_AFTER_LINE.fullmatch, row["functions"]))
        work = _Work(names, any("::" in name for name in names), row["operations"], size)
        line = _Line(row["number"], row["source"], work, max(0, row["share"] or 0))
        files.setdefault(row["file"], []).append(line)
    return {name: sorted(lines) for name, lines in sorted(files.items())}


def _renamed(
    old: dict[str, list[_Line]], new: dict[str, list[_Line]], old_texts: Texts, new_texts: Texts
) -> dict[str, str]:
    """The new name of each file that only the old run has, if 50% of its lines match there."""
    candidates = []
    for was, now in product(old.keys() - new.keys(), new.keys() - old.keys()):
        matches = _align(old[was], new[now], _similarity)
        has_text = was in old_texts and now in new_texts
        is_like = has_text and _text_diff(old_texts[was], new_texts[now]).ratio() >= MIN_SHARED
        if is_like or 4 * len(matches) >= len(old[was]) + len(new[now]):
            candidates.append((-sum(_similarity(*match) for match in matches.items()), was, now))
    renamed: dict[str, str] = {}
    for _, was, now in sorted(candidates):
        if was not in renamed and now not in renamed.values():
            renamed[was] = now
    return renamed


def _text_diff(old: list[str], new: list[str]) -> SequenceMatcher[str]:
    """Indentation is left out, since a line that moves into a loop or a function is the same."""
    return SequenceMatcher(None, [*map(str.strip, old)], [*map(str.strip, new)])


def _pairs_by_text(
    old: list[_Line], new: list[_Line], old_text: list[str], new_text: list[str]
) -> Iterator[Pair]:
    blocks = _text_diff(old_text, new_text).get_opcodes()
    hunks = [(range(a + 1, b + 1), range(c + 1, d + 1)) for _, a, b, c, d in blocks]
    same: dict[int, int] = {}
    for (tag, *_), (was, now) in zip(blocks, hunks, strict=True):
        same |= zip(was, now, strict=True) if tag == "equal" else ()
    # A text that left one place and appeared in one other is a line that moved there.
    left, came = _only_once(old_text, {*same}), _only_once(new_text, {*same.values()})
    same |= {number: came[text] for text, number in left.items() if text in came}

    old_at, new_at = ({line.number: line for line in lines} for lines in (old, new))
    old_file, new_file = (lines[0].source.rpartition(":")[0] for lines in (old, new))
    for first, second in same.items():
        if first in old_at or second in new_at:
            old_name = old_at.pop(first).source if first in old_at else f"{old_file}:{first}"
            new_name = new_at.pop(second).source if second in new_at else f"{new_file}:{second}"
            yield Pair(old_name, new_name, None if first == second else "moved")

    def likeness(was: _Line, now: _Line) -> float:
        texts = old_text[was.number - 1].strip(), new_text[now.number - 1].strip()
        return SequenceMatcher(None, *texts).ratio()

    def in_place(was: _Line, now: _Line) -> float:
        return 1 + sqrt(was.share * now.share) + likeness(was, now)

    def elsewhere(was: _Line, now: _Line) -> float:
        return ratio if (ratio := likeness(was, now)) >= MIN_LIKENESS else 0

    rounds = [(*hunk, in_place) for hunk in hunks]
    rounds.append((range(len(old_text) + 1), range(len(new_text) + 1), elsewhere))
    for was, now, score in rounds:
        removed = [old_at[number] for number in was if number in old_at]
        added = [new_at[number] for number in now if number in new_at]
        for one, other in _align(removed, added, score).items():
            yield Pair(old_at.pop(one.number).source, new_at.pop(other.number).source, "rewritten")
    yield from (Pair(line.source, None, "removed") for line in old_at.values())
    yield from (Pair(None, line.source, "added") for line in new_at.values())


def _only_once(text: list[str], taken: set[int]) -> dict[str, int]:
    """The number of each line that is not `taken`, and whose text no other such line has."""
    free = {at: line.strip() for at, line in enumerate(text, 1) if at not in taken}
    counts = Counter(free.values())
    return {line: at for at, line in free.items() if line and counts[line] == 1}


def _pairs_by_work(old: list[_Line], new: list[_Line]) -> Iterator[Pair]:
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
