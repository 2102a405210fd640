"""Decides how many threads read a run, and whether its records stay in memory or go to disk."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from profview import resources
from profview.inputs import Input
from profview.read.options import ReadOptions

if TYPE_CHECKING:
    from profview.dask.workers import Workers

# Which records to keep. Each level adds to the one before: what the summary's metrics need; what
# describes single tasks and copies; the event graph if there is room; the event graph in any case.
# "events if small" is "events" for a run that `is_small`, and "metrics" for any other.
DetailLevel = Literal["metrics", "items", "events if they fit", "events", "events if small"]
# A run in memory takes about this many times the bytes of its Parquet files.
_MEMORY_PER_PARQUET_BYTE = 8
# The records that a report keeps. It makes few passes, so spilling the rest costs it little.
REPORT_BYTES = 8 << 20
# A run is small up to this size unpacked, or about 1.7 million records. The timeline of a larger
# one would not fit in its page, even without Legion's internals, and would take seconds to write.
_SMALL_BYTES, _UNPACKED_PER_PACKED_BYTE = 100 << 20, 5


class Plan(NamedTuple):
    """How the core is to read a run."""

    detail: bool
    events: bool
    nodes: list[int] | None
    columns: list[str] | None
    shortest_call: int | None
    threads: int
    available_bytes: int
    kept_bytes: int | None
    """The records to keep in memory, if not all. The other nodes are spilled to `scratch`."""
    spill: bool
    """Whether even a few nodes are too large, so that their pages go to `scratch` at once."""
    scratch: str
    submit: "Workers | None"


def is_small(inputs: Sequence[Input]) -> bool:
    """Whether reading all of a run's records takes about a second. A pipe may hold any amount."""
    size = 0
    for found in inputs:
        if not (found.parquet_folder or os.path.isfile(found.path)):
            return False
        is_packed = found.parquet_folder or found.path.endswith(".gz")
        size += found.file_stamp()[0] * (_UNPACKED_PER_PACKED_BYTE if is_packed else 1)
    return size <= _SMALL_BYTES


def kept_bytes(
    sizes: Sequence[int], threads: int, available: int, level: DetailLevel
) -> int | None:
    """The bytes of records to keep in memory, or None for all.

    Each thread holds a node in memory anyway, so spilling starts above 2 files a thread. Then a
    report keeps `REPORT_BYTES`, and no run more than an eighth of the `available` memory. If the
    scratch file cannot be written, the core keeps the records in memory after all.
    """
    if len(sizes) <= 2 * threads:
        return None
    # The small files beside a few logs, as in a recording, are no reason to spill those.
    is_wide = sum(sizes) > 2 * threads * max(sizes) or not any(sizes)
    return min(REPORT_BYTES, available // 8) if is_wide and level == "metrics" else available // 8


def plans(
    inputs: Sequence[Input], options: ReadOptions, level: DetailLevel, workers: "Workers | None"
) -> list[Plan]:
    """The plans for `inputs`, from the fastest to the one that needs the least memory.

    Each thread holds one node's records, whose size is known only after reading. So each further
    plan has 25% of the threads. A pipe cannot be read twice, and gets only the first plan.
    """
    counts = [resources.threads(options.threads)]
    if not workers and all(found.parquet_folder or os.path.isfile(found.path) for found in inputs):
        while (busy := min(counts[-1], len(inputs))) > 1:
            counts.append(max(1, busy // 4))
    sizes = sorted(found.file_stamp()[0] for found in inputs)
    needs = [_MEMORY_PER_PARQUET_BYTE * size for size in sizes]
    available = resources.available_bytes()
    parquet_folder = next((found.parquet_folder for found in inputs if found.parquet_folder), None)
    # A run that needs Parquet or a cluster may be far larger than memory. A gzipped log is about
    # as large as its Parquet files.
    is_large = bool(parquet_folder or workers) and sum(needs) > available
    # Beside their source where that is a folder of ours, since /tmp is often memory.
    scratch = (
        parquet_folder
        if parquet_folder and os.access(parquet_folder, os.W_OK)
        else os.environ.get("TMPDIR") or "/tmp"
    )
    return [
        Plan(
            detail=level != "metrics",
            events=level == "events" or (level == "events if they fit" and not is_large),
            nodes=options.nodes,
            columns=options.columns,
            shortest_call=options.call_threshold_ns,
            threads=threads,
            available_bytes=available,
            kept_bytes=kept_bytes(sizes, threads, available, level),
            spill=is_large and not workers and sum(needs[-2 * threads :]) > available,
            scratch=workers.folder if workers else scratch,
            submit=workers,
        )
        for threads in counts
    ]
