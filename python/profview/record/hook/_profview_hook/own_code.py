"""Tells the program's own files from installed ones."""

from __future__ import annotations

import os
import re

_PACKAGES = re.compile(r"/(site-packages|dist-packages|lib(64)?/python\d[\d.]*t?|[^/]+\.egg)/")
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
# A prefix may also hold a program, as /usr/src/app or a project with `venv .` does.
_INSTALLED = frozenset({"bin", "include", "lib", "lib64", "libexec", "share", "targets"})
_PREFIX_SIGNS = ("pyvenv.cfg", "conda-meta", ".spack")


def is_installed(path: str) -> bool:
    """Whether the absolute `path` is of the standard library, a package, or the system."""
    if _PACKAGES.search(path) or path.startswith(os.path.dirname(__file__) + os.sep):
        return True
    prefix, name = os.path.split(path)
    while name:
        if name in _INSTALLED and (
            prefix in _SYSTEM_PREFIXES
            or any(os.path.exists(os.path.join(prefix, sign)) for sign in _PREFIX_SIGNS)
        ):
            return True
        prefix, name = os.path.split(prefix)
    return False
