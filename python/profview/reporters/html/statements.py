"""Chooses which of a program's text goes into a site.

A site goes to other people, and a program may hold a secret in any constant or comment. So a site
has only the statements on selected lines, which are those with a cost or a finding and their
callers, and the headers of the functions and loops around them. A selected line is included as it
is written. The other lines lose their comments.
"""

from collections.abc import Collection, Sequence
from pathlib import PurePath

from profview.outline import MAX_PARSED_CHARACTERS
from profview.reporters.html import python_statements, scanned_statements


def excerpt(name: str, lines: Sequence[str], numbers: Collection[int]) -> dict[int, str]:
    """The text to include, by line number, for the selected lines `numbers` of the file `name`.

    If the file cannot be parsed, that is only the selected lines.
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
