"""Manages the profiles of Legion programs that are not Python, where the hook cannot run.

Such a program writes straight into the recording, under a name that was fixed before the job began.
So each file is renamed as soon as it appears, or the job's next program would write over it.
"""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from profview.record import helpers
from profview.record.folder import Recording
from profview.record.hook._profview_hook import losses, space
from profview.record.hook._profview_hook.space import Space
from profview.record.hook._profview_hook.starts import claim_start

# The nodes of one program open their files within this time of each other.
_TOGETHER_SECONDS = 1


def new_name(recording: Recording) -> str:
    """The name that Legion is given, with % for the node."""
    return f"new_{recording.rank or 0}_%.gz"


class LegionProfiles:
    """Moves each new profile to the folder of its start of Legion, and caps its size."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._pattern = re.compile(re.escape(new_name(recording)).replace("%", "([0-9]+)"))
        # With one recorder for all nodes, each file of node 0 begins another launch.
        self._launches, self._launched = 0, 0.0
        self._waiting: dict[int, float] = {}
        # The bytes of each profile that are known to fit, and the profiles that may not grow.
        self._kept: dict[Path, int] = {}
        self._cut: set[Path] = set()
        # Becomes readable when a process of this host makes a file in the recording.
        self.watches = helpers.watch_for_new_files(recording.path)

    def has_new_profile(self) -> bool:
        """Whether one of the files that were made since the last call is a profile of ours."""
        with suppress(BlockingIOError):
            prefix = new_name(self._recording).partition("%")[0].encode()
            return any(prefix in os.read(watch, 1 << 16) for watch in self.watches)
        return False

    def move_new(self, *, is_last: bool = False) -> None:
        """Move the new files. A node's file briefly waits for node 0's, which marks a new start."""
        names = filter(None, map(self._pattern.fullmatch, os.listdir(self._recording.path)))
        now = time.monotonic()
        for node, name in sorted((int(found[1]), found[0]) for found in names):
            if self._recording.rank is None and node == 0:
                self._launches, self._launched = self._launches + 1, now
            elif self._recording.rank is None and not is_last:
                has_waited = now - self._waiting.setdefault(node, now) > _TOGETHER_SECONDS
                if now - self._launched > _TOGETHER_SECONDS and not has_waited:
                    continue
            self._waiting.pop(node, None)
            folder = claim_start(
                self._recording.path, f"{self._recording.job}-{self._launches}", node
            )
            path = (self._recording.path / name).rename(folder / f"prof_{node}.gz")
            path.chmod(0o600)
            self._kept[path] = 0

    def trim(self) -> None:
        """Truncate each profile that is over its cap. Legion's later writes make a sparse file."""
        for path, kept in self._kept.items():
            if (size := path.stat().st_size) == kept:
                continue
            if path not in self._cut:
                nodes = max(self._recording.ranks or 1, len({other.name for other in self._kept}))
                room = Space.of(self._recording.path, nodes)
                earlier = sum(its for other, its in self._kept.items() if other.name == path.name)
                if not (space_problem := room.space_problem(earlier + size - kept, space.PROFILE)):
                    self._kept[path] = size
                    continue
                self._cut.add(path)
                fitting = kept + max(0, room.room(space.PROFILE) - earlier)
                self._kept[path] = kept = fitting if space_problem == space.TOO_LARGE else kept
                losses.warn_missing("the rest of the profile", space_problem)
            os.truncate(path, min(kept, size))
