"""Waits for the program to import Legate. Any other Python process is left as it is."""

from __future__ import annotations

import os
import sys

from . import ELSEWHERE_NOTES, FOLDER_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Holds LEGATE_CONFIG as the recorder set it, if the user had none.
UNSET_VARIABLE = "PROFVIEW_LEGATE_CONFIG"


def start() -> None:
    """Called as Python starts."""
    folder = os.environ.get(FOLDER_VARIABLE, "")
    if not os.path.isdir(folder):
        return
    if os.path.basename(sys.argv[0]) == "legate":
        _guarded("the profile", _configure, folder, sys.argv)
        return
    # A program may set LEGATE_CONFIG only where it finds none.
    if os.environ.get("LEGATE_CONFIG", "") == os.environ.get(UNSET_VARIABLE):
        del os.environ["LEGATE_CONFIG"]
    sys.meta_path.insert(0, _Watch(folder))


class _Watch:
    """A finder that finds nothing itself, and wraps the loading of `legate.core`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "legate.core":
            return None
        finders = (finder for finder in sys.meta_path if finder is not self)
        finders = (finder for finder in finders if hasattr(finder, "find_spec"))
        spec = next(
            filter(None, (finder.find_spec(name, path, target) for finder in finders)), None
        )
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._folder)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, folder: str) -> None:
        self._loader, self._folder = loader, folder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        from . import lines, log_guard

        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        _guarded("the profile", _configure, self._folder, [])
        self._loader.exec_module(module)
        _guarded("a clean end on a signal", _end_cleanly, self._folder, module)
        _guarded("the end of Legate's log", log_guard.guard, self._folder)
        _guarded("line samples", lines.start, self._folder)


def _configure(folder: str, command: list[str]) -> None:
    from .settings import for_legate

    settings = for_legate(os.environ, command, folder)
    if command:
        # The launcher may start a program that is not Python, so Legion's flags stay.
        del settings.variables["LEGION_DEFAULT_ARGS"]
    os.environ.update(settings.variables)
    if settings.elsewhere and not command:
        name = f"{ELSEWHERE_NOTES}{os.uname().nodename}_{os.getpid()}"
        with open(os.path.join(folder, name), "wb") as note:
            note.write(b"".join(os.fsencode(path) + b"\0" for path in settings.elsewhere))


def _end_cleanly(folder: str, core: ModuleType) -> None:
    from . import ranks, signals
    from .together import Together

    rank, count = ranks.place(os.environ)
    together = Together(folder, rank or 0, count) if count > 1 else None
    signals.end_cleanly(together)
    if together and hasattr(core, "track_provenance"):
        together.count_calls(core)


def _guarded(evidence: str, work: Callable[..., None], *arguments: Any) -> None:
    try:
        work(*arguments)
    except Exception as error:
        print(f"profview: warning: the recording may lack {evidence}: {error}", file=sys.stderr)
