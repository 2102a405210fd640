"""Gets the sampling library into the job, unless that could harm the job."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from profview._core import HEAP_SAMPLER
from profview.record import helpers, messages
from profview.record.folder import Recording
from profview.record.heap import EVIDENCE, LIBRARY
from profview.record.hook._profview_hook import losses
from profview.record.hook._profview_hook.files import STATE, create
from profview.record.legion_programs import ELSEWHERE
from profview.record.processes import THREADS_NAME

_SOCKET_VARIABLE = "PROFVIEW_HEAP_SOCKET"
_TRIAL_SECONDS = 20


def start(
    recording: Recording, environment: Mapping[str, str], scripts: str
) -> tuple[helpers.Helper | None, dict[str, str]]:
    """The helper, and the variables to add to the job's `environment`. A failure is a warning.

    `scripts` has the command's words and the shell scripts that it runs.
    """
    try:
        _check_job(scripts)
        library = _write_library(recording)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            name = f"profview-heap-{os.urandom(16).hex()}"
            listener.bind(f"\0{name}")
            listener.listen(socket.SOMAXCONN)
            helper = helpers.start(
                lambda ours: _watch(recording, listener, ours), [listener.fileno()]
            )
    except (OSError, subprocess.SubprocessError) as error:
        losses.warn_missing(EVIDENCE, losses.cause_of(error))
        if not recording.rank and not messages.is_file():
            messages.say(f"warning: the job runs without --heap: {losses.cause_of(error)}")
        return None, {}
    # An allocator that the user preloads comes later, and so is the one that ours calls.
    preloaded = filter(None, [str(library), environment.get("LD_PRELOAD")])
    return helper, {"LD_PRELOAD": ":".join(preloaded), _SOCKET_VARIABLE: name}


def _watch(recording: Recording, listener: socket.socket, channel: socket.socket) -> None:
    helpers.name_process(THREADS_NAME)
    from profview.record.heap import watcher

    watcher.run(recording, listener, channel)


def _check_job(scripts: str) -> None:
    if sys.platform != "linux":
        raise OSError("`--heap` needs Linux")
    if not HEAP_SAMPLER:
        raise OSError("its library did not compile when profview was installed")
    # The helper cannot be reached from there, and the library may not load with another C library.
    if found := re.search(ELSEWHERE, scripts):
        raise OSError(
            f"`{found[0]}` may start the job on another host or in a container; "
            f"put `profview record --heap` after `{found[0]}`"
        )


def _write_library(recording: Recording) -> Path:
    """Ranks share one file, which is whole from its first moment and is never replaced."""
    library = recording.path / STATE / LIBRARY
    if re.search(r"[\s:$]", str(library)):
        raise OSError(
            "LD_PRELOAD cannot name a folder with a space, `:` or `$`; choose one with -o"
        )
    if not library.exists():
        draft = library.with_name(f".{os.urandom(8).hex()}")
        create(draft, HEAP_SAMPLER)
        try:
            with suppress(FileExistsError):
                os.link(draft, library)
        finally:
            draft.unlink()
    # The loader would complain on the standard error of each of the job's processes.
    trial = subprocess.run(
        ["/bin/sh", "-c", ":"],
        env={"LD_PRELOAD": str(library)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_TRIAL_SECONDS,
        check=False,
    )
    if trial.returncode or trial.stderr:
        raise OSError(
            "its library cannot be loaded from the recording's folder; choose one with -o where "
            "programs may run, or install profview on this kind of host"
        )
    return library
