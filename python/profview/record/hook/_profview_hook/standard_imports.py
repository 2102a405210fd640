"""Keeps the hook's imports and the program's apart.

A program may have a `select.py` of its own. The hook must not run that by importing `select`, and
the program must still get its own afterwards.
"""

from __future__ import annotations

import _thread
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class StandardImports:
    """While it is entered, this thread finds a module in the standard library first."""

    def __init__(self) -> None:
        library, self._thread = os.path.dirname(os.__file__), _thread.get_ident()
        self._folders = [library, *(path for path in sys.path if path.endswith("lib-dynload"))]
        self._found: dict[str, str | None] = {}

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        for name, origin in self._found.items():
            if getattr(PathFinder.find_spec(name), "origin", origin) != origin:
                sys.modules.pop(name, None)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """As any finder's."""
        if path or _thread.get_ident() != self._thread or name in sys.builtin_module_names:
            return None
        if spec := PathFinder.find_spec(name, self._folders):
            self._found[name] = spec.origin
        return spec
