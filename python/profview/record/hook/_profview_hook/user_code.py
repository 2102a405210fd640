"""Tells the program's own files from libraries, and notes them for the recorder to copy."""

from __future__ import annotations

import csv
import functools
import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .files import STATE, create, make_folder

SOURCE_NOTES = f"{STATE}/sources"

_PACKAGES = re.compile(r"/(site-packages|dist-packages|lib(64)?/python\d[\d.]*t?|[^/]+\.egg)/")
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
# A prefix may also hold a program, as /usr/src/app or a project with `venv .` does.
_INSTALLED = frozenset({"bin", "include", "lib", "lib64", "libexec", "share", "targets"})
_PREFIX_SIGNS = ("pyvenv.cfg", "conda-meta", ".spack")
# Libraries that are often run from where they were built, where no installer has listed them.
_LIBRARIES = frozenset(
    {"legate", "cupynumeric", "cunumeric", "numpy", "scipy", "cupy", "cupyx", "torch", "mpi4py"}
    | {"_profview_hook"}
)


def is_user_code(path: str, search_path: Iterable[str] | None = None) -> bool:
    """Whether the absolute `path` is a file of the program's, by its name and where that leads."""
    if _PACKAGES.search(path):  # Most files are told without the disk.
        return False
    names = {path, os.path.realpath(path)}
    return os.path.isfile(path) and not any(is_installed(name, search_path) for name in names)


def package_of(path: str) -> str | None:
    """The installed package that has the file, unless it is one that programs run on."""
    found = re.search(r"/(?:site|dist)-packages/([^/]+)", path)
    return found[1] if found and found[1] not in _LIBRARIES else None


def is_installed(path: str, search_path: Iterable[str] | None = None) -> bool:
    """Whether the absolute `path` is of the standard library, a package, or the system.

    With a `search_path`, no other folder is listed to see what an installer has put there.
    """
    folders = search_path and {os.path.abspath(it) for it in search_path if isinstance(it, str)}
    if _PACKAGES.search(path):
        return True
    prefix, name = os.path.split(path)
    while name:
        if name in _INSTALLED and (
            prefix in _SYSTEM_PREFIXES
            or any(os.path.exists(os.path.join(prefix, sign)) for sign in _PREFIX_SIGNS)
        ):
            return True
        if name in _LIBRARIES and os.path.exists(os.path.join(prefix, name, "__init__.py")):
            return True
        if (not folders or prefix in folders) and path in _installed_in(prefix):
            return True
        prefix, name = os.path.split(prefix)
    return False


@functools.cache
def _installed_in(folder: str) -> frozenset[str]:
    """The files that an installer has put in `folder`, as `pip install --target` does."""
    files = set()
    with suppress(OSError, csv.Error):
        for record in Path(folder).glob("*.dist-info/RECORD"):
            rows = csv.reader(os.fsdecode(record.read_bytes()).splitlines())
            files |= {os.path.normpath(os.path.join(folder, row[0])) for row in rows if row}
    return frozenset(files)


def note_source(recording: Path, start: Path, path: str, began: float) -> None:
    """Note that a process which `began` at that time has run the file `path`.

    Each `start` has its own copies, since a job may edit a program and run it again.
    """
    text = os.fsencode(f"{start.relative_to(recording)} {path}")
    name = hashlib.sha256(text).hexdigest()[:16]
    create(make_folder(recording / SOURCE_NOTES) / name, b"%f %s\0" % (began, text))
