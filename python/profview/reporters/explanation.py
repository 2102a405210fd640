"""A rule's explanation, as `profview explain` prints it and the manual shows it."""

import re
from collections.abc import Iterator

from profview import _core
from profview.wrapping import wrap


def markdown(rule: _core.FindingKind) -> str:
    """The rule's text, followed by its parameters and its gate."""
    parts = [rule.explanation]
    if rule.parameters:
        rows = (f"- `{name}` is {value}. {reason}" for name, value, reason in rule.parameters)
        parts += ["## Parameters\n" + "\n".join(rows)]
    gate = f"`--fail-on {rule.code}` exits with 1 on this finding."
    return "\n\n".join([*parts, gate if rule.gate else "This finding trips no gate."])


def summary(rule: _core.FindingKind) -> str:
    """What the rule finds, in one sentence."""
    return " ".join(rule.explanation.partition("\n\n")[0].split())


def plain_lines(text: str, width: int) -> Iterator[str]:
    """Markdown as lines for a terminal: paragraphs are wrapped, and code is indented."""
    for number, part in enumerate(re.split(r"(?m)^```.*\n?", text)):
        if number % 2:
            yield from (f"    {line}".rstrip() for line in part.splitlines())
            continue
        paragraphs = [""]
        for line in part.splitlines():
            if line and paragraphs[-1][:3] not in ("", "## ") and line[:2] not in ("- ", "##"):
                paragraphs[-1] += f" {line.strip()}"
            else:
                paragraphs.append(line)
        for paragraph in paragraphs[1:]:
            indent = "  " if paragraph.startswith("- ") else ""
            yield from wrap(re.sub(r"^## (.*)", r"\1:", paragraph), width, indent)
