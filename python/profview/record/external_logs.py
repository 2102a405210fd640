"""Copies the logs that the user's own settings send elsewhere, where no collector has done so.

A link would not do: the next job writes over the same files.
"""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from profview.record.folder import Share
from profview.record.hook._profview_hook import space
from profview.record.hook._profview_hook.losses import at_the_cost_of
from profview.record.hook._profview_hook.settings import Wishes
from profview.record.hook._profview_hook.start_files import copied_note
from profview.record.hook._profview_hook.starts import claim_start


def copy(share: Share, wishes: Wishes) -> None:
    """Copy the files that the ended job has written."""
    starts: dict[int, Path] = {}
    kinds = (wishes.profile, "prof_{}", space.PROFILE), (wishes.log, "legate_{}", space.LOG)
    for pattern, name, part in kinds:
        files = [*_files(share, pattern)] if pattern else []
        for node, path in files:
            with at_the_cost_of(f"a copy of {path}"), open(path, "rb") as source:
                if node not in starts:
                    starts[node] = claim_start(share.path, f"{share.job}-own", node)
                target = starts[node] / (name.format(node) + Path(path).suffix)
                room = space.Space.of(share.path, max(share.ranks or 1, len(files)))
                file = space.CappedFile(target, room, part, path)
                file.copy_rest_of(source.fileno())
                file.close()


def _files(share: Share, pattern: str) -> Iterator[tuple[int, str]]:
    """This recorder's files with their nodes, without those that an earlier job left."""
    exact = re.escape(pattern).replace("%", "([0-9]+)", 1)
    for path in sorted(glob.glob(glob.escape(pattern).replace("%", "*", 1))):
        if not (found := re.fullmatch(exact, path)) or not os.path.isfile(path):
            continue
        node = int(found[1]) if found.groups() else 0
        is_new = os.path.getmtime(path) >= share.began()
        is_kept = (
            Path(path).resolve().parent == share.path or copied_note(share.path, path).exists()
        )
        if share.rank in (None, node) and is_new and not is_kept:
            yield node, path
