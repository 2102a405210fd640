"""Writes one file, and replaces only one that profview made."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from profview.errors import OutputError
from profview.output.drafts import beside

PAGE_MARKER = '<meta name="generator" content="profview'


def has_marker(path: Path, marker: str) -> bool:
    """Whether a file has `marker` near its start."""
    with path.open("rb") as existing:
        return marker.encode() in existing.read(512)


is_page = partial(has_marker, marker=PAGE_MARKER)


@contextmanager
def as_output_error(target: Path) -> Iterator[None]:
    """Turn a failure to write `target` into our own error."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {target}: {error.strerror or error}") from None


def not_ours(target: Path, what: str) -> OutputError:
    """The error for a `target` that somebody else made."""
    return OutputError(
        f"{target} exists, and is not a {what} that profview made; choose another with -o"
    )


def file_at(given: str, name: str) -> Path:
    """The file that `-o given` means: that, or if it is a folder the file `name` in it."""
    is_folder = os.path.basename(given) in ("", ".", "..") or os.path.isdir(given)
    return Path(given, name) if is_folder else Path(given)


def check_file(target: Path, what: str, is_ours: Callable[[Path], bool]) -> None:
    """Raise if `target` exists and profview did not make it."""
    with as_output_error(target):
        if os.path.lexists(target) and not (target.is_file() and is_ours(target)):
            raise not_ours(target, what)


@contextmanager
def writing(target: Path, what: str, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """A path to write, which then takes the place of `target`."""
    check_file(target, what, is_ours)
    with as_output_error(target), beside(target) as (real, draft):
        yield draft
        check_file(target, what, is_ours)
        if real.exists():
            draft.chmod(stat.S_IMODE(real.stat().st_mode))
        draft.replace(real)


def check_page(target: Path | None) -> None:
    """Refuse a page that could not be written, before the work is done."""
    if target:
        check_file(target, "page", is_page)


def check_export(target: Path, what: str, is_ours: Callable[[Path], bool], *, force: bool) -> None:
    """Raise unless `target` does not exist, or profview made it and `force` is set."""
    check_file(target, what, is_ours)
    if target.exists() and not force:
        raise OutputError(f"{target} already holds a {what}; pass -f to replace it")
