"""Lets the ranks of a job stop after the same call of cuPyNumeric.

Legion ends only if all ranks have launched the same operations, and a signal finds them at
different steps. So each rank counts its calls. After SIGTERM it leaves a note of its count in the
recording: those behind go on, and the furthest waits for them.
"""

from __future__ import annotations

import functools
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

_NOTES = "state/stopping"
# After this long, a rank stops wherever it is.
_PATIENCE_SECONDS = 10
# A rank that has left no note may be waiting for this one's next operation.
_SILENCE_SECONDS = 0.05


class Together:
    """One rank's count of calls, and its part in choosing the last."""

    def __init__(self, folder: str, rank: int, ranks: int) -> None:
        self._notes, self._rank, self._ranks = Path(folder, _NOTES), rank, ranks
        self._main = threading.main_thread().ident or 0
        self._calls = self._furthest = 0
        self._is_in_call = False
        self._stop: Callable[[], None] | None = None
        self._deadline = 0.0
        again = (self._main, signal.SIGTERM)
        self._reminder = threading.Timer(_PATIENCE_SECONDS + 0.1, signal.pthread_kill, again)
        self._reminder.daemon = True

    def count_calls(self, core: Any) -> None:
        """Count through the decorator of `legate.core` that each call of cuPyNumeric passes."""
        track = core.track_provenance

        @functools.wraps(track)
        def track_and_count(*arguments: Any, **options: Any) -> Callable[[Any], Any]:
            return lambda function: track(*arguments, **options)(self._counted(function))

        core.track_provenance = track_and_count

    def ask(self, stop: Callable[[], None]) -> None:
        """Call `stop` after the call that all ranks agree on. It is for a signal's handler."""
        if not self._calls:
            stop()
        elif not self._deadline:
            self._stop, self._deadline = stop, time.monotonic() + _PATIENCE_SECONDS
            self._reminder.start()
            if not self._is_in_call:
                self._meet()
        elif time.monotonic() >= self._deadline:
            self._leave()

    def _counted(self, function: Any) -> Any:
        names = getattr(function, "__globals__", {})
        if not names.get("__name__", "").startswith("cupynumeric."):
            return function
        thread = threading.get_ident

        def call(*arguments: Any, **options: Any) -> Any:
            if self._is_in_call or thread() != self._main:
                return function(*arguments, **options)
            self._is_in_call = True
            try:
                return function(*arguments, **options)
            finally:
                self._calls += 1
                self._is_in_call = False
                if self._stop:
                    self._meet()

        # cuPyNumeric blames its warnings on the first frame that has other globals than its own.
        return functools.wraps(function)(
            FunctionType(call.__code__, names, closure=call.__closure__)
        )

    def _meet(self) -> None:
        if self._stop and self._calls >= self._furthest and self._is_last_call():
            self._leave()

    def _leave(self) -> None:
        self._reminder.cancel()
        stop, self._stop = self._stop, None
        if stop:
            stop()

    def _is_last_call(self) -> bool:
        """Wait for the other ranks. The first to decide on a call does so for all."""
        decision, note = (self._notes / f"{self._calls}{end}" for end in ("", f".{self._rank}"))
        try:
            self._notes.mkdir(exist_ok=True)
            note.touch()
            began = time.monotonic()
            while not decision.exists():
                if verdict := self._verdict(time.monotonic() - began):
                    note.write_text(verdict, "ascii")
                    with suppress(FileExistsError):
                        os.link(note, decision)
                    break
                time.sleep(0.005)
            return decision.read_text("ascii") == "stop"
        except (OSError, ValueError):
            return True

    def _verdict(self, waited: float) -> str:
        """Whether to "stop" here or "go" on, or "" while that is open."""
        notes = [name.split(".") for name in os.listdir(self._notes) if "." in name]
        counts = [int(calls) for calls, _ in notes]
        self._furthest = max(counts, default=0)
        if counts.count(self._calls) == self._ranks:
            return "stop"
        is_silent = len({rank for _, rank in notes}) < self._ranks and waited > _SILENCE_SECONDS
        return "go" if is_silent or self._furthest > self._calls else ""
