"""The options for reading a run, as the commands and `load` share them, and their checks."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from profview import units
from profview._core import TimeZone, node_ranges
from profview.errors import UsageError
from profview.read.nodes import parse_nodes
from profview.read.steps import checked_steps, parse_steps
from profview.record.job_status import JobStatus

# What a user gave for some fields of `ReadOptions`, not yet checked. None means the default.
GivenOptions = Mapping[str, Any]
# The columns of samples that give a memory's size.
_SIZE_COLUMNS = {
    *("rss", "rsz", "rssize", "res", "vsz", "vsize", "virt", "total", "free"),
    *("vmrss", "resident", "vms", "vmsize", "vram_used"),
    *("memory.used", "memory.free", "used_memory", "used_gpu_memory", "fb"),
}


def _capacity(given: int | str) -> int:
    size = units.parse_size(given) if isinstance(given, str) else given
    if not 0 < size < 2**60:
        raise UsageError("the capacity must be above 0 and below 1 EiB")
    return int(size)


def _interval(seconds: float) -> float:
    if not 1e-6 <= seconds <= 1e7:
        raise UsageError("the interval must be a number of seconds above 0")
    return seconds


def _columns(given: str | Iterable[str]) -> list[str]:
    parts = given.split(",") if isinstance(given, str) else given
    # ps takes a width or a heading after a name, as in `comm:20` and `rss=`.
    names = [part.partition("=")[0].partition(":")[0].strip() for part in parts]
    if not _SIZE_COLUMNS & {name.partition("[")[0].strip().lower() for name in names}:
        raise UsageError("the columns must name a size, such as rss, vsz, memory.used or fb")
    return names


def _folder(given: str | os.PathLike[str]) -> Path:
    folder = os.path.expanduser(given)
    if not os.path.isdir(folder):
        raise UsageError(f"the source root {folder} is not a folder")
    return Path(folder).resolve()


# These turn what the user gave for an option into its one plain form, or refuse it.
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "nodes": parse_nodes,
    "steps": checked_steps,
    "capacity": _capacity,
    "interval": _interval,
    "columns": _columns,
    "source_root": _folder,
    **dict.fromkeys(("start_ns", "stop_ns", "call_threshold_ns"), units.clamped_time),
}
# A Parquet folder stores the options that change results, with these types.
_STORED_TYPES: dict[str, type | tuple[type, ...]] = {
    "nodes": list,
    "start_ns": int,
    "stop_ns": int,
    "steps": str,
    "align_clocks": bool,
    "call_threshold_ns": int,
    "capacity": int,
    "interval": (int, float),
    "timezone": str,
    "keeps_legions_zero": bool,
}
_TRIM_FLAGS = {
    "start_ns": "--start-trim",
    "stop_ns": "--stop-trim",
    "steps": "--steps",
    "call_threshold_ns": "--call-threshold",
    "nodes": "--nodes",
}


def _has_window(options: dict[str, Any]) -> bool:
    return "start_ns" in options or "stop_ns" in options


class ReadOptions(NamedTuple):
    """How to read a run, with every value checked. `load` explains what a user can give."""

    nodes: list[int] | None = None
    start_ns: int | None = None
    stop_ns: int | None = None
    steps: str | None = None
    align_clocks: bool | None = None
    call_threshold_ns: int | None = None
    threads: int | None = None
    client: Any = None
    shared_folder: Any = None
    capacity: int | None = None
    interval: float | None = None
    columns: list[str] | None = None
    timezone: str | None = None
    source_root: Path | None = None
    keeps_legions_zero: bool | None = None
    """Whether a recording's times count from Legion's start, as an older folder's window does."""
    stored_trim: Sequence[str] = ()
    """The result of `stored_trim_flags`."""
    job: JobStatus | None = None
    """What the recorder saw of the job, if the run is a recording."""

    @classmethod
    def of(cls, given: GivenOptions) -> "ReadOptions":
        """Check what the user gave."""
        values = {name: value for name, value in given.items() if value is not None}
        checked = {name: _CHECKS[name](value) for name, value in values.items() if name in _CHECKS}
        return cls(**values | checked)

    def to_store(self) -> dict[str, Any]:
        """The options that a Parquet folder stores."""
        given = {name: it for name in _STORED_TYPES if (it := getattr(self, name)) is not None}
        return {"keeps_legions_zero": False} | given if _has_window(given) else given

    def with_stored_defaults(self, stored: dict[str, Any]) -> "ReadOptions":
        """These options, with a Parquet folder's `stored` ones wherever the user gave none."""
        usable = {
            name: stored[name]
            for name, types in _STORED_TYPES.items()
            if isinstance(stored.get(name), types)
        }
        if _has_window(usable):
            usable.setdefault("keeps_legions_zero", True)
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return ReadOptions.of(usable | given)

    def stored_trim_flags(self, given: GivenOptions) -> list[str]:
        """The flags that leave records out, and that came from a Parquet folder, not from `given`.

        A report names them, since the user may not know that the folder holds only part of a run.
        """
        flags = []
        for name, flag in _TRIM_FLAGS.items():
            if (value := getattr(self, name)) and given.get(name) is None:
                if name == "nodes":
                    flags.append(f"{flag} {node_ranges(value).replace(', ', ',')}")
                elif name == "steps":
                    flags.append(f"{flag} {value}")
                else:
                    flags.append(f"{flag} {units.duration(value).replace(' ', '')}")
        return flags

    def link_options(self, folders: Sequence[str]) -> SimpleNamespace:
        """The options for linking, which the core reads by these names."""
        return SimpleNamespace(
            start=self.start_ns,
            stop=self.stop_ns,
            steps=None if self.steps is None else parse_steps(self.steps),
            capacity=self.capacity,
            interval=None if self.interval is None else round(self.interval * 1e9),
            zone=None if self.timezone is None else TimeZone(self.timezone),
            align_clocks=bool(self.align_clocks),
            keeps_legions_zero=bool(self.keeps_legions_zero),
            stored_trim=self.stored_trim,
            folders=folders,
            job=self.job and json.dumps(self.job._asdict()),
        )
