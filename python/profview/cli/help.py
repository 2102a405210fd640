"""What `--help` prints: the usage, the commands, and then each set of flags."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from profview.wrapping import INDENT, wrap

# A flag that is wider than this has its meaning on the next line.
WIDEST_TERM = 24


def spelling(parameter: Any) -> str:
    """An argument or a flag as it is typed: "LOG...", "-o, --output PATH"."""
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper())
    names = ", ".join(sorted(parameter.opts, key=len))
    return names if parameter.is_flag else f"{names} {parameter.metavar or 'PATH'}"


def _meaning(parameter: Any) -> str:
    has_default = parameter.default and parameter.param_type_name == "option"
    return str(parameter.help) + (f" The default is {parameter.default}." if has_default else "")


def print_help(
    usages: Sequence[str], about: str, commands: Mapping[str, str], parameters: Sequence[Any]
) -> None:
    """Print a command's help. `commands` are the others, each with what it does."""
    from rich.text import Text

    from profview.reporters import terminal

    sections = {"Commands": dict(commands), "Arguments": {}, "Options": {}}
    for parameter in parameters:
        defaults = "Arguments" if parameter.param_type_name == "argument" else "Options"
        section = sections.setdefault(parameter.rich_help_panel or defaults, {})
        section[spelling(parameter)] = _meaning(parameter)

    out = terminal.console()
    width = out.width if out.is_terminal else min(out.width, 80)
    lines = [Text(f"{'' if at else 'Usage:':7}{usage}", "bold") for at, usage in enumerate(usages)]
    lines += map(Text, ["", *wrap(about, width, "")])
    for title, terms in sections.items():
        if terms:
            lines += [Text(), Text(f"{title}:", "bold cyan")]
            lines += (Text.assemble((term, "green"), rest) for term, rest in _lines(terms, width))
    out.print(Text("\n").join(lines), soft_wrap=True)


def _lines(terms: Mapping[str, str], width: int) -> Iterator[tuple[str, str]]:
    """The two columns of each line."""
    column = min(max(map(len, terms)), WIDEST_TERM, width // 3)
    for term, meaning in terms.items():
        if len(term) > column:
            yield INDENT + term, ""
            term = ""
        for part in wrap(meaning, width - column - 2 * len(INDENT), ""):
            yield INDENT + term.ljust(column), INDENT + part
            term = ""
