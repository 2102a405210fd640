"""The statements on some lines of Python, and the functions and loops around them.

The syntax tree is followed down to those lines. A simple statement on one is taken whole. A
statement with a body gives only its header: if a line is in that header, or if it is a function or
a loop and a line is in its body. A function's header loses its default values, which are constants
like any other.
"""

import ast
import tokenize
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence

from profview.outline import parse

# A line's number, and a column in bytes of UTF-8, as `ast` counts them.
_Place = tuple[int, int]
_Range = tuple[_Place, _Place]
_Statement = ast.stmt | ast.ExceptHandler | ast.match_case
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


def around(lines: Sequence[str], numbers: Collection[int]) -> dict[int, str]:
    """The text to include for the lines `numbers`, by number; none if `lines` do not parse."""
    if not (module := parse(lines)):
        return {}
    try:
        excerpt = _Excerpt(_without_comments(lines), sorted(numbers))
        for statement in module.body:
            excerpt.visit(statement)
    except (SyntaxError, ValueError, RecursionError, MemoryError, tokenize.TokenError):
        return {}
    return excerpt.texts


def _without_comments(lines: Sequence[str]) -> list[bytes]:
    code = list(lines)
    for token in tokenize.generate_tokens((f"{line}\n" for line in lines).__next__):
        if token.type == tokenize.COMMENT:
            number, column = token.start
            code[number - 1] = code[number - 1][:column]
    return [line.encode() for line in code]


def _range(node: ast.stmt | ast.ExceptHandler | ast.expr | ast.pattern) -> _Range:
    return (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)


def _extent(node: _Statement) -> _Range:
    """Where `node` lies, with its decorators."""
    if isinstance(node, ast.match_case):
        return (node.pattern.lineno, 0), _extent(node.body[-1])[1]
    start, stop = _range(node)
    decorators = getattr(node, "decorator_list", ())
    return (decorators[0].lineno, 0) if decorators else start, stop


class _Excerpt:
    def __init__(self, code: Sequence[bytes], numbers: Sequence[int]) -> None:
        self._code, self._numbers = code, numbers
        self.texts: dict[int, str] = {}

    def _has_selected_line(self, first: int, last: int) -> bool:
        return bisect_left(self._numbers, first) < bisect_left(self._numbers, last + 1)

    def visit(self, node: _Statement) -> None:
        start, stop = _extent(node)
        if not self._has_selected_line(start[0], stop[0]):
            return
        inner = [child for child in ast.iter_child_nodes(node) if isinstance(child, _Statement)]
        if not inner:
            self._take((start, stop))
            return
        for decorator in map(_range, getattr(node, "decorator_list", ())):
            if self._has_selected_line(decorator[0][0], decorator[1][0]):
                self._take(decorator)
        first = start if isinstance(node, ast.match_case) else _range(node)[0]
        body = _extent(inner[0])[0]
        if isinstance(node, _FUNCTIONS):
            defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
            self._take((first, body), hidden=sorted(map(_range, defaults)))
        elif isinstance(node, _LOOPS) or self._has_selected_line(first[0], body[0] - 1):
            self._take((first, body))
        for child in inner:
            self.visit(child)

    def _take(self, whole: _Range, hidden: Sequence[_Range] = ()) -> None:
        """Include `whole` at its indentation, with an ellipsis for each of its `hidden` parts."""
        edges = [whole[0], *(edge for part in hidden for edge in part), whole[1]]
        taken: dict[int, str] = {}
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            for number, text in self._pieces(start, stop):
                taken[number] = taken.get(number, "") + text
            if stop != whole[1]:
                taken[stop[0]] += "…"
        line = self._code[whole[0][0] - 1]
        margin = line[: min(whole[0][1], len(line) - len(line.lstrip()))]
        taken[whole[0][0]] = margin.decode() + taken[whole[0][0]]
        self.texts |= {number: text.rstrip() for number, text in taken.items() if text.strip()}

    def _pieces(self, start: _Place, stop: _Place) -> Iterator[tuple[int, str]]:
        for number in range(start[0], stop[0] + 1):
            left = start[1] if number == start[0] else 0
            right = stop[1] if number == stop[0] else None
            yield number, self._code[number - 1][left:right].decode(errors="replace")
