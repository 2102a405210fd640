"""The page's long tables. Each shows its largest rows, so a page stays small on any machine."""

from profview import units
from profview.reporters import lines, memory
from profview.reporters.table_model import Column, Listing, figure
from profview.tables import Tables

MOST_ROWS = 500

_MEMORIES = [
    Column("Memory", "name"),
    Column("Id", "id"),
    Column("Capacity model", "capacity_model"),
    figure("Instances", "instances"),
    figure("Peak", "peak_bytes", units.size),
    figure("Capacity", "capacity_bytes", units.size),
    figure("Used", "peak_utilization", units.percent),
    figure("Peak at", "peak_ns", units.duration),
    figure("Mean", "mean_bytes", units.size),
]
_PROCESSORS = [
    Column("Processor", "name"),
    Column("Id", "id"),
    figure("Tasks", "tasks"),
    figure("Meta tasks", "meta_tasks"),
    figure("Busy for", "busy_ns", units.duration),
    figure("Busy", "utilization", units.percent),
    figure("Device busy", "device_utilization", units.percent),
]
_TASKS = [
    Column("Task", "name"),
    figure("Runs", "count"),
    figure("Busy for", "running_ns", units.duration),
    figure("On GPU", "gpu_duration_ns", lambda ns: units.duration(ns or None)),
]
_CHANNELS = [
    Column("Channel", "name"),
    figure("Transfers", "transfers"),
    figure("Bytes", "bytes", units.size),
    figure("Busy for", "busy_ns", units.duration),
    figure("While busy", "bytes_per_second", units.rate),
]
_FILES = [
    Column("File", "path"),
    figure("Node", "node"),
    Column("Format", "format"),
    figure("Records", "records"),
    Column("Status", "status"),
    Column("Detail", "detail"),
]


def listings(tables: Tables) -> list[Listing]:
    """The long tables that have rows."""

    def largest(title: str, name: str, columns: list[Column], key: str | None) -> Listing:
        rows = tables.rows(name, largest=key, limit=MOST_ROWS)
        return Listing(title, columns, rows, len(tables[name]))

    needs = tables.rows("memory_needs", largest="peak_bytes")
    every = [
        largest("Memories", "memories", _MEMORIES, "peak_bytes"),
        memory.headroom(tables, needs, MOST_ROWS),
        memory.needs(needs, MOST_ROWS),
        memory.trends(tables, tables.rows("growth"), MOST_ROWS),
        lines.everything(tables, MOST_ROWS),
        largest("Processors", "processors", _PROCESSORS, "busy_ns"),
        largest("Tasks", "task_totals", _TASKS, None),
        largest("Channels", "channels", _CHANNELS, "bytes"),
        largest("Files", "files", _FILES, "offset"),
    ]
    return [listing for listing in every if listing.rows]
