"""A run as files for other tools: a module for each format."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from profview.inputs import Progress
from profview.read.options import GivenOptions


class Export(NamedTuple):
    """The run to read, and where to write it. Each format's `write` takes one."""

    logs: Sequence[str]
    given_options: GivenOptions
    target: Path
    force: bool
    progress: Progress | None
