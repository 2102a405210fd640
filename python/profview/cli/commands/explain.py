"""`profview explain`: what a finding means, with an example and its fix."""

import shutil
from typing import Annotated

import typer

from profview.cli.base import Command, new_app
from profview.errors import UsageError
from profview.reporters import explanation
from profview.reporters.findings import FINDING_KINDS
from profview.wrapping import wrap

# Longer lines of prose are hard to read.
MAX_WIDTH = 100

app = new_app()

Code = Annotated[
    str | None,
    typer.Argument(
        metavar="[CODE]",
        help="A finding's code or title, such as `tiny_tasks`. Without one, every code is listed.",
    ),
]


@app.command(cls=Command)
def command(code: Code = None) -> None:
    """What a finding means, with an example and its fix."""
    width = min(shutil.get_terminal_size().columns, MAX_WIDTH)
    if code is None:
        indent = " " * (max(map(len, FINDING_KINDS)) + 2)
        for known, rule in FINDING_KINDS.items():
            print(
                *wrap(known.ljust(len(indent)) + explanation.summary(rule), width, indent), sep="\n"
            )
        return
    wanted = code.lower().strip(" :").replace("-", "_").replace(" ", "_")
    if wanted not in FINDING_KINDS:
        raise UsageError(f"there is no finding {code!r}; choose from {', '.join(FINDING_KINDS)}")
    rule = FINDING_KINDS[wanted]
    print(f"{rule.title} ({rule.code})\n")
    print(*explanation.plain_lines(explanation.markdown(rule), width), sep="\n")
