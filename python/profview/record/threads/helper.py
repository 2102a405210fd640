"""What the recorder knows of the helper that looks at threads."""

import socket
from contextlib import suppress

from profview.record import helpers, processes
from profview.record.folder import Recording

_FIRST_LOOK_SECONDS = 1


def watch(recording: Recording, grace: float, channel: socket.socket) -> None:
    """The helper's work. A short job is never looked at, and does not wait for the imports."""
    helpers.name_process(processes.THREADS_NAME)
    has_news = helpers.readable([channel.fileno()], _FIRST_LOOK_SECONDS)
    if has_news and not channel.recv(1, socket.MSG_PEEK) and recording.rank is None:
        return
    from profview.record.threads import watcher

    watcher.run(recording, grace, channel)


def tell_stopping(helper: helpers.Helper) -> None:
    """Say that the job is being asked to end, so that its shutdown is not taken for a hang."""
    with suppress(OSError):
        helper.channel.send(b"s", socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
