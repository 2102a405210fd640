"""Makes SIGTERM and Ctrl-C end the program through Python's exit, where Legion writes its log."""

from __future__ import annotations

import os
import signal
import threading
import time

from .together import Together

# One signal may come by several ways: from the terminal or the scheduler, and from each launcher.
_ECHO_SECONDS = 2


def end_cleanly(together: Together | None) -> None:
    """Handle each of the two signals that the program neither handles nor ignores."""
    main = threading.main_thread()
    if threading.current_thread() is not main:
        return
    deaf_until = 0.0

    def leave() -> None:
        nonlocal deaf_until
        deaf_until = float("inf")
        raise SystemExit(128 + signal.SIGTERM)

    def stop(number: int, _: object) -> None:
        nonlocal deaf_until
        # The main thread counts as ended from the moment that Python begins to exit.
        if time.monotonic() < deaf_until or not main.is_alive():
            return
        if number == signal.SIGINT:
            deaf_until = time.monotonic() + _ECHO_SECONDS
            raise KeyboardInterrupt
        if together:
            together.ask(leave)
        else:
            leave()

    before = {
        number: signal.signal(number, stop)
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler)
    }

    def restore() -> None:
        for number, handler in before.items():
            if signal.getsignal(number) is stop:
                signal.signal(number, handler)

    os.register_at_fork(after_in_child=restore)
