"""Runs as each Python of the job starts. It changes nothing until Legate or NumPy loads."""

from __future__ import annotations

import atexit
import os
import sys
import time

from . import FLAGS_VARIABLE, FOLDER_VARIABLE, SAMPLING_VARIABLE
from .standard_imports import StandardImports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def start() -> None:
    """Called by `sitecustomize`."""
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return
    began = time.time()
    # The launcher may start a program that is not Python, which needs the flags.
    if os.path.basename(sys.argv[0]) != "legate":
        _hide_legion_flags()
    atexit.register(_keep_traceback, folder, began)
    sys.meta_path.insert(0, _Finder(folder, began))


def _hide_legion_flags() -> None:
    """Show the program LEGION_DEFAULT_ARGS as the user set it. Its children still inherit ours."""
    name, ours = "LEGION_DEFAULT_ARGS", os.environ.get(FLAGS_VARIABLE)
    if ours and ours in (both := os.environ.get(name, "")):
        os.environ[name] = both.replace(f"{ours} ", "").replace(ours, "")
        if not os.environ[name]:
            del os.environ[name]
        os.putenv(name, both)


def _keep_traceback(folder: str, began: float) -> None:
    # An interactive session has gone on after its last error.
    if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
        try:
            with StandardImports():
                from . import tracebacks

                tracebacks.keep(folder, began)
        except Exception:
            pass


class _Finder:
    """A finder that finds nothing itself, and wraps the loading of a few libraries."""

    def __init__(self, folder: str, began: float) -> None:
        self._folder, self._began = folder, began
        self._awaits_arrays = os.environ.get(SAMPLING_VARIABLE) != "0"

    def start_samples(self) -> None:
        """Sample the program's variables from now on."""
        if self._awaits_arrays:
            self._awaits_arrays = False
            try:
                with StandardImports():
                    from . import variable_samples
            except Exception:  # The program may have imported a file of its own in place of one.
                return
            variable_samples.start(self._folder, self._began)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        has_arrays = self._awaits_arrays and name in ("numpy", "torch")
        if name != "legate.core" and not has_arrays:
            return None
        finders = (finder for finder in sys.meta_path if not isinstance(finder, _Finder))
        finders = (finder for finder in finders if hasattr(finder, "find_spec"))
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
        if spec and spec.loader and has_arrays:
            spec.loader = _ArraysLoader(spec.loader, self)  # type: ignore[assignment]
        elif spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._folder, self._began)  # type: ignore[assignment]
        return spec


class _ArraysLoader:
    """Starts the samples of variables, and steps aside before the library's own code runs."""

    def __init__(self, loader: Any, finder: _Finder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        if spec.loader is self:  # type: ignore[comparison-overlap]
            spec.loader = self._loader
        self._finder.start_samples()
        return self._loader.create_module(spec)


class _Loader:
    def __init__(self, loader: Any, folder: str, began: float) -> None:
        self._loader, self._folder, self._began = loader, folder, began

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        try:
            with StandardImports():
                from .legate_start import recorded

            recording = recorded(self._folder, self._began, module)
        except Exception:  # The program may have imported a file of its own in place of one.
            from contextlib import nullcontext

            recording = nullcontext()  # type: ignore[assignment]
        with recording:
            self._loader.exec_module(module)
