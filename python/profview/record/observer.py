"""The helper that watches the running job: its memory, its source files, and the disk."""

import os
import socket
import threading
import time
from contextlib import suppress

from profview.record import external_logs, helpers, memory, processes
from profview.record.folder import Recording
from profview.record.hook._profview_hook.files import create
from profview.record.hook._profview_hook.losses import warn_on_error
from profview.record.hook._profview_hook.settings import UserSettings
from profview.record.layout import HEARTBEAT_SECONDS, STARTED, TERMINATED
from profview.record.legion_profiles import LegionProfiles
from profview.record.relay import PASSED_ON, SAVED, answer
from profview.record.sources import Sources
from profview.record.variable_lines import VariableLines

# The first rank looks at the disk this often at least. The others spare a shared file system.
_DISK_SECONDS = 0.5


def observe(recording: Recording, user_settings: UserSettings, channel: socket.socket) -> None:
    """Run until the job has ended, and then take what it has left."""
    recorder, is_over = os.getppid(), threading.Event()
    with warn_on_error("signs of life"):
        recording.mark_started()
    profiles, sources = LegionProfiles(recording), Sources(recording)
    variable_lines = VariableLines(recording)
    # A driver's library may hang, so the samples have a thread of their own.
    sampling = threading.Thread(target=_sample, args=(recording, recorder, is_over), daemon=True)
    with warn_on_error("the memory samples"):
        sampling.start()

    def poll(*, is_last: bool = False) -> None:
        with warn_on_error("signs of life"):
            os.utime(recording.state(STARTED))
        with warn_on_error("the profile of a Legion program that is not Python"):
            profiles.move_new(is_last=is_last)
            profiles.trim()
        with warn_on_error("the lines that fill some variables"):
            variable_lines.answer_notes()
        with warn_on_error("the program's files"):
            sources.keep_noted()
        with suppress(OSError):
            recording.space().shrink_if_disk_is_full()
            if not recording.rank:
                recording.space().check_starts()

    began = due = time.monotonic()
    longest = HEARTBEAT_SECONDS if recording.rank else _DISK_SECONDS
    while True:
        ready = helpers.readable(
            [channel.fileno(), *profiles.watches], max(0, due - time.monotonic())
        )
        if channel.fileno() in ready:
            if not _is_sigterm(channel):
                break
            # A launcher may kill the recorder a second later, before it can note the job's end.
            with warn_on_error("the signal that stopped the job"):
                create(recording.state(TERMINATED))
        if not ready or profiles.has_new_profile():
            poll()
            due = time.monotonic() + min(max((time.monotonic() - began) / 20, 0.1), longest)
    answer(channel, PASSED_ON)
    is_over.set()
    _await_collectors(recorder)
    poll(is_last=True)
    with warn_on_error("a copy of the job's own logs"):
        external_logs.copy(recording, user_settings)
    if sampling.is_alive():
        sampling.join(2)
    answer(channel, SAVED)


def _is_sigterm(channel: socket.socket) -> bool:
    """Whether the recorder's message is of SIGTERM. Otherwise the job or the recorder has ended."""
    with suppress(OSError):
        return bool(channel.recv(1))
    return False


def _sample(recording: Recording, recorder: int, is_over: threading.Event) -> None:
    with warn_on_error("the rest of the memory samples"):
        sampler, began = memory.MemorySampler(recording, recorder), time.monotonic()
        sampler.sample()
        while not is_over.wait(memory.sample_interval(time.monotonic() - began)):
            sampler.sample()
        sampler.close()


def _await_collectors(recorder: int) -> None:
    """Wait for the last evidence of each Legate process that has ended."""
    tree = processes.Tree(recorder)
    while {*tree.update().collectors.values()} - {process.pid for process in tree.job}:
        time.sleep(0.02)
