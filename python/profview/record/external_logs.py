"""Copies the logs that the user's own settings send outside the recording.

This covers programs that are not Python, which have no collector process to do it. A link would not
do, because the next job writes over the same files.
"""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from profview.record.folder import Recording
from profview.record.hook._profview_hook import space
from profview.record.hook._profview_hook.losses import warn_on_error
from profview.record.hook._profview_hook.settings import UserSettings
from profview.record.hook._profview_hook.start_files import copied_note
from profview.record.hook._profview_hook.starts import claim_start


def copy(recording: Recording, user_settings: UserSettings) -> None:
    """Copy the files that the ended job has written."""
    starts: dict[int, Path] = {}
    kinds = (
        (user_settings.profile, "prof_{}", space.PROFILE),
        (user_settings.log, "legate_{}", space.LOG),
    )
    for pattern, name, part in kinds:
        files = [*_files(recording, pattern)] if pattern else []
        for node, path in files:
            with warn_on_error(f"a copy of {path}"), open(path, "rb") as source:
                if node not in starts:
                    starts[node] = claim_start(recording.path, f"{recording.job}-own", node)
                target = starts[node] / (name.format(node) + Path(path).suffix)
                room = space.Space.of(recording.path, max(recording.ranks or 1, len(files)))
                file = space.CappedFile(target, room, part, path)
                file.copy_rest_of(source.fileno())
                file.close()


def _files(recording: Recording, pattern: str) -> Iterator[tuple[int, str]]:
    """This recorder's files with their nodes, without those that an earlier job left."""
    exact = re.escape(pattern).replace("%", "([0-9]+)", 1)
    for path in sorted(glob.glob(glob.escape(pattern).replace("%", "*", 1))):
        if not (found := re.fullmatch(exact, path)) or not os.path.isfile(path):
            continue
        node = int(found[1]) if found.groups() else 0
        is_new = os.path.getmtime(path) >= recording.began()
        is_kept = (
            Path(path).resolve().parent == recording.path
            or copied_note(recording.path, path).exists()
        )
        if recording.rank in (None, node) and is_new and not is_kept:
            yield node, path
