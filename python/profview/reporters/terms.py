"""What reports call things: a scientist's words for a Legate run, and Legion's own otherwise."""

from profview import units
from profview.tables import Tables

_LEGATE_MEMORIES = {
    "system": "host",
    "socket": "NUMA",
    "framebuffer": "GPU",
    "gpu_dynamic": "GPU",
    "gpu_managed": "managed GPU",
    "zero_copy": "pinned host",
}
_PHASES = {
    "start_up": "start-up",
    "warm_up": "warm-up",
    "shutdown": "shutdown",
    "not_profiled": "not profiled",
}


def is_legate(tables: Tables) -> bool:
    """Whether the logs show that the program uses Legate."""
    return bool(tables.row("run")["is_legate"])


def runtime(tables: Tables) -> str:
    """The software that runs the program's work."""
    return "Legate" if is_legate(tables) else "Legion"


def process(tables: Tables) -> str:
    """One of the job's processes, which Legion calls a node."""
    return "rank" if is_legate(tables) else "node"


def memory_kind(tables: Tables, kind: str) -> str:
    """A kind of Legion's memory: "GPU memory"."""
    names = _LEGATE_MEMORIES if is_legate(tables) else {}
    return f"{names.get(kind) or units.kind(kind)} memory"


def task(tables: Tables, name: str) -> str:
    """A task. Legate's top-level task is the program itself."""
    is_program = name in ("Toplevel Task", "Legate Core Toplevel Task") and is_legate(tables)
    return time_parts(tables)["own_code"] if is_program else name


def time_parts(tables: Tables) -> dict[str, str]:
    """The name of each part of the wall time."""
    is_python = any(file.endswith(".py") for file, _ in tables.source_lines.values())
    return _PHASES | {
        "tasks": "computing" if is_legate(tables) else "tasks",
        "copies": "copying" if is_legate(tables) else "copies",
        "runtime": f"{runtime(tables)}'s overhead",
        "own_code": "your Python" if is_python else "your own code",
    }
