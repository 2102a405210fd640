"""Tells whether a free lock proves that the run which took it is over.

The kernel frees a process's `flock` however the process ends, and keeps it while the process is
only suspended. That makes it a better test than a pid or a timestamp. But many shared file systems
keep each host's locks to that host, so a lock that looks free here may be held there. A run
therefore notes the scopes in which its lock is visible, and another trusts the lock only within
one.
"""

import os
from contextlib import suppress
from pathlib import Path

_BOOT_ID, _MOUNTS = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/mountinfo")
# The file systems on which every mount sees every lock, each with the option that makes it so.
# A disk has only one host at a time, which may since have been restarted.
_SHARED_LOCKS: dict[str, str | None] = {
    **dict.fromkeys(("ext4", "xfs", "btrfs", "zfs", "ceph")),
    **dict.fromkeys(("nfs", "nfs4"), "local_lock=none"),
    "lustre": "flock",
}


def scopes(folder: Path) -> list[str]:
    """The scopes of this process's locks in `folder`: its kernel, and maybe the file system."""
    return [_kernel(), *_file_system(folder)]


def _kernel() -> str:
    with suppress(OSError):
        return f"boot {_BOOT_ID.read_text('ascii').strip()}"
    return f"host {os.uname().nodename}"


def _file_system(folder: Path) -> list[str]:
    with suppress(OSError, ValueError):
        device = folder.stat().st_dev
        number = f"{os.major(device)}:{os.minor(device)}"
        for line in _MOUNTS.read_text("utf-8", "replace").splitlines():
            if line.split(" ", 3)[2] == number:
                kind, *_, options = line.partition(" - ")[2].split()
                is_shared = _SHARED_LOCKS.get(kind, "") in (None, *options.split(","))
                return [f"mount {kind}"] if is_shared else []
    return []
