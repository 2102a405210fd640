"""How the command ends when a signal stops it, or its memory runs out."""

import errno
import os
import resource
import signal
import sys
from contextlib import suppress

from profview import resources
from profview.errors import TooLargeError

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# How a process dies where native code gets no memory.
_CRASH_SIGNALS = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS)
# The loader's exit code when a new thread's own data does not fit.
_LOADER_FAILED = 127
# What else an error says when a library, a thread or a compressor cannot be made.
_OUT_OF_MEMORY_TEXTS = ("failed to map segment", "can't start new thread", "profview's core failed")
_M_ARENA_MAX, _PR_SET_PDEATHSIG = -8, 1
# The address space that is allowed for each of the allocator's arenas, which reserves an eighth.
_BYTES_PER_ARENA = 512 << 20

_received: list[int] = []


def _stop_signals() -> list[signal.Signals]:
    """The signals that stop the command, without those that `nohup` or a shell has us ignore."""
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
    for stop in _stop_signals():
        signal.signal(stop, _stop)


def signal_code() -> int | None:
    """The exit code for the signal that stopped the work, if one did."""
    return 128 + _received[0] if _received else None


def out_of_memory(symptom: str) -> TooLargeError:
    """The error for memory that ran out, of which `symptom` is the evidence."""
    return TooLargeError(
        f"ran out of memory ({symptom}); raise the limit (`ulimit -v`, or the job's), choose less "
        "with --nodes, --stop-trim or --threads, or `profview export` the logs to Parquet and "
        "open that folder"
    )


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error` comes of too little memory."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    # Under `ulimit` it also shows as a library, a thread or a Python object that cannot be made.
    return bool(resources.ulimits()) and (
        isinstance(error, SystemError)
        or type(error).__name__ == "PanicException"
        or any(symptom in str(error) for symptom in _OUT_OF_MEMORY_TEXTS)
    )


def _call_c_library(function: str, *arguments: int) -> None:
    """Call `function`, where the system has it and there is room to load `ctypes`."""
    with suppress(ImportError, MemoryError, OSError, AttributeError):
        import ctypes

        getattr(ctypes.CDLL(None), function)(*arguments)


def _limit_arenas() -> None:
    """Make threads share the allocator's arenas, as far as `ulimit -v` calls for it.

    glibc reserves 64 MiB of address space for each thread's arena. Where that is refused, it tries
    again at every allocation and then maps a page for it, which makes the work ten times slower.
    """
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit != resource.RLIM_INFINITY:
        arenas = min(max(1, limit // _BYTES_PER_ARENA), resources.MAX_THREADS)
        _call_c_library("mallopt", _M_ARENA_MAX, arenas)


def fork_to_report_aborts() -> None:
    """Under `ulimit`, go on in a child process, while the parent waits to report how it ends.

    Native code aborts when an allocation fails, and only another process can then say why.
    """
    if not resources.ulimits():
        return
    # Printing a backtrace takes memory, and Rust deadlocks if that is refused too.
    os.environ["RUST_BACKTRACE"] = "0"
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not (child := os.fork()):
        # Otherwise a `kill -9` of the command would leave its work running.
        _call_c_library("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL)
        _limit_arenas()
        return
    for stop in _stop_signals():
        signal.signal(stop, lambda number, _: os.kill(child, number))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if -code in _CRASH_SIGNALS or code == _LOADER_FAILED:
        raise out_of_memory("the work was aborted under `ulimit`")
    sys.exit(code if code >= 0 else 128 - code)
