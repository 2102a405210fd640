"""What reports call things: a scientist's words for a Legate run, and Legion's own otherwise.

The core's tables always have Legion's names, and every sentence, printed table and plot takes its
words from here. Those that findings use too come from the core's `terms.rs`.
"""

import re
from collections.abc import Callable

from profview import _core, units
from profview.tables import Row, Tables
from profview.text import printable

_ON_DEMAND = "on-demand "
# Legate runs the program as Legion's top-level task, on a processor that stands for its thread.
_TOP_LEVEL_TASKS = ("Toplevel Task", "Legate Core Toplevel Task", "legion_python_main")
_PROGRAMS_PROCESSORS = ("external", "io", "python")
_LEGATE_WORDS = {
    "instance": "allocation",
    "instances": "allocations",
    "channel": "route",
    "channels": "copies",
    "static": "fixed",
    "dynamic": "on demand",
    "runtime": "in Legate",
    "mapper": "in its mapper",
    "meta tasks": "Legate's own jobs",
    "dependence analysis": "Legate's dependence analysis",
    "utility": "Legate's threads",
    "GPU device": "GPU",
    "GPU host": "GPU's host thread",
    "between nodes": "between ranks",
    "within node": "within a rank",
    "Inline Mapping": "(array access)",
    "(no region: futures, pools)": "(no array: scalars, scratch space)",
}


def is_legate(tables: Tables) -> bool:
    """Whether the logs show that the program uses Legate."""
    return bool(tables.row("run")["is_legate"])


def is_python(tables: Tables) -> bool:
    """Whether they show that it is written in Python."""
    return tables.terms["own_code"] == "your Python"


def runtime(tables: Tables) -> str:
    """The software that runs the program's work."""
    return "Legate" if is_legate(tables) else "Legion"


def process(tables: Tables) -> str:
    """One of the job's processes, which Legion calls a node."""
    return tables.terms["process"]


def word(tables: Tables, legions: str) -> str:
    """One of Legion's words, such as "instances", as this run's author knows it."""
    return _LEGATE_WORDS.get(legions, legions) if is_legate(tables) else legions


def name(tables: Tables, legions: str) -> str:
    """The same of a name in a table: a memory's, a channel's, a task's or a holder's."""
    if not is_legate(tables):
        return legions
    if legions in (*_TOP_LEVEL_TASKS, "(your own code)"):
        return tables.terms["own_code"]
    if " → " in legions:
        return " → ".join(name(tables, end) for end in legions.split(" → "))
    for row in tables.where("memories", "name", legions):
        if is_legions(tables, row) and row["kind"] != "unknown":
            return _memory(tables, row)
    return re.sub(r"^(arrays held on )?node(?= \d)", r"\1rank", word(tables, legions))


def names(tables: Tables, missing: str = "") -> Callable[[str | None], str]:
    """How a column of such names is shown."""
    return lambda legions: printable(name(tables, legions)) if legions else missing


def is_program(tables: Tables, task: str) -> bool:
    """Whether a task is the one as which Legate runs the program itself."""
    return task in _TOP_LEVEL_TASKS and is_legate(tables)


def running_task(tables: Tables, legions: str) -> str:
    """A task beside its running time. The top-level one's has the library's calls in it too."""
    return _programs_thread(tables) if is_program(tables, legions) else name(tables, legions)


def _programs_thread(tables: Tables) -> str:
    return f"{tables.terms['own_code']}'s thread"


def processors(tables: Tables, kind: str, side: str | None = None) -> str:
    """A kind of processor: "GPU"."""
    if is_legate(tables) and kind in _PROGRAMS_PROCESSORS:
        return _programs_thread(tables)
    return word(tables, units.kind(kind, side))


def processor(tables: Tables, row: Row) -> str:
    """A row of `processors`: "GPU 2 of rank 3"."""
    if not is_legate(tables):
        return str(row["name"])
    said = processors(tables, row["kind"])
    if row["kind"] not in _PROGRAMS_PROCESSORS:
        said = f"{said.removesuffix('s')} {row['name'].rpartition(' ')[2]}"
    return _of_rank(tables, said, row["node"])


def _of_rank(tables: Tables, said: str, node: int) -> str:
    return f"{said} of rank {node}" if node or tables.row("run")["nodes_expected"] > 1 else said


def route(tables: Tables, route: str) -> str:
    """A class of copies: "between ranks"."""
    return word(tables, units.kind(route))


def memory_kind(tables: Tables, kind: str) -> str:
    """A kind of Legion's memory: "GPU memory"."""
    if is_legate(tables):
        return _core.memory_kind(kind).removeprefix(_ON_DEMAND)
    return f"{units.kind(kind)} memory"


def is_legions(tables: Tables, row: Row) -> bool:
    """Whether a memory, or a kind of memory, is Legion's own and not a text log's."""
    if "id" in row:
        return row["id"] not in tables.text_memories
    return not tables.text_memories or any(
        is_legions(tables, memory) for memory in tables.where("memories", "kind", row["kind"])
    )


def memory_group(tables: Tables, row: Row) -> str:
    """A row of `memory_overview`: "fixed GPU memory"."""
    model, kind = row["capacity_model"], memory_kind(tables, row["kind"])
    if not is_legions(tables, row):
        # Legate's own pool on a GPU is called GPU memory too.
        return f"sampled {kind}" if row["kind"] == "gpu" and is_legate(tables) else kind
    if not is_legate(tables):
        return f"{kind}, {model}"
    return {"static": "fixed ", "dynamic": _ON_DEMAND, "combined": "all "}.get(model, "") + kind


def _memory(tables: Tables, row: Row) -> str:
    """One of Legate's memories: "GPU memory 2 of rank 3". It has only the numbers that it needs."""
    said = _ON_DEMAND * (row["capacity_model"] == "dynamic") + memory_kind(tables, row["kind"])
    alike = [
        other
        for other in tables.where("memories", "node", row["node"])
        if (other["kind"], other["capacity_model"]) == (row["kind"], row["capacity_model"])
    ]
    if alike[1:]:
        said += f" {alike.index(row)}"
    return _of_rank(tables, said, row["node"])


def legions_memory(tables: Tables, given: str) -> str:
    """Legion's name for the memory that reports call `given`. Any other text stays as it is."""
    known = tables["memories"].column("name") if is_legate(tables) else []
    return next((it for it in known if name(tables, it).lower() == given.lower()), given)


def time_parts(tables: Tables) -> dict[str, str]:
    """The name of each part of the wall time."""
    return {
        "start_up": "start-up",
        "warm_up": "warm-up",
        "tasks": "computing" if is_legate(tables) else "tasks",
        **{part: tables.terms[part] for part in ("copies", "runtime", "own_code")},
        "shutdown": "shutdown",
        "not_profiled": "not profiled",
    }


def path_kinds(tables: Tables) -> dict[str, str]:
    """The name of each kind of stretch of the critical path."""
    parts = time_parts(tables)
    return parts | {
        "task": parts["tasks"],
        "copy": parts["copies"],
        "processor_wait": "waiting for a processor",
        "memory_wait": "waiting for memory",
        "unknown": "unknown",
    }


def idle_causes(tables: Tables) -> dict[str, str]:
    """The name of each cause of idle time. It reads alone, and after "idle for"."""
    return {
        **{cause: tables.terms[cause] for cause in ("own_code", "mapper", "runtime")},
        "copy": tables.terms["copies"],
        "wait": "the program's waits",
        "dependence_analysis": word(tables, "dependence analysis"),
        "network": "the network",
        "imbalance": "imbalance",
        "serialized": "tasks that take turns",
        "task": "other tasks",
        "no_work": "lack of work",
        "unknown": "unknown causes",
    }
