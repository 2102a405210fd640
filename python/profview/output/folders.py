"""Writes a folder with a manifest of its files, and replaces only a folder that has one."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from profview._core import VERSION
from profview.errors import OutputError
from profview.output.drafts import beside, clear, is_draft
from profview.output.files import as_output_error, not_ours
from profview.output.manifest import MANIFEST, manifest


def is_empty(folder: Path) -> bool:
    """Whether it holds nothing but our drafts, and what a new file system comes with."""
    return all(name == "lost+found" or is_draft(name) for name in os.listdir(folder))


def check_folder(target: Path, content: str, *, force: bool) -> None:
    """Raise unless `target` is absent or empty, or is our own `content` and `force` is set."""
    with as_output_error(target):
        if not os.path.lexists(target) or (target.is_dir() and is_empty(target)):
            return
    if (manifest(target) or {}).get("content") != content:
        raise not_ours(target, content)
    if not force:
        raise OutputError(f"{target} already holds a {content}; pass -f to replace it")


@contextmanager
def writing(target: Path, content: str, version: int, *, force: bool) -> Iterator[Path]:
    """A folder to fill, which then takes the place of `target`."""
    check_folder(target, content, force=force)
    with as_output_error(target):
        in_place = _must_fill_in_place(target)
    # An earlier run may have had its draft in either place.
    clear(Path(os.path.realpath(target)).parent)
    clear(target)
    with (
        as_output_error(target),
        beside(target / MANIFEST if in_place else target) as (real, draft),
    ):
        draft.mkdir()
        yield draft
        made = {"generator": "profview", "version": VERSION, "content": content, "format": version}
        (draft / MANIFEST).write_text(json.dumps(made | {"files": _files(draft)}), "utf-8")
        check_folder(target, content, force=force)
        if in_place:
            _move_in(draft, real.parent)
            return
        if real.is_dir():
            shutil.copymode(real, draft)
        if old := manifest(real):
            _carry_over(real, draft, {*map(str, old["files"] + old.get("unfinished", []))})
            _exchange(draft, real)
        else:
            draft.replace(real)


def _must_fill_in_place(target: Path) -> bool:
    """Whether `target` is a folder that is filled where it is, instead of replaced by a rename."""
    real = Path(os.path.realpath(target))
    return real.is_dir() and (
        is_empty(real)
        or os.path.ismount(real)
        or Path.cwd().is_relative_to(real)
        or not os.access(real.parent, os.W_OK)
    )


def _move_in(draft: Path, folder: Path) -> None:
    """Put the files of `draft` in the place of ours in `folder`.

    Meanwhile the manifest lists both, so that what a killed run leaves is still known to be ours.
    """
    old, made = manifest(folder) or {"files": []}, manifest(draft) or {"files": []}
    listed = {*map(str, old["files"] + old.get("unfinished", []))}
    ours = {name for name in _files(folder) if {name, os.path.dirname(name)} & listed}
    new = set(made["files"])
    for name in new - ours:
        if os.path.lexists(folder / name):
            raise not_ours(folder / name, "file")
    _replace_manifest(folder, made | {"files": sorted(ours | new)})
    for name in ours - {MANIFEST}:
        (folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()
    for name in [*new, MANIFEST]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)


@contextmanager
def adding(target: Path, folders: list[str]) -> Iterator[None]:
    """Let new `folders` be made inside our folder `target`, and then list their files as ours.

    Until then they are listed whole, so that what a killed run leaves is still known to be ours.
    """
    made = manifest(target) or {"files": []}
    new = [name for name in folders if not (target / name).exists()] + made.pop("unfinished", [])
    with as_output_error(target):
        _replace_manifest(target, made | {"unfinished": new})
        yield
        added = (f"{name}/{file}" for name in new for file in _files(target / name))
        _replace_manifest(target, made | {"files": sorted({*made["files"], *added})})


def _replace_manifest(folder: Path, info: dict[str, Any]) -> None:
    with beside(folder / MANIFEST) as (real, draft):
        draft.write_text(json.dumps(info), "utf-8")
        draft.replace(real)


def _files(root: Path) -> list[str]:
    paths = (path for path in root.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(root).as_posix() for path in paths)


def _carry_over(old: Path, new: Path, ours: set[str]) -> None:
    """Keep whatever somebody else put in our folder."""
    for name in set(_files(old)) - ours - {MANIFEST}:
        if os.path.dirname(name) in ours or is_draft(os.path.basename(os.path.dirname(name))):
            continue
        if os.path.lexists(new / name):
            raise not_ours(old / name, "file")
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        link_or_copy(old / name, new / name)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Give a file a second name, or where that cannot be done a copy."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def remove(target: Path) -> None:
    """Remove our folder, unless somebody else has put something in it."""
    ours = {MANIFEST, *map(str, (manifest(target) or {"files": []})["files"])}
    if ours.issuperset(_files(target)):
        shutil.rmtree(target, ignore_errors=True)


def _exchange(first: Path, second: Path) -> None:
    """Swap two folders: in one step where the file system can, else in three renames."""
    import ctypes

    current_directory, rename_exchange = -100, 2
    with suppress(AttributeError, OSError, TypeError):
        paths = (current_directory, os.fsencode(first), current_directory, os.fsencode(second))
        if ctypes.CDLL(None).renameat2(*paths, rename_exchange) == 0:
            return
    aside = first.with_suffix(".old")
    second.rename(aside)
    try:
        first.rename(second)
    except BaseException:
        aside.rename(second)
        raise
    aside.rename(first)
