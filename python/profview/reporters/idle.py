"""What reports say of why the processors were idle."""

from collections import Counter

from profview import units
from profview.reporters.table_model import Column, TableModel, quantity
from profview.tables import Row, Tables

MAX_ROWS = 4
# A smaller share of the processors' time gets no row in the summary.
MIN_SHARE = 0.02
# Each cause in words, and the same for one that has a place.
CAUSES = {
    "own_code": ("your own code", "your own code after {}"),
    "wait": ("a wait of the program", "the program's wait after {}"),
    "dependence_analysis": ("dependence analysis", None),
    "mapper": ("the mapper", "the mapper, for {}"),
    "runtime": ("the runtime", None),
    "copy": ("copies", "copies for {}"),
    "network": ("the network", None),
    "imbalance": ("longer points", "longer points of {}"),
    "serialized": ("tasks that take turns", "the turns of {}"),
    "task": ("other tasks", "task {}"),
    "no_work": ("no task to run", None),
    "unknown": ("an unknown cause", None),
}


def label(row: Row) -> str:
    """A row of `idle` in words: its cause, with its place where that is what to change."""
    alone, with_place = CAUSES[row["cause"]]
    if row["cause"] == "wait" and row["source"]:
        return f"the program's wait at {row['source']}"
    place = row["task"] or row["source"]
    return with_place.format(place) if with_place and place else alone


def main_kind(tables: Tables, table: str = "typical_efficiency") -> Row | None:
    """The efficiencies of the kind of processor that the findings judge."""
    return next((row for row in tables.rows(table) if row["is_main"]), None)


def efficiencies(kind: Row) -> str:
    """The three factors of a kind of processor's busy share."""
    keys = ("load_balance", "serialization", "transfer")
    return ", ".join(f"{key.replace('_', ' ')} {units.percent(kind[key])}" for key in keys)


def sentence(tables: Tables) -> str | None:
    """The efficiencies, where several processors share the work."""
    if not (kind := main_kind(tables)) or kind["processors"] < 2:
        return None
    busy = units.percent(kind["efficiency"])
    return f"The processors that run tasks were {busy} efficient: {efficiencies(kind)}."


def top(tables: Tables) -> TableModel | None:
    """What the main kind of processor waited for most."""
    if not (kind := main_kind(tables)):
        return None
    shares: Counter[str] = Counter()
    for row in tables.rows("typical_idle"):
        if row["kind"] == kind["kind"]:
            shares[label(row)] += row["share"]
    largest = shares.most_common(MAX_ROWS)
    rows = [{"name": name, "share": share} for name, share in largest if share >= MIN_SHARE]
    title = f"{units.kind(kind['kind'])} idle time, by cause"
    columns = [Column(title, "name"), quantity("share", "share", units.percent)]
    return TableModel(columns, rows)
