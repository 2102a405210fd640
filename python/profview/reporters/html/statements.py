"""Chooses the text of a program that a site may carry.

A site goes to other people, and a program may hold a secret in any constant or comment. So a site
has only the statements that have figures, and the headers of the functions and loops around them.
A line with figures is carried as it is written. The other lines lose their comments.
"""

from collections.abc import Collection, Sequence
from pathlib import PurePath

from profview.reporters.html import python_statements, scanned_statements

# A larger file takes seconds to parse.
MAX_PARSED_CHARACTERS = 1 << 20


def excerpt(name: str, lines: Sequence[str], numbers: Collection[int]) -> dict[int, str]:
    """The lines to carry, by number, of the file `name` whose lines `numbers` have figures.

    Of a file whose statements cannot be told, they are those lines alone.
    """
    own = {number: lines[number - 1] for number in numbers if number <= len(lines)}
    suffix = PurePath(name).suffix.lower()
    if not own or sum(map(len, lines)) > MAX_PARSED_CHARACTERS:
        return own
    if suffix in (".py", ".pyx"):
        return python_statements.around(lines, own) | own
    if language := scanned_statements.LANGUAGES.get(suffix):
        return scanned_statements.around(lines, own, language) | own
    return own
