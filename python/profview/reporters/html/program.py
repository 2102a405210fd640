"""The data for the viewer's source pane: the statements that have costs, with those costs."""

import base64
import json
import zlib
from typing import Any

from profview.reporters.html.statements import excerpt
from profview.tables import Row, Tables, grouped
from profview.text import printable

_METRICS = (
    *("cost_ns", "share", "tasks", "task_ns", "runtime_ns", "own_ns", "warm_up_ns"),
    *("stalls", "stall_ns", "copies", "copy_bytes", "written_bytes", "held_bytes"),
)


def _placed(tables: Tables, row: Row) -> Row:
    file, number = tables.source_lines.get(row["source"], (None, None))
    return row | {"file": file, "number": number}


def _cost(row: Row) -> Row | None:
    if "cost_ns" not in row:
        return None
    functions = ", ".join(name.rpartition("::")[2] for name in row["functions"][:4])
    return {key: row[key] for key in _METRICS} | {"functions": functions}


def _file(name: str | None, rows: list[Row], texts: dict[str | None, list[str]]) -> dict[str, Any]:
    """Each line's number, text and cost. The rows with no file go by their names."""
    if name is None:
        lines = [(None, row["source"], _cost(row)) for row in rows]
        return {"name": "Tasks and operations", "lines": lines}
    # The rows with a cost come first, and a finding may name their lines again.
    costs = {row["number"]: _cost(row) for row in reversed(rows)}
    text = excerpt(name, texts.get(rows[0]["provenance"], []), costs)
    numbers = sorted(costs.keys() | text.keys())
    return {
        "name": name,
        "lines": [(at, printable(text.get(at, "").expandtabs(4)), costs.get(at)) for at in numbers],
    }


def script(tables: Tables) -> str:
    """The data script `program`, with the costliest line's file first."""
    rows = [_placed(tables, row) for row in tables.rows("lines")]
    # A crash can blame a line that has no cost, even in a file that has none.
    blamed = [
        _placed(tables, {"source": source, "provenance": source})
        for source in dict.fromkeys(
            [*tables["findings"].column("source"), *tables["failure_holders"].column("holder")]
        )
    ]
    known = {None, *(row["file"] for row in rows)}
    elsewhere = [row for row in blamed if row["file"] not in known]
    texts = tables.source_text.files_of(row["provenance"] for row in rows + elsewhere)
    rows += [row for row in blamed if row["file"]]
    files = [_file(name, own, texts) for (name,), own in grouped(rows, "file").items()]
    files.sort(key=lambda file: file["lines"][0][0] is None)
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    packed = packer.compress(json.dumps([files, []]).encode() + b"\n") + packer.flush()
    return f'profviewData("program",["{base64.b64encode(packed).decode()}"]);\n'
