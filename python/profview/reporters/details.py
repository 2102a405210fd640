"""The page's long tables. Each shows its largest rows, so a page stays small on any machine."""

from profview import units
from profview.reporters import functions, lines, memory, terms
from profview.reporters.table_model import Column, TableModel, plain, quantity, unless_zero
from profview.tables import Row, Tables

MAX_ROWS = 500


def _columns(tables: Tables) -> dict[str, list[Column]]:
    """The columns of each of the core's tables."""
    name = terms.names(tables)

    def header(legions: str) -> str:
        return units.capitalized(terms.word(tables, legions))

    return {
        "memories": [
            Column("Memory", "name", name),
            Column("Id", "id"),
            Column("Capacity model", "capacity_model", name),
            quantity(header("instances"), "instances"),
            quantity("Peak", "peak_bytes", units.size),
            quantity("Capacity", "capacity_bytes", units.size),
            quantity("Used", "peak_utilization", units.percent),
            quantity("Peak at", "peak_ns", units.duration),
            quantity("Mean", "mean_bytes", units.size),
        ],
        "processors": [
            Column("Processor", "name"),
            Column("Id", "id"),
            quantity("Tasks", "tasks"),
            quantity(header("meta tasks"), "meta_tasks"),
            quantity("Busy for", "busy_ns", units.duration),
            quantity("Busy", "utilization", units.percent),
            quantity("Device busy", "device_utilization", units.percent),
        ],
        "task_totals": [
            Column("Task", "name", lambda task: plain(terms.running_task(tables, task))),
            quantity("Runs", "count"),
            quantity("Busy for", "running_ns", units.duration),
            unless_zero("On GPU", "gpu_duration_ns"),
        ],
        "channels": [
            Column(header("channel"), "name", name),
            quantity("Transfers", "transfers"),
            quantity("Bytes", "bytes", units.size),
            quantity("Busy for", "busy_ns", units.duration),
            quantity("While busy", "bytes_per_second", units.rate),
        ],
        "files": [
            Column("File", "path"),
            quantity(terms.process(tables).title(), "node"),
            Column("Format", "format"),
            quantity("Records", "records"),
            Column("Status", "status"),
            Column("Detail", "detail"),
        ],
    }


def _without_own_capacity(row: Row) -> Row:
    """A dynamic memory's capacity is only its own peak, so it would always look full."""
    blank = {"capacity_bytes": None, "peak_utilization": None}
    return row | blank if row["capacity_model"] == "dynamic" else row


def table_models(tables: Tables) -> dict[str, TableModel]:
    """The long tables that have rows, by their titles."""
    columns = _columns(tables)

    def largest(name: str, key: str | None) -> TableModel:
        rows = tables.rows(name, largest=key, limit=MAX_ROWS)
        return TableModel(columns[name], rows, len(tables[name]))

    memories = largest("memories", "peak_bytes")
    processors = largest("processors", "busy_ns")
    named = [row | {"name": terms.processor(tables, row)} for row in processors.rows]
    needs = tables.rows("memory_needs", largest="peak_bytes")
    every = {
        "Memories": memories._replace(rows=list(map(_without_own_capacity, memories.rows))),
        "Headroom": memory.headroom(tables, needs, MAX_ROWS),
        "Needed or idle": memory.needs(tables, needs, MAX_ROWS),
        "Heap": memory.heap(tables.rows("heap"), MAX_ROWS),
        "Trends": memory.trends(tables, tables.rows("growth"), MAX_ROWS),
        f"Cost of {lines.noun(tables)}": lines.everything(tables, MAX_ROWS),
        **functions.table_models(tables, MAX_ROWS),
        "Processors": processors._replace(rows=named),
        "Tasks": largest("task_totals", None),
        terms.word(tables, "channels").title(): largest("channels", "bytes"),
        "Files": largest("files", "offset"),
    }
    return {title: table_model for title, table_model in every.items() if table_model.rows}
