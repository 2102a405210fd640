"""The layout of a recording, which docs/formats.md describes."""

from pathlib import Path

from profview.errors import NothingReadableError
from profview.output.manifest import manifest

CONTENT, FORMAT = "recording", 1
SOURCE, STATE, PAGE = "source", "state", "profview.html"
# In STATE, for each recorder. It touches the first at least every HEARTBEAT_SECONDS.
STARTED, ENDED = ".started", ".ended"
HEARTBEAT_SECONDS = 10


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
