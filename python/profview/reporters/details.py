"""The page's long tables. Each shows its largest rows, so a page stays small on any machine."""

from profview import units
from profview.reporters import functions, lines, memory
from profview.reporters.table_model import Column, TableModel, quantity, unless_zero
from profview.tables import Row, Tables

MAX_ROWS = 500

_MEMORIES = [
    Column("Memory", "name"),
    Column("Id", "id"),
    Column("Capacity model", "capacity_model"),
    quantity("Instances", "instances"),
    quantity("Peak", "peak_bytes", units.size),
    quantity("Capacity", "capacity_bytes", units.size),
    quantity("Used", "peak_utilization", units.percent),
    quantity("Peak at", "peak_ns", units.duration),
    quantity("Mean", "mean_bytes", units.size),
]
_PROCESSORS = [
    Column("Processor", "name"),
    Column("Id", "id"),
    quantity("Tasks", "tasks"),
    quantity("Meta tasks", "meta_tasks"),
    quantity("Busy for", "busy_ns", units.duration),
    quantity("Busy", "utilization", units.percent),
    quantity("Device busy", "device_utilization", units.percent),
]
_TASKS = [
    Column("Task", "name"),
    quantity("Runs", "count"),
    quantity("Busy for", "running_ns", units.duration),
    unless_zero("On GPU", "gpu_duration_ns"),
]
_CHANNELS = [
    Column("Channel", "name"),
    quantity("Transfers", "transfers"),
    quantity("Bytes", "bytes", units.size),
    quantity("Busy for", "busy_ns", units.duration),
    quantity("While busy", "bytes_per_second", units.rate),
]
_FILES = [
    Column("File", "path"),
    quantity("Node", "node"),
    Column("Format", "format"),
    quantity("Records", "records"),
    Column("Status", "status"),
    Column("Detail", "detail"),
]


def _without_own_capacity(row: Row) -> Row:
    """A dynamic memory's capacity is only its own peak, so it would always look full."""
    blank = {"capacity_bytes": None, "peak_utilization": None}
    return row | blank if row["capacity_model"] == "dynamic" else row


def table_models(tables: Tables) -> dict[str, TableModel]:
    """The long tables that have rows, by their titles."""

    def largest(name: str, columns: list[Column], key: str | None) -> TableModel:
        rows = tables.rows(name, largest=key, limit=MAX_ROWS)
        return TableModel(columns, rows, len(tables[name]))

    memories = largest("memories", _MEMORIES, "peak_bytes")
    needs = tables.rows("memory_needs", largest="peak_bytes")
    every = {
        "Memories": memories._replace(rows=list(map(_without_own_capacity, memories.rows))),
        "Headroom": memory.headroom(tables, needs, MAX_ROWS),
        "Needed or idle": memory.needs(needs, MAX_ROWS),
        "Heap": memory.heap(tables.rows("heap"), MAX_ROWS),
        "Trends": memory.trends(tables, tables.rows("growth"), MAX_ROWS),
        f"Cost of {lines.noun(tables)}": lines.everything(tables, MAX_ROWS),
        **functions.table_models(tables, MAX_ROWS),
        "Processors": largest("processors", _PROCESSORS, "busy_ns"),
        "Tasks": largest("task_totals", _TASKS, None),
        "Channels": largest("channels", _CHANNELS, "bytes"),
        "Files": largest("files", _FILES, "offset"),
    }
    return {title: table_model for title, table_model in every.items() if table_model.rows}
