"""The layout of a recording, which docs/formats.md describes, and what it says of its job."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from profview.errors import NothingReadableError
from profview.output.manifest import manifest
from profview.record.hook._profview_hook import STATE

CONTENT, FORMAT = "recording", 1
SOURCE, PAGE = "source", "profview.html"
STARTED, ENDED = ".started", ".ended"
# A recorder touches its file this often, and counts as dead when it has missed several turns.
HEARTBEAT_SECONDS, _SILENCE_SECONDS = 10, 90


def is_recording(folder: str | Path) -> bool:
    """Whether `folder` is a recording. One of a later format is refused."""
    made = manifest(Path(folder)) or {}
    if made.get("content") != CONTENT:
        return False
    if made.get("format") != FORMAT:
        raise NothingReadableError(
            f"{folder} is a recording in format {made.get('format')}, and this profview reads "
            f"{FORMAT}; upgrade it"
        )
    return True


def is_running(folder: Path) -> bool:
    """Whether a recorder is still at work on the recording."""
    return any(
        not started.with_suffix(ENDED).exists() and _is_alive(started)
        for started in (folder / STATE).glob("*" + STARTED)
    )


def _is_alive(started: Path) -> bool:
    import psutil

    with suppress(OSError, ValueError, KeyError, TypeError, OverflowError, psutil.Error):
        if not started.is_file() or time.time() - started.stat().st_mtime > _SILENCE_SECONDS:
            return False
        recorder = json.loads(started.read_bytes())
        return (
            recorder["host"] != os.uname().nodename
            or psutil.Process(recorder["pid"]).status() != psutil.STATUS_ZOMBIE
        )
    return False
