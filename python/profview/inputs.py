"""`Input`, a file to read, and the type of a callback for progress."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

# Is given the bytes read so far, and the bytes in all.
Progress = Callable[[int, int], object]
# The names of what `profview record` writes. A spreadsheet or an editor may have saved one again.
_RECORDED = re.compile(
    r"profview\.json|(memory|cores|lines|gpu|shared)([_.].*)?\.csv|(heap|threads|variable).*\.jsonl"
)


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
        """The folder that the run wrote it to, if known. The program's files may be there too."""
        if self.parquet_folder:
            return self.origin
        return os.path.join(os.getcwd(), os.path.dirname(self.path))

    def file_stamp(self) -> tuple[int, int]:
        """Its size and modification time, or zeros if it cannot be read."""
        try:
            files = os.scandir(self.path) if self.parquet_folder else [self.path]
            parts = [os.stat(file) for file in files]
        except OSError:
            return 0, 0
        newest = max((part.st_mtime_ns for part in parts), default=0)
        return sum(part.st_size for part in parts), newest

    def is_relevant(self, status: str) -> bool:
        """Whether to report on the file, given the `status` that reading it gave.

        A directory also holds files that are not logs, and those are left out silently, unless
        the core takes them for a job's output, or the recorder wrote them.
        """
        folder, name = os.path.split(self.path)
        if status == "foreign" and _RECORDED.fullmatch(name) and os.path.isdir(f"{folder}/state"):
            return True
        like_a_log = "prof" in name.replace("profview", "") or name.endswith(".gz")
        return self.named or like_a_log or status not in ("foreign", "empty", "zeroed")
