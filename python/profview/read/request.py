"""How to read a run, as the user asked for it and as the core takes it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from profview import units
from profview.errors import UsageError
from profview.read.nodes import parse_nodes

# The fields that change results, with their types once they are settled.
_LASTING: dict[str, type | tuple[type, ...]] = {
    "nodes": list,
    "start_ns": int,
    "stop_ns": int,
    "capacity": int,
    "interval": (int, float),
    "timezone": str,
    "align_clocks": bool,
    "call_threshold_ns": int,
}


class LinkOptions(NamedTuple):
    """The core's `link::Options`."""

    start: int | None
    stop: int | None
    capacity: int | None
    interval: int | None
    utc_offset: int
    align_clocks: bool
    shortest_call: int | None


class Request(NamedTuple):
    """How to read a run. `load` explains each field."""

    nodes: str | int | Iterable[int] | None = None
    start_ns: int | None = None
    stop_ns: int | None = None
    threads: int | None = None
    capacity: int | str | None = None
    interval: float | None = None
    timezone: str | None = None
    align_clocks: bool | None = None
    call_threshold_ns: int | None = None
    client: Any = None
    shared_folder: Any = None

    def settled(self) -> "Request":
        """The same, checked, and with each value in one plain form."""
        capacity = (
            units.parse_size(self.capacity) if isinstance(self.capacity, str) else self.capacity
        )
        if capacity is not None and not 0 < capacity < 2**60:
            raise UsageError("the capacity must be above 0 and below 1 EiB")
        if self.interval is not None and not 1e-6 <= self.interval <= 1e7:
            raise UsageError("the interval must be a number of seconds above 0")
        return self._replace(
            nodes=None if self.nodes is None else parse_nodes(self.nodes),
            start_ns=_time(self.start_ns),
            stop_ns=_time(self.stop_ns),
            capacity=None if capacity is None else int(capacity),
            call_threshold_ns=_time(self.call_threshold_ns),
        )

    def lasting(self) -> dict[str, Any]:
        """The choices of a settled request that a stored run keeps."""
        return {key: getattr(self, key) for key in _LASTING if getattr(self, key) is not None}

    def over(self, stored: dict[str, Any]) -> "Request":
        """A settled request, with a stored run's choices where it makes none."""
        usable = {
            key: stored[key] for key, kind in _LASTING.items() if isinstance(stored.get(key), kind)
        }
        return self._replace(**usable | self.lasting()).settled()

    def link_options(self, utc_offset: int) -> LinkOptions:
        """A settled request, for the core."""
        return LinkOptions(
            self.start_ns,
            self.stop_ns,
            None if self.capacity is None else int(self.capacity),
            None if self.interval is None else round(self.interval * 1e9),
            utc_offset,
            bool(self.align_clocks),
            self.call_threshold_ns,
        )


def _time(nanoseconds: float | None) -> int | None:
    if nanoseconds != nanoseconds:
        raise UsageError("a time must be a number")
    return None if nanoseconds is None else round(max(-(2**61), min(nanoseconds, 2**61)))
