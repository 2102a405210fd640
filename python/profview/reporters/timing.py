"""The tables of where the time went, and of the critical path."""

from collections.abc import Sequence

from profview import units
from profview.reporters import terms
from profview.reporters.plots import path
from profview.reporters.table_model import Column, TableModel, quantity, unless_zero
from profview.tables import Row, Tables, grouped

MAX_MATRIX_NODES = 8
_TITLES = {
    "task": "Tasks",
    "gpu": "Tasks' kernels",
    "application": "Application ranges",
    "runtime": "runtime",
    "mapper": "Mapper calls",
}
_DROP_ORDER = {"total": 0, "running": 0, "mean": 1, "deviation": 4, "min": 3, "max": 2}
_DURATIONS = [
    quantity("count", "count"),
    *(
        quantity(name, f"{name}_ns", units.duration, drop_order)
        for name, drop_order in _DROP_ORDER.items()
    ),
]


def statistics(tables: Tables, rows: Sequence[Row], limit: int) -> list[TableModel]:
    """One table for each category, from rows of the statistics."""
    table_models = []
    categories = grouped(rows, "category")
    for category, title in _TITLES.items():
        group = categories.get((category,), [])
        same_name = grouped(group, "name")
        shown = [
            row | {"label": _label(tables, row, same_name[row["name"],])} for row in group[:limit]
        ]
        first = Column(units.capitalized(terms.word(tables, title)), "label")
        table_models.append(TableModel([first, *_DURATIONS], shown, len(group)))
    return table_models


def _label(tables: Tables, row: Row, same_name: list[Row]) -> str:
    """A row's name, with whatever tells it from the other rows of that name."""
    if row["name"] is None:
        return terms.name(tables, row["source"] or path.NO_SOURCE)
    keys = ("variant", "mapper", "mapper_processor", "node")
    marks = [
        f"{terms.process(tables)} {row[key]}" if key == "node" else str(row[key])
        for key in keys
        if any(other.get(key) != row.get(key) for other in same_name)
    ]
    name = terms.running_task(tables, row["name"])
    return f"{name} ({', '.join(marks)})" if marks else name


def costliest_first(tables: Tables, rows: Sequence[Row]) -> list[Row]:
    """Sort statistics by source line as `lines` is sorted: by cost without warm-up."""
    places = {source: at for at, source in enumerate(tables["lines"].column("source"))}
    return sorted(rows, key=lambda row: places.get(row["source"], len(places)))


def sources(tables: Tables, rows: Sequence[Row], limit: int) -> TableModel:
    """Running times by source line, with a column for each category, beside cost and warm-up."""
    extras = {"cost_ns": "cost", "warm_up_ns": "warm-up"}
    lines = []
    for (source,), group in grouped((row for row in rows if row["source"]), "source").items():
        line = dict.fromkeys([*extras, *_TITLES]) | {"source": source}
        for row in tables.where("lines", "source", source):
            line |= {key: row[key] or None for key in extras}
        lines.append(line | {row["category"]: row["running_ns"] for row in group})
    categories = {key: terms.word(tables, units.kind(key)) for key in _TITLES}
    headers = {"cost_ns": "cost"} | categories | extras
    columns = [
        quantity(header, key, units.duration, drop_order=0 if key in ("cost_ns", "task") else at)
        for at, (key, header) in enumerate(headers.items())
        if any(line[key] for line in lines)
    ]
    return TableModel(
        [Column("Source lines", "source", terms.names(tables)), *columns], lines[:limit], len(lines)
    )


def channels(tables: Tables, limit: int) -> TableModel:
    """The channels that carried the most."""
    columns = [
        Column(terms.word(tables, "channels").title(), "name", terms.names(tables)),
        quantity("transfers", "transfers", drop_order=1),
        quantity("bytes", "bytes", units.size),
        quantity("busy", "busy_ns", units.duration, drop_order=2),
        quantity("while busy", "bytes_per_second", units.rate),
    ]
    rows = tables.rows("channels", largest="bytes", limit=limit)
    return TableModel(columns, rows, len(tables["channels"]))


def traffic(tables: Tables, limit: int) -> TableModel:
    """The bytes from node to node: a matrix if that is small, and else the largest pairs."""
    table, noun = tables["node_traffic"], terms.process(tables)
    title = f"{noun.title()} to {noun}"
    nodes = sorted({*table.column("src_node"), *table.column("dst_node")})
    if len(nodes) > MAX_MATRIX_NODES:
        rows = [
            row | {"pair": f"{row['src_node']} → {row['dst_node']}"}
            for row in table.rows(largest="bytes", limit=limit)
        ]
        columns = [
            Column(title, "pair"),
            quantity("copies", "copies"),
            quantity("bytes", "bytes", units.size),
        ]
        return TableModel(columns, rows, len(table))
    sizes = {(row["src_node"], row["dst_node"]): row["bytes"] for row in table.rows()}
    rows = [
        {"from": f"from {source}"} | {str(node): sizes.get((source, node)) for node in nodes}
        for source in nodes
    ]
    columns = [
        Column(title, "from"),
        *(quantity(f"to {node}", str(node), units.size) for node in nodes),
    ]
    return TableModel(columns, rows if len(nodes) > 1 else [])


def nodes(tables: Tables, limit: int) -> TableModel:
    """The most loaded nodes, with their clocks."""
    clocks = {
        row["node"]: row | {"offset_ns": None} if row["method"] == "none" else row
        for row in tables.rows("clocks")
    }
    rows = [
        row | clocks[row["node"]]
        for row in tables.rows("node_loads", largest="task_ns", limit=limit)
    ]
    columns = [
        Column(f"{terms.process(tables).title()}s", "node"),
        quantity("tasks", "tasks"),
        quantity("in tasks", "task_ns", units.duration),
        quantity(
            "of the mean", "imbalance", lambda share: f"{share:.0%}" if share else units.MISSING
        ),
        quantity("clock offset", "offset_ns", units.duration),
        quantity("drift", "drift_ppm", lambda ppm: f"{ppm:+.0f} ppm" if ppm else units.MISSING),
    ]
    return TableModel(columns, rows if len(clocks) > 1 else [], len(tables["node_loads"]))


def messages(row: Row) -> TableModel:
    """The one row of `messages`."""
    columns = [
        quantity("Messages", "count"),
        quantity("median", "median_ns", units.duration),
        quantity("99% within", "p99_ns", units.duration),
        quantity("max", "max_ns", units.duration),
        quantity(
            f"over {units.duration(row['slow_ns'])}",
            "slow",
            lambda slow: units.percent(slow / row["count"]),
        ),
        quantity("early as logged", "received_before_sent", drop_order=1),
        quantity("early aligned", "received_before_sent_aligned", drop_order=1),
    ]
    return TableModel(columns, [row] * bool(row["count"]))


def critical_path(tables: Tables, limit: int) -> list[TableModel]:
    """The path by kind and by source line, what it waited for, and its longest segments."""
    totals = tables.rows("critical_path_totals")
    times = {kind: sum(row[f"{kind}_ns"] for row in totals) for kind in path.COLOURS}
    length, names = sum(times.values()), terms.path_kinds(tables)
    longest_first = sorted(filter(times.__getitem__, times), key=lambda kind: -times[kind])
    kinds = [
        {"kind": names[kind], "duration_ns": times[kind], "share": times[kind] / length}
        for kind in longest_first
    ]
    parts = [
        quantity("time", "duration_ns", units.duration),
        quantity("share", "share", units.percent),
    ]
    by_kind = [
        unless_zero(names[kind], f"{kind}_ns", drop_order=drop_order)
        for drop_order, kind in enumerate(longest_first, 1)
        if kind not in path.PHASES
    ]
    source = Column("Line or operation", "source", terms.names(tables, path.NO_SOURCE))
    lines = _without_phases(totals, length)
    waits = [row | {"share": row["duration_ns"] / length} for row in path.processor_waits(tables)]
    waited = [
        Column("Waited for", "waited_for"),
        Column("which meanwhile ran", "meanwhile", terms.names(tables)),
        quantity("waits", "count", drop_order=1),
    ]
    longest = [
        row
        | {"kind": names[row["kind"]] + " (guess)" * row["guess"]}
        | {"source": None if row["source"] == row["name"] else row["source"]}
        for row in tables.rows("critical_path", largest="duration_ns", limit=limit)
    ]
    segment = [
        Column("Longest stretches", "name", terms.names(tables)),
        Column("kind", "kind"),
        quantity(terms.process(tables), "node", drop_order=2),
        quantity("from", "start_ns", units.duration, drop_order=1),
        quantity("for", "duration_ns", units.duration),
        Column("source", "source", terms.names(tables)),
    ]
    return [
        TableModel([Column("By kind", "kind"), *parts], kinds),
        TableModel([source, *parts, *by_kind], lines[:limit], len(lines)),
        TableModel([*waited, *parts], waits[:limit], len(waits)),
        TableModel(segment, longest, len(tables["critical_path"])),
    ]


def _without_phases(totals: Sequence[Row], length: int) -> list[Row]:
    """The path's totals less start-up, warm-up and shutdown, the longest first."""
    rows = [
        row | {"duration_ns": time, "share": time / length}
        for row in totals
        if (time := row["duration_ns"] - sum(row[f"{kind}_ns"] for kind in path.PHASES))
    ]
    return sorted(rows, key=lambda row: -row["duration_ns"])
