"""Drafts and scratch folders, which are removed when their run ends, or else by the next run.

A run that is killed cannot clean up, so a later run must. That may remove only what profview made,
and only if the run that made it is over. So before a run makes a draft it makes a claim beside it:
a small file that names the draft, and that the run keeps locked. The next run that writes in that
folder removes each draft whose claim is certainly unlocked, and warns of those that it is unsure
of.
"""

import fcntl
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from profview.output import locks

_CLAIM = re.compile(r"\.profview-([0-9a-f]{8})\.lock")
_DRAFT = re.compile(r"\.(.+)\.([0-9a-f]{8})\.partial(\.gone)?", re.DOTALL)
# Leaves room in a file name's 255 bytes for what is added to it.
_MAX_NAME_BYTES = 200
_MAX_CLAIM_BYTES = 4096


def is_draft(name: str) -> bool:
    """Whether `name` is that of an output's draft, or of a claim."""
    return bool(_DRAFT.fullmatch(name) or _CLAIM.fullmatch(name))


@contextmanager
def beside(target: Path) -> Iterator[tuple[Path, Path]]:
    """`target` with its links resolved, and a path for a draft next to it, removed afterwards."""
    real = Path(os.path.realpath(target))
    real.parent.mkdir(parents=True, exist_ok=True)
    stem = os.fsencode(real.name)[:_MAX_NAME_BYTES].decode(errors="ignore") or "_"
    with _claimed(real.parent, f".{stem}.", ".partial") as draft:
        yield real, draft


@contextmanager
def private_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A new folder in `parent` that only its owner can enter, and that is cleaned up afterwards."""
    with _claimed(parent, prefix, "") as folder:
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A private folder among the system's temporary files."""
    import tempfile

    with private_folder(Path(tempfile.gettempdir()), "profview-") as folder:
        yield folder


def _claim_of(folder: Path, token: str) -> Path:
    return folder / f".profview-{token}.lock"


@contextmanager
def _claimed(folder: Path, prefix: str, suffix: str) -> Iterator[Path]:
    """A free name in `folder`. Whatever has it is removed afterwards, or else by a later run."""
    clear(folder)
    token = os.urandom(4).hex()
    path, claim = folder / f"{prefix}{token}{suffix}", _claim_of(folder, token)
    descriptor = os.open(claim, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        scopes = []
        # On a file system with no locks, nobody will be sure of this claim.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            scopes = locks.scopes(folder)
        # Others act only on a claim that has its text, so they never find a new one unlocked.
        info = {"generator": "profview", "draft": path.name, "host": os.uname().nodename}
        os.write(descriptor, json.dumps(info | {"lock_scopes": scopes}).encode())
        yield path
    finally:
        _remove(path, claim)
        os.close(descriptor)


def _remove(path: Path, claim: Path) -> None:
    """Remove a draft and then its claim, which stays for a later run if any of the draft does."""
    gone = path.with_name(f"{path.name}.gone")
    # Interrupted work may still be adding files, which it cannot under another name.
    with suppress(OSError):
        path.rename(gone)
    for place in (gone, path):
        if os.path.isdir(place):
            import shutil  # It loads every compressor, which a page can do without.

            shutil.rmtree(place, ignore_errors=True)
        with suppress(OSError):
            place.unlink()
    if not (os.path.lexists(gone) or os.path.lexists(path)):
        with suppress(OSError):
            claim.unlink()


def clear(folder: Path) -> None:
    """Remove what killed runs of this user have left in `folder`."""
    try:
        hidden = [name for name in os.listdir(folder) if name.startswith(".")]
    except OSError:
        return
    for name in hidden:
        if claim := _CLAIM.fullmatch(name):
            with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
                _clear_claim(folder / name, claim[1])
        elif (draft := _DRAFT.fullmatch(name)) and not _claim_of(folder, draft[2]).exists():
            _warn_of_leftover(folder / name, "an earlier release of profview")


def _clear_claim(claim: Path, token: str) -> None:
    """Remove the draft of `claim`, if its run is over. It fails if the claim is held or damaged."""
    with open(os.open(claim, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        # In a folder such as /tmp, somebody else could make a claim that names a file of ours.
        if os.fstat(file.fileno()).st_uid != os.geteuid():
            return
        info = json.loads(file.read(_MAX_CLAIM_BYTES))
        path = claim.with_name(info["draft"])
        if info["generator"] != "profview" or token not in path.name:
            return
        if info["lock_scopes"]:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if set(info["lock_scopes"]) & set(locks.scopes(claim.parent)):
            _remove(path, claim)
        else:
            _warn_of_leftover(path, f"profview on {info['host']!a}")


@cache
def _warn_of_leftover(path: Path, maker: str) -> None:
    if os.path.lexists(path):
        import logging

        logging.getLogger(__name__).warning(
            "warning: %a is the unfinished work of %s; remove it if that run is over",
            str(path),
            maker,
        )
