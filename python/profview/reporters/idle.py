"""What reports say of why the processors were idle."""

from collections import Counter

from profview import units
from profview.reporters import terms
from profview.reporters.table_model import Column, TableModel, quantity
from profview.tables import Row, Tables

MAX_ROWS = 4
# A smaller share of the processors' time gets no row in the summary.
MIN_SHARE = 0.02
# The causes whose place is what to change, and how the two are joined.
_WITH_PLACE = {
    "own_code": "{cause} after {place}",
    "wait": "{cause} after {place}",
    "mapper": "{cause}, for {place}",
    "copy": "{cause} for {place}",
    "imbalance": "{cause} in {place}",
    "serialized": "the turns of {place}",
    "task": "task {place}",
}


def label(tables: Tables, row: Row) -> str:
    """A row of `idle` in words: its cause, with its place where that is what to change."""
    cause = terms.idle_causes(tables)[row["cause"]]
    if row["cause"] == "wait" and row["source"]:
        return f"{cause} at {row['source']}"
    # The author of a Legate program knows its lines, and not the library's tasks.
    place = (terms.is_legate(tables) and row["source"]) or row["task"] or row["source"]
    if not place or row["cause"] not in _WITH_PLACE:
        return cause
    return _WITH_PLACE[row["cause"]].format(cause=cause, place=terms.name(tables, place))


def shares(tables: Tables, kind: Row, table: str = "typical_idle") -> Counter[tuple[str, str]]:
    """The share of a kind of processor's time that it was idle, by label and cause."""
    found: Counter[tuple[str, str]] = Counter()
    for row in tables.where(table, "kind", kind["kind"]):
        found[label(tables, row), row["cause"]] += row["share"]
    return found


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
    largest = shares(tables, kind).most_common(MAX_ROWS)
    rows = [{"name": name, "share": share} for (name, _), share in largest if share >= MIN_SHARE]
    title = f"{units.kind(kind['kind'])} idle time, by cause"
    columns = [Column(title, "name"), quantity("share", "share", units.percent)]
    return TableModel(columns, rows)
