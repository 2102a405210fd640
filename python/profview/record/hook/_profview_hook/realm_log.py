"""Gives the job back the messages that Realm would have printed without the recorder.

Realm has one stream for all its loggers, which is standard output by default. To get Legate's debug
lines the recorder has to take that stream. So it prints every other message itself.
"""

from __future__ import annotations

import re

# `[0 - 7f9b287d2b80]    2.429503 {4}{gpu}: `. A message may go on over further lines.
_PREFIX = re.compile(rb"^\[\d+ - [0-9a-f]+\] +[\d.]* ?\{(\d)\}\{", re.MULTILINE)
_PRINTED_PREFIX = re.compile(rb"\{[3-9]\}\{")
# Realm prints this level and those above it, unless it is told otherwise.
_PRINTED_LEVEL = 3


class RealmLog:
    """Splits the stream into lines, and finds those of the messages to print."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._is_printing = False

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """The lines that `data` completes, and the part of them that belongs on standard output."""
        lines, end, self._unfinished = (self._unfinished + data).rpartition(b"\n")
        lines += end
        if not self._is_printing and not _PRINTED_PREFIX.search(lines):
            return lines, b""
        printed, start = [], 0
        for prefix in _PREFIX.finditer(lines):
            if self._is_printing:
                printed.append(lines[start : prefix.start()])
            start, self._is_printing = prefix.start(), int(prefix[1]) >= _PRINTED_LEVEL
        return lines, b"".join(printed) + (lines[start:] if self._is_printing else b"")
