"""Gathers the evidence while the job runs, on threads that may fail or hang without harming it."""

import threading
import time
from collections.abc import Callable

from profview.record import memory
from profview.record.elsewhere import Elsewhere
from profview.record.folder import Share
from profview.record.layout import HEARTBEAT_SECONDS, STARTED
from profview.record.losses import at_the_cost_of, say
from profview.record.sources import Sources


class Evidence:
    """Memory samples, source files, and the logs that the job writes `elsewhere`."""

    def __init__(self, share: Share, elsewhere: list[str]) -> None:
        self._share = share
        self._sources, self._elsewhere = Sources(share), Elsewhere(share, elsewhere)
        self._over = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        """Begin, once the job has."""
        for work in (self._sample, self._copy):
            with at_the_cost_of("samples"):
                thread = threading.Thread(target=work, daemon=True)
                thread.start()
                self._threads.append(thread)

    def finish(self) -> None:
        """Take what the ended job has left."""
        self._over.set()
        for thread, seconds in zip(self._threads, (2, None), strict=False):
            thread.join(seconds)
        with at_the_cost_of("the files of a traceback"):
            self._sources.keep_blamed()
        self._warn_of_losses()

    def _warn_of_losses(self) -> None:
        ranks = [path.name.split("_")[1] for path in self._share.path.glob("lines_*_*.csv")]
        if ranks and not self._share.rank and not any(self._share.path.glob("*.log")):
            say(
                "note: the recording lacks Legate's log: the disk is full, or the job has a "
                "--logging of its own without --log-to-file"
            )
        if not self._share.rank and ranks.count("0") > 1:
            say(
                f"warning: the job started Legate {ranks.count('0')} times, and each start "
                "replaces the profile of the last; record one program at a time"
            )

    def _sample(self) -> None:
        with at_the_cost_of("the rest of the memory samples"):
            sampler = memory.MemorySampler(self._share)
            self._repeat(sampler.sample, memory.pause)
            sampler.close()

    def _copy(self) -> None:
        def turn() -> None:
            with at_the_cost_of("signs of life"):
                self._share.state(STARTED).touch()
            with at_the_cost_of("the program's files"):
                self._sources.keep_sampled()
            with at_the_cost_of("the logs in the job's own folder"):
                self._elsewhere.follow()

        self._repeat(turn, lambda elapsed: min(max(elapsed / 20, 0.5), HEARTBEAT_SECONDS))
        turn()

    def _repeat(self, work: Callable[[], None], pause: Callable[[float], float]) -> None:
        began = time.monotonic()
        work()
        while not self._over.wait(pause(time.monotonic() - began)):
            work()
