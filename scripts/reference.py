"""Writes the reference pages that the code itself defines. With --check, only compares them."""

import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

import profview
from profview import _core
from profview.api.plot import Plots
from profview.cli import app, commands
from profview.cli.gates import CONDITIONS
from profview.reporters import explanation
from profview.tables import ADDED_COLUMNS, column_docs

ROOT = Path(__file__).resolve().parent.parent
MARK = "<!-- The rest of this page is written by scripts/reference.py. -->\n"


def columns(title: str, about: str, table: _core.Table) -> Iterator[str]:
    """One table's section."""
    types, added = pl.DataFrame(table).schema, ADDED_COLUMNS.get(title, {})
    yield f"\n### `{title}`\n\n{about}\n\n| Column | Type | Meaning |\n|---|---|---|\n"
    for name, doc in column_docs(title, table).items():
        if name in added:
            yield f"| `{name}` | String | {doc}; not in exports |\n"
        else:
            yield f"| `{name}` | {types[name]} | {doc} |\n"


def tables() -> Iterator[str]:
    """Every table's columns."""
    profile = profview.load(ROOT / "sample_logs" / "legion2309-ring-4n")._tables.profile
    for kind in _core.table_kinds():
        yield from columns(kind.name, kind.doc, profile.table(kind.name))
    step = "A step, or a bin, of one series."
    yield from columns("memory_utilization()", step, profile.memory_utilization("kind", 1))
    yield from columns(
        "processor_utilization()", step, profile.processor_utilization("kind", 1, peaks=True)
    )
    yield from columns(
        "channel_throughput()", "A bin of one class of traffic.", profile.channel_throughput(1)
    )


def diagnostics() -> Iterator[str]:
    """Every diagnostic's code."""
    yield "\n| Code | Severity | What it does to the figures, and what to do |\n|---|---|---|\n"
    for code, severity, advice in _core.diagnostic_codes():
        yield f"| `{code}` | {severity} | {advice} |\n"


def findings() -> Iterator[str]:
    """A list of the rules, and then each one's explanation."""
    yield "\n| Code | What it finds |\n|---|---|\n"
    for rule in _core.finding_kinds():
        yield f"| [`{rule.code}`](#{rule.code}) | {explanation.summary(rule)} |\n"
    for rule in _core.finding_kinds():
        text = re.sub(r"(?m)^## (.*)\n", r"### \1\n\n", explanation.markdown(rule))
        yield f"\n## `{rule.code}`\n\n**{rule.title}.** {text}\n"


def prose(value: object) -> str:
    """A docstring as Markdown, with its "Args" and "Raises" as lists."""
    text = re.sub(r"\n {8}", " ", inspect.getdoc(value) or "")
    text = re.sub(r"(?m)^ {4}(\w+): ", r"- `\1`: ", text)
    return text.replace("Args:\n", "").replace("Raises:\n", "It raises:\n\n")


def entry(name: str, value: Any) -> str:
    """The section of a function or a property."""
    if not callable(value):
        return f"\n### `{name}`\n\n{prose(value)}\n"
    parameters = inspect.signature(value).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    call = f"```text\n{name}{inspect.Signature(bare)}\n```"
    return f"\n### `{name}`\n\n{call}\n\n{prose(value)}\n"


def api() -> Iterator[str]:
    """Every public function, method and error."""
    public = {name: getattr(profview, name) for name in profview.__all__}
    yield "\n## Functions\n"
    for name, value in public.items():
        if inspect.isfunction(value):
            yield entry(f"profview.{name}", value)
    labels = {profview.Run: "run", Plots: "run.plot", profview.Diff: "diff"}
    for owner, label in (labels | {profview.Scaling: "scaling"}).items():
        yield f"\n## {owner.__name__}\n\n{prose(owner)}\n"
        for name, value in vars(owner).items():
            if name[0] != "_" and (inspect.isfunction(value) or isinstance(value, property)):
                yield entry(f"{label}.{name}", value)
    yield "\n## Errors\n\n| Class | Derives from | Meaning |\n|---|---|---|\n"
    for name, value in public.items():
        if inspect.isclass(value) and issubclass(value, Exception):
            bases = ", ".join(f"`{base.__name__}`" for base in value.__bases__)
            yield f"| `{name}` | {bases} | {prose(value)} |\n"


def flag(parameter: Any) -> str:
    """The row of an argument or a flag."""
    value = parameter.metavar or ""
    if parameter.param_type_name == "argument":
        name = value or parameter.name.upper()
    else:
        name = ", ".join(parameter.opts) + ("" if parameter.is_flag else f" {value or 'PATH'}")
    default = f" The default is `{parameter.default}`." if parameter.default else ""
    # Only findings.md lists the findings, so that a new one changes no other page.
    gates = "`incomplete`, and the [findings](findings.md) that are gates"
    cells = (f"`{name}`", parameter.help.replace(", ".join(CONDITIONS), gates) + default)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def command_lines() -> Iterator[str]:
    """Every command's own flags, and then the sets of flags that commands share."""
    head = "\n| Argument | Meaning |\n|---|---|\n"
    shared: dict[str, dict[str, None]] = {}
    for name in (None, *commands.NAMES):
        command: Any = app.command(name)
        yield f"\n## `{f'profview {name}' if name else 'profview'}`\n\n{command.help}\n{head}"
        sets = {}
        for parameter in (one for one in command.params if not one.hidden):
            if panel := parameter.rich_help_panel:
                shared.setdefault(panel, {})[flag(parameter)] = None
                sets[panel] = re.sub(r"\W+", "-", panel.lower())
            else:
                yield flag(parameter)
        if sets:
            links = (f"[{panel}](#{anchor})" for panel, anchor in sets.items())
            yield f"\nIt also takes: {'; '.join(links)}.\n"
    for panel, rows in shared.items():
        yield f"\n## {panel}\n{head}{''.join(rows)}"


PAGES = {
    "api.md": api,
    "commands.md": command_lines,
    "diagnostics.md": diagnostics,
    "findings.md": findings,
    "tables.md": tables,
}


def main() -> None:
    """Write or check each page."""
    for name, body in PAGES.items():
        path = ROOT / "docs" / "reference" / name
        present = path.read_text("utf-8")
        wanted = present.split(MARK)[0] + MARK + "".join(body())
        if "--check" not in sys.argv:
            path.write_text(wanted, "utf-8")
        elif present != wanted:
            sys.exit(f"docs/reference/{name} is out of date; run scripts/reference.py")


if __name__ == "__main__":
    main()
