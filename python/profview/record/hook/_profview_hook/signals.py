"""Lets Legion finish its profile when SIGTERM or Ctrl-C ends the process.

Without the recorder either signal ends a Legate program at once. With it, the main thread first
shuts the runtime down, and then the process dies of that same signal. No exception is raised, and
no `finally`, exit handler or flush of the program's runs.

Python runs a handler only between two statements, and the shutdown waits for every task. Either
may never happen, so a native thread in the core delivers the signal anyway when time is up.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import ctypes
import functools
import gc
import os
import signal
import sys
import sysconfig
import threading
from collections.abc import Callable
from contextlib import _GeneratorContextManager, suppress
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from .last_call import LastCall

# How long the main thread has to begin the shutdown, if `--grace` allows that much.
_RESPONSE_SECONDS = 10
# More than any system's `struct sigaction`, which begins with the handler.
_Action = ctypes.c_void_p * 64
_GET_SIGNAL, _SET_SIGNAL = _signal.getsignal, _signal.signal


class SignalShutdown:
    """Create it before Legate starts. It calls `save` last, however the process ends."""

    def __init__(self, save: Callable[[], None]) -> None:
        self._save = save
        self._interrupt_handler = _action(signal.SIGINT)[0]
        # For each signal that is handled here: its handler in Python, and in the system.
        self._before: dict[int, tuple[Any, Any]] = {}
        self._ours: object = None
        self._received: int | None = None
        self._is_exiting = False
        # Exit handlers run last to first, so this one follows Legate's own shutdown.
        atexit.register(self._exit)

    def handle(
        self,
        core: ModuleType,
        announce: Callable[[], None],
        last_call: LastCall | None,
        grace: float,
    ) -> None:
        """Take the signals that would end the process at once, now that Legate has started."""
        if threading.current_thread() is not threading.main_thread():
            return
        native = _load_core()

        def finish() -> None:
            try:
                if not getattr(core, "is_running_in_task", bool)():
                    deadline.extend()
                    announce()
                    _shut_down(core.get_legate_runtime())
            finally:
                self._exit()

        def on_signal(number: int, _: object) -> None:
            if self._received is None:
                self._received = number
                if self._is_exiting:
                    return
                if not last_call:
                    finish()
                elif not last_call.ask(finish):
                    self._exit()

        def on_exit() -> None:
            self._is_exiting = True
            deadline.extend()

        self._ours = on_signal
        # Realm takes Ctrl-C from Python, to print a native stack and die.
        is_fatal = {
            signal.SIGTERM: not _action(signal.SIGTERM)[0],
            signal.SIGINT: _action(signal.SIGINT)[0] != self._interrupt_handler,
        }
        numbers = [number for number in is_fatal if is_fatal[number]]
        # The new thread inherits this mask, and so takes no signal that is the program's.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            for number in numbers:
                action = _action(number)
                self._before[number] = _signal.signal(number, on_signal), action
            deadline = native.SignalDeadline(numbers, min(_RESPONSE_SECONDS, grace), grace)
            for number in numbers:
                signal.siginterrupt(number, True)
        except BaseException:
            self._restore()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self._hide()
        self._restore_in_children()
        atexit.register(on_exit)

    def _exit(self) -> None:
        try:
            self._save()
        finally:
            for number in self._before:
                if _GET_SIGNAL(number) is self._ours:
                    _SET_SIGNAL(number, _signal.SIG_DFL)
            if self._received:
                _SET_SIGNAL(self._received, _signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [self._received])
                signal.raise_signal(self._received)

    def _restore(self) -> None:
        for number, (handler, action) in self._before.items():
            if _GET_SIGNAL(number) is self._ours:
                _SET_SIGNAL(number, _signal.SIG_DFL if handler is None else handler)
                ctypes.CDLL(None).sigaction(number, action, None)

    def _hide(self) -> None:
        """Hide our handlers from the program. Many programs call or test the previous handler."""

        def hiding(function: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(function)
            def call(number: int, *handler: Any) -> Any:
                found = function(number, *handler)
                return self._before[number][0] if found is self._ours else found

            return call

        _signal.getsignal, _signal.signal = hiding(_GET_SIGNAL), hiding(_SET_SIGNAL)

    def _restore_in_children(self) -> None:
        """A forked child has no runtime. Its signals wait until it has the old handlers again."""
        forking = threading.local()

        def block() -> None:
            forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._before)

        def unblock() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

        def restore() -> None:
            self._received = None
            with suppress(ValueError):
                self._restore()
            unblock()

        os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore)


def _shut_down(runtime: Any) -> None:
    """End the runtime in the middle of the program."""
    # Tasks that were launched still run, but the process would not have lived to print for them.
    null = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(null, stream)
    # A thread that fails in the shutdown waits for the deadline, so that the signal is the cause.
    libc = ctypes.CDLL(None)
    for fault in (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS):
        libc.signal(fault, libc.pause)
    # Legion aborts if a profiling range is open, as one is during each call of cuPyNumeric. Each
    # is a generator that ends it when closed. Those inside tasks are theirs to end.
    ranges = [
        each.gen
        for each in gc.get_objects()
        if type(each) is _GeneratorContextManager
        and getattr(getattr(each, "gen", None), "__name__", "") == "ProfileRange"
    ]
    if ranges:
        runtime.issue_execution_fence(block=True)
    for generator in reversed(ranges):
        generator.close()
    runtime.finish()


def _action(number: int) -> Any:
    """What the system does on a signal. Python does not see handlers that native code has set."""
    action = _Action()
    ctypes.CDLL(None).sigaction(number, None, action)
    return action


def _load_core() -> Any:
    """profview's core, which the job's Python need not have installed."""
    if sys.version_info < (3, 10) or sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise ImportError("that takes Python 3.10 or later, with the GIL")
    loader = ExtensionFileLoader("_core", str(Path(__file__).parents[3] / "_core.abi3.so"))
    spec = spec_from_loader(loader.name, loader)
    assert spec
    module = module_from_spec(spec)
    loader.exec_module(module)
    return module
