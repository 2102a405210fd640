"""A file to read, and how progress through such files is told."""

import os
from collections.abc import Callable
from typing import NamedTuple

# Is given the bytes read so far, and the bytes in all.
Progress = Callable[[int, int], object]


class Input(NamedTuple):
    """A file to read."""

    path: str
    named: bool
    """False if it was only found in a directory."""
    parquet_folder: str | None = None
    """The Parquet folder that it is a stored log of."""
    origin: str | None = None
    """The directory of the file that it has just been converted from."""

    @property
    def directory(self) -> str | None:
        """Where the run left it, beside its program or in a recording, if that is known."""
        return (
            self.origin
            if self.parquet_folder
            else os.path.join(os.getcwd(), os.path.dirname(self.path))
        )

    def file_stamp(self) -> tuple[int, int]:
        """Its size and when it last changed, or zeros."""
        try:
            parts = (
                [entry.stat() for entry in os.scandir(self.path)]
                if self.parquet_folder
                else [os.stat(self.path)]
            )
        except OSError:
            return 0, 0
        return sum(part.st_size for part in parts), max(
            (part.st_mtime_ns for part in parts), default=0
        )

    def is_relevant(self, status: str) -> bool:
        """Whether the file is worth a word. A directory also holds things that are not logs."""
        name = os.path.basename(self.path)
        like_a_log = "prof" in name.replace("profview", "") or name.endswith(".gz")
        return self.named or like_a_log or status not in ("foreign", "empty", "zeroed")
