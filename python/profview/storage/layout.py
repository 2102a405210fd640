"""The layout of a Parquet folder, which docs/reference/formats.md describes."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from profview.errors import NothingReadableError
from profview.output.manifest import manifest

CONTENT, FORMAT = "Parquet folder", 1
LOGS, TABLES, RUN = "nodes", "tables", "run.json"


class Contents(NamedTuple):
    """What a folder says of its run."""

    logs: dict[str, bool]
    """Each stored log's path, and whether the user named its file."""
    options: dict[str, Any]
    """How the run was read, which is how it is read again unless the user says otherwise."""
    job: dict[str, Any] | None
    """What the recorder saw of the job, if the run was a recording."""


def describe(
    folder: Path, logs: dict[str, bool], options: dict[str, Any], job: dict[str, Any] | None = None
) -> None:
    """Record the run, whose `logs` are given by the names of their folders."""
    (folder / RUN).write_text(json.dumps({"logs": logs, "options": options, "job": job}), "utf-8")


def contents(folder: str) -> Contents | None:
    """The run in `folder`, if that is a Parquet folder."""
    made = manifest(Path(folder)) or {}
    if made.get("content") != CONTENT:
        return None
    if made.get("format") != FORMAT:
        raise NothingReadableError(
            f"{folder} is in format {made.get('format')}, and this profview reads {FORMAT}; "
            "upgrade it"
        )
    try:
        run = json.loads(Path(folder, RUN).read_bytes())
        logs = {
            os.path.join(folder, LOGS, os.path.basename(name)): named
            for name, named in run["logs"].items()
        }
        return Contents(logs, dict(run["options"]), run.get("job") and dict(run["job"]))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise NothingReadableError(f"{os.path.join(folder, RUN)} is missing or damaged") from None
