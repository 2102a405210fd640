"""The statements on some lines of C++, Regent, Julia or Fortran, and the headers around them.

There is no parser for these, so the text is scanned. Comments and strings are blanked out, and the
lines are joined into statements for as long as one is unfinished. Indentation tells what encloses
a statement, and a pattern whether that is a function or a loop. Macros or an odd layout can mislead
all this, so it errs towards including less: a long statement is left at its one line, and a header
loses its strings.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

MAX_STATEMENT_LINES = 20
_MAX_SCANNED_CHARACTERS = 1000


class Language(NamedTuple):
    """Patterns for a language's text. All but the first two see a statement with those blanked."""

    comment: str
    string: str
    finished: str
    """Finds the end of a statement, even with a bracket open."""
    unfinished: str
    """Finds that a statement goes on in the next line, even with no bracket open."""
    header: str
    """Finds the start of a function or a loop."""
    aside: str = r"\A\Z"
    """Finds what encloses nothing, however it is indented."""


_QUOTED = r'"(?:\\.|[^"\\\n])*"?'
_CHARACTER = r"'(?:\\.|[^'\\\n])'"
_OPERATOR_AT_END = r"(?:[-+*/,=&|]|\band|\bor)\Z"
_C_CONTROL = r"(?:\}\s*)?(?:if|else|switch|catch|for|while)\b"
_C = Language(
    comment=r"//[^\n]*|/\*.*?(?:\*/|\Z)|^[ \t]*#(?:\\\n|[^\n])*",
    string=rf'R"(?P<tag>\w{{0,16}})\(.*?(?:\)(?P=tag)"|\Z)|{_QUOTED}|{_CHARACTER}',
    finished=r"(?:[{}]|\A(?!for\b).*;|\);|\A(?:case\b.*|\w+):|\belse)\Z",
    # A macro in capitals may stand alone, as the head of a branch or a loop does.
    unfinished=rf"\A(?!(?:{_C_CONTROL}|[A-Z_0-9]+\().*\)\Z)",
    header=rf"\A(?:for|while|do)\b|\A(?!{_C_CONTROL})[^=(]*\(.*\)[^=;]*\{{\Z",
    aside=r"\A(?:\{|\w+:)?\Z",
)
_REGENT = Language(
    comment=r"--\[(?P<level>=*)\[.*?(?:\](?P=level)\]|\Z)|--[^\n]*",
    string=rf"{_QUOTED}|'(?:\\.|[^'\\\n])*'",
    finished=r"\b(?:do|then)\Z",
    unfinished=_OPERATOR_AT_END,
    header=r"\A(?:local\s+)?(?:task|terra|function|for|while|repeat)\b",
    aside=r"\A(?:do|where\b.*)?\Z",
)
_JULIA = Language(
    comment=r"#=.*?(?:=#|\Z)|#[^\n]*",
    string=rf'""".*?(?:"""|\Z)|"(?:\\.|[^"\\])*"?|{_CHARACTER}',
    finished=r"\b(?:do|begin)\Z",
    unfinished=_OPERATOR_AT_END,
    header=r"\A(?:@[\w.]+\s+)*(?:function|for|while)\b",
)
_FORTRAN = Language(
    comment=r"![^\n]*|^#[^\n]*",
    string=r'"[^"\n]*"?|' + r"'[^'\n]*'?",
    finished=r"(?<!&)\Z",
    unfinished=r"&\Z",
    header=r"(?i)\A(?!end)(?:(?:\w+\s*:\s*)?do|program|[\w ()*]*?\b(?:subroutine|function))\b",
)
LANGUAGES = {
    **dict.fromkeys((".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inl"), _C),
    **dict.fromkeys((".cu", ".cuh", ".hip"), _C),
    ".rg": _REGENT,
    ".jl": _JULIA,
    ".f90": _FORTRAN,
    ".f": _FORTRAN._replace(comment=rf"^[cC*][^\n]*|{_FORTRAN.comment}"),
}


class _Statement(NamedTuple):
    numbers: range
    code: str
    """Its text on one line, with no comments and with empty strings."""
    indentation: int


def around(lines: Sequence[str], numbers: Collection[int], language: Language) -> dict[int, str]:
    """The text to include for the lines `numbers`, by number."""
    bare = _blanked(lines, language, keeps_strings=False)
    with_strings = _blanked(lines, language, keeps_strings=True)
    statements = list(_statements(bare, language))
    parents = _parents(statements, language)
    starts = [statement.numbers.start for statement in statements]
    headers: dict[int, str] = {}
    own: dict[int, str] = {}
    for number in numbers:
        at = bisect_right(starts, number) - 1
        if at < 0 or number not in statements[at].numbers:
            continue
        own |= _texts(statements[at], with_strings)
        while (at := parents[at]) >= 0:
            if re.search(language.header, statements[at].code):
                headers |= _texts(statements[at], bare)
    return headers | own


def _texts(statement: _Statement, lines: Sequence[str]) -> dict[int, str]:
    if len(statement.numbers) > MAX_STATEMENT_LINES:
        return {}
    return {number: text for number in statement.numbers if (text := lines[number - 1].rstrip())}


def _blanked(lines: Sequence[str], language: Language, *, keeps_strings: bool) -> list[str]:
    """`lines` without their comments, and without the text of their strings unless that is kept."""

    def blank(found: re.Match[str]) -> str:
        if found["comment"]:
            return re.sub(r"[^\n]", " ", found[0])
        # The brackets keep the lines of a long string in one statement.
        breaks = "\n" * found[0].count("\n")
        return found[0] if keeps_strings else f'("…"{breaks})' if breaks else '"…"'

    pattern = f"(?P<comment>{language.comment})|{language.string}"
    return re.sub(pattern, blank, "\n".join(lines), flags=re.DOTALL | re.MULTILINE).split("\n")


def _statements(bare: Sequence[str], language: Language) -> Iterator[_Statement]:
    first, code, depth = 0, "", 0
    for number, line in enumerate(bare, 1):
        if not line.strip():
            continue
        first = first or number
        # Only the end of a long one is looked at, so that the scan takes linear time.
        before = code if number - first < MAX_STATEMENT_LINES else ""
        code = f"{before} {line.strip()}".lstrip()[-_MAX_SCANNED_CHARACTERS:]
        depth += sum(map(line.count, "([")) - sum(map(line.count, ")]"))
        goes_on = depth > 0 or re.search(language.unfinished, code)
        if not goes_on or re.search(language.finished, code):
            opening = bare[first - 1].expandtabs()
            yield _Statement(range(first, number + 1), code, len(opening) - len(opening.lstrip()))
            first, code, depth = 0, "", 0


def _parents(statements: Sequence[_Statement], language: Language) -> list[int]:
    """For each statement, the position of the last one before it that is indented less, or -1."""
    parents: list[int] = []
    enclosing: list[int] = []
    for at, statement in enumerate(statements):
        if re.search(language.aside, statement.code):
            parents.append(-1)
            continue
        while enclosing and statements[enclosing[-1]].indentation >= statement.indentation:
            enclosing.pop()
        parents.append(enclosing[-1] if enclosing else -1)
        enclosing.append(at)
    return parents
