"""The manifest: the file that marks a folder as made by profview, and lists its files."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

MANIFEST = "profview.json"


def manifest(folder: Path) -> dict[str, Any] | None:
    """What a folder that profview made says of itself."""
    with suppress(OSError, ValueError, RecursionError):
        found = json.loads((folder / MANIFEST).read_bytes())
        if isinstance(found, dict) and found.get("generator") == "profview":
            return found if isinstance(found.get("files"), list) else None
    return None
