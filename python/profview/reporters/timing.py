"""Where the time went and the critical path, as listings."""

from collections.abc import Sequence

from profview import units
from profview.reporters.plots import path
from profview.reporters.table_model import Column, Listing, figure
from profview.tables import Row, Tables, grouped
from profview.text import printable

MOST_MATRIX_NODES = 8
_TITLES = {
    "task": "Tasks",
    "gpu": "Tasks' kernels",
    "application": "Application ranges",
    "runtime": "Runtime",
    "mapper": "Mapper calls",
}
_SPARE = {"total": 0, "running": 0, "mean": 1, "deviation": 4, "min": 3, "max": 2}
_DURATIONS = [
    figure("count", "count"),
    *(figure(name, f"{name}_ns", units.duration, spare) for name, spare in _SPARE.items()),
]


def statistics(rows: Sequence[Row], most: int) -> list[Listing]:
    """One listing for each category, from rows of the statistics under any split."""
    listings = []
    categories = grouped(rows, "category")
    for category, title in _TITLES.items():
        own = categories.get((category,), [])
        namesakes = grouped(own, "name")
        shown = [row | {"label": _label(row, namesakes[row["name"],])} for row in own[:most]]
        listings.append(Listing(title, [Column(title, "label"), *_DURATIONS], shown, len(own)))
    return listings


def _label(row: Row, namesakes: list[Row]) -> str:
    """A row's name, with whatever tells it from its namesakes."""
    if row["name"] is None:
        return str(row["source"] or "(no source line)")
    keys = ("variant", "mapper", "mapper_processor", "node")
    marks = [
        f"{'node ' * (key == 'node')}{row[key]}"
        for key in keys
        if any(other.get(key) != row.get(key) for other in namesakes)
    ]
    return f"{row['name']} ({', '.join(marks)})" if marks else str(row["name"])


def costliest_first(tables: Tables, rows: Sequence[Row]) -> list[Row]:
    """Statistics by source in the order of `lines`, in which warm-up lifts no line."""
    places = {source: at for at, source in enumerate(tables["lines"].column("source"))}
    return sorted(rows, key=lambda row: places.get(row["source"], len(places)))


def sources(tables: Tables, rows: Sequence[Row], most: int) -> Listing:
    """Running times by source line, with a column for each category, beside cost and warm-up."""
    extras = {"cost_ns": "cost", "warm_up_ns": "warm-up"}
    lines = [
        {"source": source}
        | dict.fromkeys(extras)
        | {
            key: row[key] or None
            for row in tables.where("lines", "source", source)
            for key in extras
        }
        | dict.fromkeys(_TITLES)
        | {row["category"]: row["running_ns"] for row in own}
        for (source,), own in grouped(rows, "source").items()
        if source
    ]
    headers = {"cost_ns": "cost"} | {key: units.kind(key) for key in _TITLES} | extras
    columns = [
        figure(header, key, units.duration, spare=0 if key in ("cost_ns", "task") else at)
        for at, (key, header) in enumerate(headers.items())
        if any(line[key] for line in lines)
    ]
    return Listing(
        "Source lines", [Column("Source lines", "source"), *columns], lines[:most], len(lines)
    )


def channels(tables: Tables, most: int) -> Listing:
    """The channels that carried the most."""
    columns = [
        Column("Channels", "name"),
        figure("transfers", "transfers", spare=1),
        figure("bytes", "bytes", units.size),
        figure("busy", "busy_ns", units.duration, spare=2),
        figure("while busy", "bytes_per_second", units.rate),
    ]
    return Listing(
        "Channels",
        columns,
        tables.rows("channels", largest="bytes", limit=most),
        len(tables["channels"]),
    )


def traffic(tables: Tables, most: int) -> Listing:
    """The bytes from node to node: a matrix if that is small, and else the largest pairs."""
    table = tables["node_traffic"]
    nodes = sorted({*table.column("src_node"), *table.column("dst_node")})
    if len(nodes) > MOST_MATRIX_NODES:
        rows = [
            row | {"pair": f"{row['src_node']} → {row['dst_node']}"}
            for row in table.rows(largest="bytes", limit=most)
        ]
        columns = [
            Column("Node to node", "pair"),
            figure("copies", "copies"),
            figure("bytes", "bytes", units.size),
        ]
        return Listing("Node to node", columns, rows, len(table))
    sizes = {(row["src_node"], row["dst_node"]): row["bytes"] for row in table.rows()}
    rows = [
        {"from": f"from {source}"} | {str(node): sizes.get((source, node)) for node in nodes}
        for source in nodes
    ]
    columns = [
        Column("Node to node", "from"),
        *(figure(f"to {node}", str(node), units.size) for node in nodes),
    ]
    return Listing("Node to node", columns, rows if len(nodes) > 1 else [])


def nodes(tables: Tables, most: int) -> Listing:
    """The most loaded nodes, with their clocks."""
    clocks = {
        row["node"]: row | {"offset_ns": None} if row["method"] == "none" else row
        for row in tables.rows("clocks")
    }
    rows = [
        row | clocks[row["node"]]
        for row in tables.rows("node_loads", largest="task_ns", limit=most)
    ]
    columns = [
        Column("Nodes", "node"),
        figure("tasks", "tasks"),
        figure("in tasks", "task_ns", units.duration),
        figure(
            "of the mean", "imbalance", lambda share: f"{share:.0%}" if share else units.MISSING
        ),
        figure("clock offset", "offset_ns", units.duration),
        figure("drift", "drift_ppm", lambda ppm: f"{ppm:+.0f} ppm" if ppm else units.MISSING),
    ]
    return Listing("Nodes", columns, rows if len(clocks) > 1 else [], len(tables["node_loads"]))


def messages(row: Row) -> Listing:
    """The one row of `messages`."""
    columns = [
        figure("Messages", "count"),
        figure("median", "median_ns", units.duration),
        figure("99% within", "p99_ns", units.duration),
        figure("max", "max_ns", units.duration),
        figure(
            f"over {units.duration(row['slow_ns'])}",
            "slow",
            lambda slow: units.percent(slow / row["count"]),
        ),
        figure("early as logged", "received_before_sent", spare=1),
        figure("early aligned", "received_before_sent_aligned", spare=1),
    ]
    return Listing("Messages", columns, [row] * bool(row["count"]))


def critical_path(tables: Tables, most: int) -> list[Listing]:
    """The path by kind and by source line, what it waited for, and its longest stretches."""
    totals = tables.rows("critical_path_totals")
    times = {kind: sum(row[f"{kind}_ns"] for row in totals) for kind in path.KINDS}
    length = sum(times.values())
    kinds = [
        {"kind": kind, "duration_ns": time, "share": time / length}
        for kind, time in times.items()
        if time
    ]
    parts = [figure("time", "duration_ns", units.duration), figure("share", "share", units.percent)]
    by_kind = [
        figure(kind.replace("_", " "), f"{kind}_ns", lambda ns: units.duration(ns or None), spare)
        for spare, kind in enumerate(sorted(times, key=lambda kind: -times[kind]), 1)
        if times[kind] and kind not in path.PHASES
    ]
    source = Column("Line or operation", "source", lambda text: printable(text or path.NO_SOURCE))
    lines = _without_phases(totals, length)
    waits = [row | {"share": row["duration_ns"] / length} for row in path.processor_waits(tables)]
    waited = [
        Column("Waited for", "waited_for", lambda kind: printable(units.kind(kind))),
        Column("which meanwhile ran", "meanwhile"),
        figure("waits", "count", spare=1),
    ]
    longest = [*map(_briefly, tables.rows("critical_path", largest="duration_ns", limit=most))]
    stretch = [
        Column("Longest stretches", "name"),
        Column("kind", "kind"),
        figure("node", "node", spare=2),
        figure("from", "start_ns", units.duration, spare=1),
        figure("for", "duration_ns", units.duration),
        Column("source", "source"),
    ]
    return [
        Listing(
            "By kind",
            [Column("By kind", "kind", _kind), *parts],
            sorted(kinds, key=lambda row: -row["duration_ns"]),
        ),
        Listing("By source line", [source, *parts, *by_kind], lines[:most], len(lines)),
        Listing("Waited for", [*waited, *parts], waits[:most], len(waits)),
        Listing("Longest stretches", stretch, longest, len(tables["critical_path"])),
    ]


def _without_phases(totals: Sequence[Row], length: int) -> list[Row]:
    """The path's totals less start-up, warm-up and shutdown, the longest first."""
    rows = [
        row | {"duration_ns": time, "share": time / length}
        for row in totals
        if (time := row["duration_ns"] - sum(row[f"{kind}_ns"] for kind in path.PHASES))
    ]
    return sorted(rows, key=lambda row: -row["duration_ns"])


def _briefly(stretch: Row) -> Row:
    """A stretch in few words, since the names of the runtime's work are long."""
    kind = stretch["kind"].replace("_up", "-up").replace("_", " ")
    source = None if stretch["source"] == stretch["name"] else stretch["source"]
    return stretch | {"kind": kind + " (guess)" * stretch["guess"], "source": source}


def _kind(kind: str) -> str:
    return path.KINDS[kind][0]
