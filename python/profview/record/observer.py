"""The helper that watches the running job: its memory, its source files, and the disk."""

import os
import socket
import threading
import time
from contextlib import suppress

from profview.record import external_logs, helpers, memory, processes
from profview.record.folder import Share
from profview.record.hook._profview_hook.losses import at_the_cost_of
from profview.record.hook._profview_hook.settings import Wishes
from profview.record.layout import HEARTBEAT_SECONDS, STARTED
from profview.record.legion_profiles import LegionProfiles
from profview.record.relay import PASSED_ON, SAVED, answer
from profview.record.sources import Sources

# The first rank looks at the disk this often at least. The others spare a shared file system.
_DISK_SECONDS = 0.5


def observe(share: Share, wishes: Wishes, channel: socket.socket) -> None:
    """Run until the job has ended, and then take what it has left."""
    recorder, is_over = os.getppid(), threading.Event()
    with at_the_cost_of("signs of life"):
        share.mark_started()
    profiles, sources = LegionProfiles(share), Sources(share)
    # A driver's library may hang, so the samples have a thread of their own.
    sampling = threading.Thread(target=_sample, args=(share, recorder, is_over), daemon=True)
    with at_the_cost_of("the memory samples"):
        sampling.start()

    def turn(*, is_last: bool = False) -> None:
        with at_the_cost_of("signs of life"):
            os.utime(share.state(STARTED))
        with at_the_cost_of("the profile of a Legion program that is not Python"):
            profiles.move_new(is_last=is_last)
            profiles.trim()
        with at_the_cost_of("the program's files"):
            sources.keep_noted()
        with suppress(OSError):
            share.space().give_back()
            if not share.rank:
                share.space().check_starts()

    began = due = time.monotonic()
    longest = HEARTBEAT_SECONDS if share.rank else _DISK_SECONDS
    while True:
        ready = helpers.readable([channel.fileno(), *profiles.news], max(0, due - time.monotonic()))
        if channel.fileno() in ready:
            break
        if not ready or profiles.has_news():
            turn()
            due = time.monotonic() + min(max((time.monotonic() - began) / 20, 0.1), longest)
    answer(channel, PASSED_ON)
    is_over.set()
    _await_collectors(recorder)
    turn(is_last=True)
    with at_the_cost_of("a copy of the job's own logs"):
        external_logs.copy(share, wishes)
    if sampling.is_alive():
        sampling.join(2)
    answer(channel, SAVED)


def _sample(share: Share, recorder: int, is_over: threading.Event) -> None:
    with at_the_cost_of("the rest of the memory samples"):
        sampler, began = memory.MemorySampler(share, recorder), time.monotonic()
        sampler.sample()
        while not is_over.wait(memory.pause(time.monotonic() - began)):
            sampler.sample()
        sampler.close()


def _await_collectors(recorder: int) -> None:
    """Wait for the last evidence of each Legate process that has ended."""
    tree = processes.Tree(recorder)
    while {*tree.update().collectors.values()} - {process.pid for process in tree.job}:
        time.sleep(0.02)
