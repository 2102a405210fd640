"""Makes all ranks of a job stop after the same call of cuPyNumeric, when a signal ends it.

Legion shuts down, and so writes its profile, only if all ranks have launched the same operations.
But a signal finds them at different steps. So each rank counts its calls, and after the signal
writes its count to a file in the recording. Those that are behind go on, and the furthest waits for
them: with counts of 7, 9 and 8, all stop after call 9. To the program, the signal only seems to
have come a little later. Ranks that do not agree in time die where they are.
"""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .files import STATE, make_folder
from .wrappers import as_part_of, is_of_cupynumeric

# A rank that has written no count may be waiting for this one's next operation.
_TIMEOUT_SECONDS = 0.05


class LastCall:
    """One rank's count of calls, and its part in choosing the last."""

    def __init__(self, recording: Path, launch: str, rank: int, ranks: int) -> None:
        self._notes, self._rank, self._ranks = recording / STATE / f"stopping_{launch}", rank, ranks
        self._main = threading.main_thread().ident or 0
        self._calls = self._furthest = 0
        self._is_in_call = False
        self._stop: Callable[[], None] | None = None

    def count_calls(self, core: Any) -> None:
        """Count through the decorator of `legate.core` that each call of cuPyNumeric passes."""
        track = core.track_provenance

        @functools.wraps(track)
        def track_and_count(*arguments: Any, **options: Any) -> Callable[[Any], Any]:
            return lambda function: track(*arguments, **options)(self._counted(function))

        core.track_provenance = track_and_count

    def ask(self, stop: Callable[[], None]) -> bool:
        """Call `stop` at the end of the call that all ranks agree on. False if none may come.

        Between two calls a program may launch tasks of its own, which nobody counts.
        """
        self._stop = stop
        return bool(self._calls or self._is_in_call)

    def _counted(self, function: Any) -> Any:
        if not is_of_cupynumeric(function):
            return function
        thread = threading.get_ident

        def call(*arguments: Any, **options: Any) -> Any:
            is_outermost = not self._is_in_call and thread() == self._main
            if is_outermost:
                self._is_in_call = True
            try:
                return function(*arguments, **options)
            except BaseException as error:
                # The program's traceback is as it would be without this frame.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            finally:
                if is_outermost:
                    self._calls += 1
                    self._is_in_call = False
                    if self._stop:
                        self._stop_if_agreed()

        return as_part_of(function, call)

    def _stop_if_agreed(self) -> None:
        if self._stop and self._calls >= self._furthest and self._is_last_call():
            stop, self._stop = self._stop, None
            stop()

    def _is_last_call(self) -> bool:
        """Wait for the other ranks. The first to decide on a call does so for all."""
        decision, note = (self._notes / f"{self._calls}{end}" for end in ("", f".{self._rank}"))
        try:
            make_folder(self._notes)
            note.touch(0o600)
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
        has_timed_out = len({rank for _, rank in notes}) < self._ranks and waited > _TIMEOUT_SECONDS
        return "go" if has_timed_out or self._furthest > self._calls else ""
