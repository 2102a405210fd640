"""A run's tables as polars frames, with the columns that only Python adds."""

import polars as pl

from profview import units
from profview.errors import UsageError
from profview.tables import NAMED_IDS, Tables

# A table has a chunk for each node, and queries on many shorter ones are slow.
_SHORTEST_CHUNK = 4096
# The tables whose rows are the timeline's items, the usually short ones first, each with the
# column that names a row.
ITEM_TABLES = {
    "tasks": "name",
    "instances": "operation",
    "copies": "operation",
    "fills": "operation",
    "partitions": "operation",
    "meta_tasks": "name",
    "calls": "name",
}


def frame(tables: Tables, name: str) -> pl.DataFrame:
    """The table called `name`, with a name beside each id, and with the text of lines."""
    made = pl.DataFrame(tables[name])
    if made.n_chunks() > 1 + len(made) // _SHORTEST_CHUNK:
        made = made.rechunk()
    if name == "diagnostics" and (tables.job or tables.later_starts):
        return pl.DataFrame(tables.rows(name), made.schema)
    if name == "findings" and tables.later_starts:
        return pl.DataFrame(tables.all_findings(), made.schema)
    for column, targets in NAMED_IDS.get(name, {}).items():
        names = _names(tables, made[column], targets).alias(f"{column}_name")
        made.insert_column(made.get_column_index(column) + 1, names)
    if name == "lines":
        texts = [tables.texts.get(provenance) for provenance in made["provenance"]]
        made = made.with_columns(pl.Series("text", texts, pl.String))
    if name == "statements":
        texts = [tables.statement_text(row) for row in tables.rows(name)]
        made = made.with_columns(pl.Series("text", texts, pl.String))
    return made


def _names(tables: Tables, ids: pl.Series, targets: tuple[str, ...]) -> pl.Series:
    """The name of each of `ids`, from the first of the tables `targets` that has it."""
    names = pl.repeat(None, len(ids), dtype=pl.String, eager=True)
    wanted = ids.unique().implode()
    for target in targets:
        if names.null_count() == ids.null_count():
            break
        name = pl.col(ITEM_TABLES.get(target, "name")).alias("name")
        known = pl.DataFrame(tables[target]).select(pl.col("id").cast(ids.dtype), name)
        known = known.filter(pl.col("id").is_in(wanted)).unique("id", keep="first")
        if len(known):
            old, new = known["id"], known["name"]
            found = ids.replace_strict(old, new, default=None, return_dtype=pl.String)
            names = names.fill_null(found)
    return names


def extent(tables: Tables, item: int) -> tuple[int, int]:
    """When the item with this id starts and stops, on its processor's host and device alike."""
    run = tables.row("run")
    for name in ITEM_TABLES:
        for row in pl.DataFrame(tables[name]).filter(pl.col("id") == item).to_dicts():
            start = row.get("start_ns", row.get("ready_ns"))
            stop = row.get("stop_ns", row.get("destroy_ns"))
            start = run["start_ns"] if start is None else start
            stop = run["stop_ns"] if stop is None else stop
            return start, max(stop, row.get("gpu_stop_ns") or stop)
    raise UsageError(
        f"no item from {units.duration(run['start_ns'])} to {units.duration(run['stop_ns'])} has "
        f"the id {item}; take one from the `id` column of {', '.join(ITEM_TABLES)}"
    )
