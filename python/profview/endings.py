"""How the command ends when a signal stops it, or its memory runs out."""

import errno
import os
import signal
import sys

from profview import resources
from profview.errors import TooLargeError

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# How a process dies where native code gets no memory.
_DEATHS = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS)
# The loader's exit code when a new thread's own data does not fit.
_LOADER_FAILED = 127

_received: list[int] = []


def _heeded() -> list[signal.Signals]:
    """The stopping signals, without those that `nohup` or a shell has us ignore."""
    return [stop for stop in _STOPS if signal.getsignal(stop) != signal.SIG_IGN]


def _stop(number: int, _: object) -> None:
    _received.append(number)
    # A second signal must not cut short the cleaning up after the first.
    error = sys.exc_info()[1]
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    if not error:
        raise KeyboardInterrupt


def unwind_on_signals() -> None:
    """Make SIGTERM and SIGHUP act as Ctrl-C does, which removes unfinished outputs."""
    for stop in _heeded():
        signal.signal(stop, _stop)


def signal_code() -> int | None:
    """The exit code for the signal that stopped the work, if one did."""
    return 128 + _received[0] if _received else None


def out_of_memory(sign: str) -> TooLargeError:
    """The error for memory that ran out, of which `sign` is the evidence."""
    return TooLargeError(
        f"ran out of memory ({sign}); raise the limit (`ulimit -v`, or the job's), choose less "
        "with --nodes, --stop-trim or --threads, or `profview export` the logs to Parquet and "
        "open that folder"
    )


def is_shortage(error: BaseException) -> bool:
    """Whether `error` comes of too little memory."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    # Under `ulimit` it also shows as a library, a thread or a Python object that cannot be made.
    return bool(resources.ulimits()) and (
        isinstance(error, SystemError)
        or type(error).__name__ == "PanicException"
        or any(sign in str(error) for sign in ("failed to map segment", "can't start new thread"))
    )


def outlive_aborts() -> None:
    """Under `ulimit`, go on in a child process, and let this one report how that ends.

    Native code aborts when it is refused memory, and only another process can then say why.
    """
    if not resources.ulimits():
        return
    # Printing a backtrace takes memory, and Rust deadlocks if that is refused too.
    os.environ["RUST_BACKTRACE"] = "0"
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not (child := os.fork()):
        return
    for stop in _heeded():
        signal.signal(stop, lambda number, _: os.kill(child, number))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -code in _DEATHS or code == _LOADER_FAILED:
        raise out_of_memory("the work was aborted under `ulimit`")
    sys.exit(code if code >= 0 else 128 - code)
