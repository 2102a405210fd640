"""What a report says of a run with no fault: no more than its evidence carries."""

from profview.reporters import terms, threads
from profview.reporters.findings import FINDING_KINDS, unknown_ending
from profview.tables import Tables


def all_clear(tables: Tables) -> str | None:
    """What was ruled out and what could not be, unless a finding names a fault."""
    if unknown := unknown_ending(tables):
        return unknown
    codes = {row["code"] for row in tables.all_findings()}
    # Neither of these is a fault of the program's.
    faults = {code for code in codes - {"warm_up", "stopped"} if FINDING_KINDS[code].gate}
    # A thread that waits may be a hang that another thread hides.
    if faults or threads.sentences(tables):
        return None
    run = tables.row("run")
    has_speed = run["judged_ns"] is not None
    may_leak = any(
        row["code"] == "growth" or (row["code"] == "cache" and row["confidence"] != "high")
        for row in tables.all_findings()
    )
    has_memory = not may_leak and any(tables["memories"].column("peak_bytes"))
    is_whole = run["complete"] and not run["trimmed"] and run["ending"] in ("finished", "unknown")
    subject = "This run" if is_whole else "The part that is logged"
    sentences = []
    if has_speed and has_memory:
        sentences.append(f"{subject} looks healthy: no cause of slowness and no leak was found.")
    elif has_speed or has_memory:
        sentences.append(f"{subject} shows no {'leak' if has_memory else 'cause of slowness'}.")
    if has_memory:
        sentences.append(_memory_limit(tables))
    if not has_speed and (sentences or not codes):
        sentences.append(_why_no_speed(tables))
    return " ".join(filter(None, sentences)) or None


def _why_no_speed(tables: Tables) -> str:
    if not len(tables["nodes"]):
        return "With no profile, speed is not judged."
    if tables.row("run")["complete"]:
        return "There is too little work to judge its speed."
    return "Too much of the profile is missing to judge its speed."


def _memory_limit(tables: Tables) -> str:
    """Which leaks these logs would not show."""
    if not len(tables["nodes"]):
        return ""
    if "inferred" in tables["memory_needs"].column("drops"):
        return "A profile alone can miss a leak; `profview record` sees more."
    kinds = {row["kind"] for row in tables.rows("memories") if row["id"] in tables.text_memories}
    return "" if kinds - {"arrays"} else f"Memory outside {terms.runtime(tables)} was not seen."
