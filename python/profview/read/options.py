"""How to read a run: each choice that a user has, with its flag and its check.

Every command that reads logs has a flag for each option, and `load` has an argument.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from profview import units
from profview._core import TimeZone
from profview.errors import UsageError
from profview.read.nodes import parse_nodes, write_nodes

# What a user gave for some of `ReadOptions`'s fields, not yet checked. None is no choice.
GivenOptions = Mapping[str, Any]
# What the readers of samples take a memory's size from.
_SIZE_COLUMNS = {
    *("rss", "rsz", "rssize", "res", "vsz", "vsize", "virt", "total"),
    *("memory.used", "memory.free", "used_memory", "used_gpu_memory", "fb"),
}


class OptionSpec(NamedTuple):
    """What there is to know about one field of `ReadOptions`."""

    flag: str
    metavar: str | None
    help: str
    takes: type = str
    """The type of the flag's value."""
    parse: Callable[[Any], Any] = lambda value: value
    """Turns the flag's value into what `load` takes."""
    check: Callable[[Any], Any] = lambda value: value
    """Turns what `load` takes into the field's value, or refuses it."""
    stored_as: tuple[type, ...] = ()
    """Its types in a Parquet folder, which keeps the choices that change results."""


class LinkOptions(NamedTuple):
    """The core's `run::Options`."""

    start: int | None
    stop: int | None
    capacity: int | None
    interval: int | None
    zone: TimeZone | None
    align_clocks: bool
    stored_trim: list[str]


def _time(nanoseconds: float) -> int:
    if nanoseconds != nanoseconds:
        raise UsageError("a time must be a number")
    return round(max(-(2**61), min(nanoseconds, 2**61)))


def _time_option(flag: str, metavar: str, help: str) -> OptionSpec:
    return OptionSpec(
        flag, metavar, help, parse=units.parse_microseconds, check=_time, stored_as=(int,)
    )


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


class ReadOptions(NamedTuple):
    """How to read a run, with each value checked and in one plain form. `load` explains each."""

    nodes: Annotated[
        list[int] | None,
        OptionSpec(
            "--nodes", "0,2-5", "Read only these nodes.", check=parse_nodes, stored_as=(list,)
        ),
    ]
    start_ns: Annotated[
        int | None,
        _time_option("--start-trim", "1.5s", "Start here: microseconds, or with a unit."),
    ]
    stop_ns: Annotated[int | None, _time_option("--stop-trim", "2s", "Stop here.")]
    align_clocks: Annotated[
        bool | None,
        OptionSpec("--align-clocks", None, "Put all nodes on one clock.", bool, stored_as=(bool,)),
    ]
    call_threshold_ns: Annotated[
        int | None,
        _time_option("--call-threshold", "10us", "Drop shorter mapper and runtime calls."),
    ]
    threads: Annotated[
        int | None, OptionSpec("--threads", "N", "Threads; by default one a core.", int)
    ]
    client: Annotated[Any, OptionSpec("--scheduler", "ADDRESS", "Work on this Dask cluster.")]
    shared_folder: Annotated[
        Any, OptionSpec("--shared-folder", "DIR", "Where its workers keep their files.", Path)
    ]
    capacity: Annotated[
        int | None,
        OptionSpec(
            "--capacity",
            "1GiB",
            "The limit of RMM's pool, or of a sampled process.",
            check=_capacity,
            stored_as=(int,),
        ),
    ]
    interval: Annotated[
        float | None,
        OptionSpec(
            "--interval",
            "SECONDS",
            "The time between samples that have no times.",
            float,
            check=_interval,
            stored_as=(int, float),
        ),
    ]
    columns: Annotated[
        list[str] | None,
        OptionSpec(
            "--columns", "a,b,c", "The columns of samples that have no header.", check=_columns
        ),
    ]
    timezone: Annotated[
        str | None,
        OptionSpec(
            "--timezone",
            "ZONE",
            "The zone of a text log's times, if not this machine's.",
            stored_as=(str,),
        ),
    ]
    source_root: Annotated[
        Path | None,
        OptionSpec(
            "--source-root",
            "DIR",
            "Where the program's files are, to show their text.",
            Path,
            check=_folder,
        ),
    ]

    @classmethod
    def of(cls, given_options: GivenOptions) -> "ReadOptions":
        """The request that `given_options` make."""
        checked = {
            name: OPTION_SPECS[name].check(value)
            for name, value in given_options.items()
            if value is not None
        }
        return cls._make(map(checked.get, cls._fields))

    def to_store(self) -> dict[str, Any]:
        """The choices that a stored run keeps."""
        return {
            name: value
            for name, value in self._asdict().items()
            if value is not None and OPTION_SPECS[name].stored_as
        }

    def with_stored_defaults(self, stored: dict[str, Any]) -> "ReadOptions":
        """The same, with a stored run's choices where it makes none."""
        usable = {
            name: stored[name]
            for name, spec in OPTION_SPECS.items()
            if isinstance(stored.get(name), spec.stored_as)
        }
        return ReadOptions.of(self._asdict() | usable | self.to_store())

    def stored_trim_flags(self, given_options: GivenOptions) -> list[str]:
        """Its flags that leave records out, other than those that `given_options` gave."""
        times = {
            "start_ns": self.start_ns,
            "stop_ns": self.stop_ns,
            "call_threshold_ns": self.call_threshold_ns,
        }
        values = {name: units.duration(ns).replace(" ", "") for name, ns in times.items() if ns}
        if self.nodes:
            values["nodes"] = write_nodes(self.nodes)
        return [
            f"{OPTION_SPECS[name].flag} {value}"
            for name, value in values.items()
            if given_options.get(name) is None
        ]

    def link_options(self, stored_trim: list[str]) -> LinkOptions:
        """The same, for the core. `stored_trim` are the flags that a Parquet folder gave."""
        return LinkOptions(
            self.start_ns,
            self.stop_ns,
            self.capacity,
            None if self.interval is None else round(self.interval * 1e9),
            None if self.timezone is None else TimeZone(self.timezone),
            bool(self.align_clocks),
            stored_trim,
        )


OPTION_SPECS: dict[str, OptionSpec] = {
    name: hint.__metadata__[0] for name, hint in ReadOptions.__annotations__.items()
}
