"""The summary that `--json` prints. Its keys are the tables' own column names."""

from typing import Any

from profview.reporters import busy_host, steps
from profview.reporters.lines import TOP_LINES
from profview.tables import Tables

SCHEMA = 1


def summary(tables: Tables) -> dict[str, Any]:
    """The run's main results as plain data."""
    return {
        "schema": SCHEMA,
        "run": {**tables.row("run"), "nodes_loaded": tables["nodes"].column("node")},
        "files": tables.rows("files"),
        "counts": tables.row("counts"),
        "memories": tables.rows("memories"),
        "memory_overview": tables.rows("memory_overview"),
        "processor_overview": tables.rows("processor_overview"),
        "channel_overview": tables.rows("channel_overview"),
        "diagnostics": tables.rows("diagnostics"),
        "findings": tables.all_findings(),
        "steps": steps.totals(tables),
        "busy_host": busy_host.worst(tables),
        "top_lines": tables.lines(TOP_LINES),
        "top_functions": tables.rows("functions", limit=TOP_LINES),
        "threads": tables.rows("threads"),
        "wall_time": tables.rows("wall_time"),
    }
