"""The tables and sentences that back up the findings about memory."""

from profview import units
from profview.reporters import terms
from profview.reporters.findings import unknown_ending
from profview.reporters.plots import addresses
from profview.reporters.table_model import Column, TableModel, quantity
from profview.tables import Row, Tables, grouped
from profview.text import printable

MAX_FAILURES = 3
WIDEST_PICTURE = 72

_SUPERSEDED = {"bytes_per_step": "bytes_per_second", "full_at_step": "time_to_full_ns"}
_VARIABLE_MEMORIES = {"legate": "in Legate", "gpu": "on the GPU", "host": "on the host"}
_MIN_VARIABLE_BYTES = 1 << 20
_SHARES = [quantity("bytes", "bytes", units.size), quantity("share", "share", units.percent)]


def all_clear(tables: Tables) -> str:
    """Sentences that say that no leak or crash was found, and what the logs cannot show."""
    if tables.row("run")["died_unexplained"]:
        return unknown_ending(tables) or "The files do not show whether memory ran out."
    complete, needs = tables.row("run")["complete"], tables.rows("memory_needs")
    texts = {row["kind"] for row in tables.rows("memories") if row["id"] in tables.text_memories}
    found = "was found" if complete else "shows in the logs that were passed"
    sentences = [f"No leak and no failed allocation {found}."]
    if len(tables["nodes"]) or "arrays" in texts:
        covers = f"That covers {terms.runtime(tables)}'s own memories"
        sentences.append(
            f"{covers} and those of the text logs."
            if texts - {"arrays"}
            else f"{covers} only. To see Python's objects, MPI and other "
            "libraries, pass samples from `ps` or `nvidia-smi` too."
        )
    if any(row["drops"] == "inferred" for row in needs):
        sentences.append(
            "The profile shows how many arrays were dropped but not which, so it can miss a leak. "
            "A recording by `profview record` names each of them."
        )
    if "arrays" in texts:
        sentences.append("Legate's log alone leaves out outputs of unknown size.")
    if complete and needs and all(row["held_peak_bytes"] is None for row in needs):
        sentences.append(
            "Plain Legion, and Legate before 25.03, do not log what the program drops, so this "
            "profile cannot tell the bytes that it holds from those that are kept for it."
        )
    return " ".join(sentences)


def failures(tables: Tables) -> list[Row]:
    """The failed allocations that the first few findings are about."""
    behind = [at for at in tables["findings"].column("failure") if at is not None][:MAX_FAILURES]
    rows = tables.rows("failures", limit=max(behind, default=-1) + 1)
    return [rows[at] for at in behind]


def failure_holders(tables: Tables, failure: Row, limit: int) -> TableModel:
    """Who held a memory when an allocation in it failed."""
    rows = tables.where("failure_holders", "failure", failure["id"])
    title = f"In {terms.name(tables, failure['name'])} at the failure"
    return TableModel(_holder_columns(tables, title), rows[:limit], len(rows))


def _holder_columns(tables: Tables, title: str) -> list[Column]:
    count = quantity(terms.word(tables, "instances"), "instances", drop_order=2)
    return [Column(title, "holder", terms.names(tables, "(unknown)")), *_SHARES, count]


def address_picture(tables: Tables, failure: Row, room: int) -> list[str]:
    """The address space and the request in two lines of `room` cells, if addresses are known."""
    used = addresses.used_segments(tables, failure["id"])
    if not used:
        return []
    end, request = used[-1]["stop"], failure["requested_bytes"] or 0
    size = f" {units.size(request)}"
    width = max(min(WIDEST_PICTURE, room - len("request ")), len(size) + 1)
    cell = max((end + (failure["outside_bytes"] or 0)) / width, request / (width - len(size)))
    shades = []
    for at in range(round(end / cell)):
        held = sum(
            max(0, min(part["stop"], (at + 1) * cell) - max(part["start"], at * cell))
            for part in used
        )
        shades.append("█" if held >= cell / 2 else "·")
    return [
        f"in use  {''.join(shades).ljust(width, '·')}",
        f"request {'█' * max(1, round(request / cell))}{size}",
    ]


def holders(tables: Tables, held: list[Row], limit: int) -> list[TableModel]:
    """One table for each memory in `held`, which has the columns of `peak_holders`."""
    table_models = []
    for (name, time), rows in grouped(held, "name", "time_ns").items():
        total = units.size(sum(row["bytes"] for row in rows))
        title = f"{total} in {terms.name(tables, name)} at {units.duration(time)}"
        columns = _holder_columns(tables, title)
        if any(row["idle_bytes"] is not None for row in rows):
            columns.append(quantity("idle", "idle_bytes", units.size, drop_order=1))
        table_models.append(TableModel(columns, rows[:limit], len(rows)))
    return table_models


def variables(tables: Tables, limit: int) -> list[TableModel]:
    """A recorded program's largest variables in each kind of memory, in its fullest process."""
    peaks = grouped(tables.where("variables", "moment", "peak"), "memory", "host", "pid")
    totals = {key: sum(row["bytes"] for row in rows) for key, rows in peaks.items()}
    table_models = []
    for memory, place in _VARIABLE_MEMORIES.items():
        key = max((key for key in totals if key[0] == memory), key=totals.__getitem__, default=None)
        if key is None or totals[key] < _MIN_VARIABLE_BYTES:
            continue
        rows = [row | {"variable": _variable(row), "kind": _kind(row)} for row in peaks[key]]
        whose = "" if rows[0]["rank"] is None or memory == "legate" else f", rank {rows[0]['rank']}"
        title = f"Variables: {units.size(totals[key])} {place}{whose}"
        columns = [
            Column(title, "variable", printable),
            *_SHARES,
            quantity("arrays", "arrays", drop_order=2),
            Column("kind", "kind", drop_order=3),
        ]
        if any(row["source"] for row in rows):
            columns.append(Column("filled at", "source", drop_order=1))
        table_models.append(TableModel(columns, rows[:limit], len(rows)))
    return table_models


def _variable(row: Row) -> str:
    return f"{row['variable']} in {row['function']}" if row["function"] else str(row["variable"])


def _kind(row: Row) -> str:
    bound = f", at most {row['bound']:,}" if row["bound"] else ""
    content = f" of {row['through']}s" if row["through"] and row["items"] else ""
    return f"{row['kind']}{content}{bound}"


def headroom(tables: Tables, rows: list[Row], limit: int) -> TableModel:
    """Held and cached bytes against capacity, from rows of `memory_needs`.

    An incomplete run has none: its peaks are lower bounds, and would promise too much room.
    """
    complete = tables.row("run")["complete"]
    rows = [row for row in rows if complete and (row["capacity_bytes"] or row["cached_peak_bytes"])]
    columns = [
        Column("Headroom", "name", terms.names(tables)),
        quantity("peak", "peak_bytes", units.size),
    ]
    if any(row["held_peak_bytes"] is not None for row in rows):
        columns.append(quantity("most held", "held_peak_bytes", units.size, drop_order=1))
        columns.append(quantity("most cached", "cached_peak_bytes", units.size, drop_order=2))
    columns.append(quantity("capacity", "capacity_bytes", units.size))
    columns.append(quantity("headroom", "headroom_bytes", units.size))
    return TableModel(columns, rows[:limit], len(rows))


def held_arrays(tables: Tables, rows: list[Row], limit: int) -> TableModel:
    """The most that the program held by Legate's log alone, from rows of `memories`."""
    rows = [row for row in rows if row["kind"] == "arrays"]
    columns = [
        Column("By Legate's log", "name", terms.names(tables)),
        quantity("most held", "peak_bytes", units.size),
        quantity("at", "peak_ns", units.duration),
    ]
    return TableModel(columns, rows[:limit], len(rows))


def needs(tables: Tables, rows: list[Row], limit: int) -> TableModel:
    """The bytes that were needed and those that lay idle, from rows of `memory_needs`."""
    columns = [
        Column("Needed or idle", "name", terms.names(tables)),
        quantity("peak", "peak_bytes", units.size),
        quantity("enough (estimate)", "needed_peak_bytes", units.size),
        quantity("idle", "idle_byte_seconds", lambda value: f"{units.size(value)}·s", drop_order=1),
        quantity("waited", "allocation_wait_ns", units.duration, drop_order=2),
        quantity("padding", "padding_bytes", units.size, drop_order=3),
    ]
    return TableModel(columns, rows[:limit], len(rows))


def heap(rows: list[Row], limit: int) -> TableModel:
    """What each line had allocated and not freed, from rows of `heap`."""
    shown = [
        row
        | {
            "place": row["source"] or row["function"] or row["library"] or "(unknown)",
            "through": row["call"] or row["library"] if row["source"] else None,
        }
        for row in rows[:limit]
    ]
    columns = [Column("Heap (estimates)", "place")]
    if len({row["name"] for row in rows}) > 1:
        columns.append(Column("process", "name", drop_order=2))
    if any(row["through"] for row in shown):
        columns.append(Column("through", "through", drop_order=3))
    columns += [
        quantity("peak", "peak_bytes", units.size),
        quantity("±", "peak_error_bytes", units.size, drop_order=4),
        quantity("blocks", "peak_blocks", drop_order=5),
        quantity("at the end", "last_bytes", units.size, drop_order=1),
    ]
    return TableModel(columns, shown, len(rows))


def trends(tables: Tables, rows: list[Row], limit: int) -> TableModel:
    """The verdicts in rows of `growth`, without Legion's lines whose memory stays level."""
    rows = [
        row for row in rows if row["verdict"] != "level" or row["memory"] in tables.text_memories
    ]
    # A figure by the step says more than one by the clock, and there is no room for both.
    for by_step, by_clock in _SUPERSEDED.items():
        rows = [row if row[by_step] is None else row | {by_clock: None} for row in rows]
    columns = [Column("Trends", "name", terms.names(tables))]
    if any(row["source"] for row in rows):
        columns.append(Column("source", "source", terms.names(tables)))
    columns += [
        Column("verdict", "verdict"),
        quantity("steps", "steps", drop_order=4),
        quantity("gained", "bytes", units.size),
    ]
    extras = [
        quantity("a step", "bytes_per_step", units.size, drop_order=1),
        quantity("rate", "bytes_per_second", units.rate, drop_order=1),
        quantity("a sample", "bytes_per_sample", units.size, drop_order=5),
        quantity("full at step", "full_at_step", drop_order=2),
        quantity("full in", "time_to_full_ns", units.duration, drop_order=2),
        Column("confidence", "confidence", drop_order=3),
    ]
    columns += [column for column in extras if any(row[column.key] is not None for row in rows)]
    return TableModel(columns, rows[:limit], len(rows))
