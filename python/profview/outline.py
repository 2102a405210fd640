"""Finds the function and the whole statement that each line of a Python file is in.

A log has only line numbers. A long expression launches work from several lines, and a plain profile
does not name functions, so both are read from the program's text.
"""

import ast
import warnings
from collections.abc import Sequence
from typing import NamedTuple

# A larger file takes seconds to parse.
MAX_PARSED_CHARACTERS = 1 << 20
MODULE = "<module>"
_Statement = ast.stmt | ast.ExceptHandler | ast.match_case
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class OutlinedLine(NamedTuple):
    """Where a line is. For `if`, `for` and the like, the statement is only the header."""

    function: str
    first_line: int
    last_line: int


def parse(lines: Sequence[str]) -> ast.Module | None:
    """The syntax tree of a file, unless it is too large or not Python."""
    if sum(map(len, lines)) > MAX_PARSED_CHARACTERS:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse("\n".join(lines) + "\n")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def outline(lines: Sequence[str]) -> dict[int, OutlinedLine]:
    """Each line of a statement, by its number; none if `lines` do not parse."""
    module = parse(lines)
    found: dict[int, OutlinedLine] = {}
    # A body comes after its header, and so wins a line that both are on.
    waiting: list[tuple[_Statement, str]] = [(it, "") for it in module.body[::-1]] if module else []
    while waiting:
        node, function = waiting.pop()
        children = [*ast.iter_child_nodes(node)]
        inner = [child for child in children if isinstance(child, _Statement)]
        header = (
            part for it in children if not isinstance(it, _Statement) for part in ast.walk(it)
        )
        parts = [part for part in (header if inner else [node]) if hasattr(part, "lineno")]
        numbers = [number for part in parts for number in (part.lineno, part.end_lineno)]  # type: ignore[attr-defined]
        if numbers := numbers + ([node.lineno] if hasattr(node, "lineno") else []):
            line = OutlinedLine(function or MODULE, min(numbers), max(numbers))
            found |= dict.fromkeys(range(line.first_line, line.last_line + 1), line)
        if isinstance(node, _DEFINITIONS):
            function = f"{function}.{node.name}".lstrip(".")
        waiting += [(child, function) for child in reversed(inner)]
    return found
