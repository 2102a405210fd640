"""The layout of a recording, which docs/reference/formats.md describes."""

from pathlib import Path

from profview.errors import NothingReadableError
from profview.output.manifest import manifest
from profview.record.hook._profview_hook.starts import start_number

CONTENT, FORMAT = "recording", 3
SOURCE, PAGE = "source", "profview.html"
# In the folder `state`, for each recorder. It touches the first at least every HEARTBEAT_SECONDS.
STARTED, TERMINATED, ENDED = ".started", ".terminated", ".ended"
HEARTBEAT_SECONDS = 10


def is_recording(folder: str | Path) -> bool:
    """Whether `folder` is a recording. One of a later format is refused."""
    made = manifest(Path(folder)) or {}
    if made.get("content") != CONTENT:
        return False
    if made.get("format") not in range(1, FORMAT + 1):
        raise NothingReadableError(
            f"{folder} is a recording in format {made.get('format')}, and this profview reads up "
            f"to {FORMAT}; upgrade it"
        )
    return True


def recording_of(folder: Path) -> Path | None:
    """The recording that `folder` is, or is a later start of."""
    recording = folder.parent if start_number(folder) and not is_recording(folder) else folder
    return recording if is_recording(recording) else None
