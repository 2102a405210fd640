"""Converts one input file to Parquet. It needs no other file, so it can run anywhere."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from profview import _core, resources
from profview.inputs import Input
from profview.output import files
from profview.storage import layout

# A log in memory takes at most about this many times the bytes of its gzipped file.
_GROWTH = 4


def stored_name(found: Input, columns: Sequence[str] | None) -> str:
    """The name of a file's stored log. It changes when the file does, or the `columns` given."""
    identity = ascii(
        (found.path, os.path.abspath(found.path), found.file_stamp(), *(columns or ()))
    )
    name = re.sub(r"[^\w.-]|^\.", "_", os.path.basename(found.path), flags=re.ASCII)[:60]
    return f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}"


def as_stored(names: dict[str, Input], folder: Path) -> list[Input]:
    """The inputs, given by their stored names, as the logs of the Parquet folder `folder`."""
    return [
        Input(str(folder / layout.LOGS / name), found.named, str(folder), found.directory)
        for name, found in names.items()
    ]


def convert(
    path: str,
    name: str,
    target: Path,
    sharers: int = 1,
    tick: Callable[..., None] = lambda *_: None,
    *,
    columns: Sequence[str] | None = None,
    scratch: Path | None = None,
) -> None:
    """Store the file at `path`, which reports call `name`, as the folder `target`.

    The folder appears whole or not at all, and a sound one is left as it is, unless its file could
    not be read. `sharers` is how many conversions share this process's memory. `tick` is called
    now and then, and ends the conversion by raising. `columns` are those of samples with no header.
    The draft is made beside `target` or in `scratch`, and the caller removes that if this fails.
    """
    if target.is_dir():
        if _core.is_sound(target):
            return
        with files.as_output_error(target):
            shutil.rmtree(target)
    draft = (scratch or target.parent) / f"{target.name}.{os.urandom(4).hex()}"
    available = resources.available_bytes()
    is_large = not os.path.isfile(path) or _GROWTH * os.path.getsize(path) > available / 4 / sharers
    with files.as_output_error(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if _is_stored_node(path):
            shutil.copytree(path, draft)
        else:
            draft.mkdir()
            _core.convert(
                path,
                os.fsencode(name).decode(errors="replace"),
                draft,
                columns=columns,
                available_bytes=available,
                spill=is_large,
                tick=tick,
            )
        if not target.is_dir():
            draft.rename(target)


def _is_stored_node(path: str) -> bool:
    """Whether `path` is a node's stored log, which can be copied.

    A stored text log is read instead, which leaves out any command lines that it has.
    """
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        return json.loads(Path(path, "log.json").read_bytes())["file"]["node"] is not None
    return False
