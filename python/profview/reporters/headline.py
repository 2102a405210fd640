"""The report's first sentence: which program, how it ended, and how long its parts took."""

from pathlib import PurePath

from profview import units
from profview.reporters import steps, terms
from profview.tables import Tables

# Each ending, and the word that leads to the run's length.
ENDINGS = {
    "finished": ("finished", "in"),
    "running": ("is still running", "after"),
    "stopped": ("was stopped", "after"),
    "hang": ("hung", "and ended after"),
    "crash": ("crashed", "after"),
    "out_of_memory": ("ran out of memory", "after"),
    "killed": ("was killed", "after"),
}
# Time before or after the steps is named from this share of the run.
_MIN_PHASE = 0.1


def headline(tables: Tables) -> str:
    """As in "main.py finished in 22 s: 2 s of start-up, then 24 steps of 0.58 s."."""
    run = tables.row("run")
    subject = program(tables) or "The job"
    verb, until = ENDINGS.get(run["ending"], ("ran", "for"))
    if run["ending"] == "hang" and tables.job and tables.job.is_running:
        verb, until = "hangs", "and still runs after"
    length = _length(tables)
    if run["ending"] == "unknown" and not run["died_unexplained"]:
        opening = _contents(tables)
    elif run["trimmed"]:
        opening = f"{subject} {verb}{_ranks(tables)}. This is its part {window(tables)}"
    elif length:
        opening = f"{subject} {verb} {until} {length}{_ranks(tables)}"
    elif run["ending"] == "unknown":
        opening = f"{subject} left unfinished logs{_ranks(tables)}"
    else:
        opening = f"{subject} {verb}{_ranks(tables)}"
    return f"{opening}{': ' if (phases := _phases(tables)) else ''}{phases}."


def program(tables: Tables) -> str | None:
    """The file of the program's outermost code, if the logs leave no doubt."""
    places = tables.source_lines
    outermost = {stack[0] for stack in tables["stacks"].column("sources") if stack}
    # A job that left no launches may still have the stack with which it ended.
    stacks = tables["findings"].column("stack")
    outermost = outermost or {stack[0] for stack in stacks if stack} or set(places)
    files = {places[source][0] for source in outermost if source in places}
    if len(files) > 1:
        functions = tables.rows("functions")
        files = {row["file"] for row in functions if row["function"] == "<module>"}
    return PurePath(files.pop()).name if len(files) == 1 else None


def window(tables: Tables) -> str:
    """The part of the run that was chosen."""
    run = tables.row("run")
    start = units.duration(run["start_ns"]) if run["start_ns"] > 0 else "the start"
    return f"from {start} to {units.duration(run['stop_ns'])}"


def _length(tables: Tables) -> str | None:
    """How long the job ran, if the logs cover all of it."""
    run = tables.row("run")
    # Samples that were not recorded with the job can begin before it, and go on after it.
    time = run["duration_ns"] if tables.job else sum(tables["wall_time"].column("duration_ns"))
    if not time:
        return None
    is_whole = tables.job or run["ending"] == "finished"
    return f"{'' if is_whole else 'at least '}{units.duration(time)}"


def _ranks(tables: Tables) -> str:
    expected, loaded = tables.row("run")["nodes_expected"], len(tables["nodes"])
    if expected < 2:
        return ""
    read = f" ({loaded:,} read)" if 0 < loaded < expected else ""
    return f" on {units.count(expected, terms.process(tables))}{read}"


def _contents(tables: Tables) -> str:
    """What files hold that do not tell how the job ended."""
    run = tables.row("run")
    kinds = ", ".join(dict.fromkeys(filter(None, tables["files"].column("kind"))))
    logs = f"The logs{_ranks(tables)}" if len(tables["nodes"]) else f"The logs ({kinds})"
    if not run["duration_ns"]:
        return f"{logs} do not tell how the job ended"
    covered = f"the part {window(tables)}" if run["trimmed"] else units.duration(run["duration_ns"])
    return f"{logs} cover {covered}"


def _phases(tables: Tables) -> str:
    run, totals = tables.row("run"), steps.totals(tables)
    parts = {row["part"]: row["duration_ns"] for row in tables.rows("wall_time")}
    start_up, whole = parts.get("start_up", 0), sum(parts.values())
    if not totals:
        is_told = start_up and start_up < whole and not run["trimmed"]
        return f"{units.duration(start_up)} of it was start-up" if is_told else ""
    median = units.duration(totals["median_ns"])
    if run["trimmed"]:
        return f"{steps.numbered(totals['first'], totals['count']).lower()}, of {median}"
    set_up = totals["start_ns"] - start_up
    after = whole - totals["stop_ns"] - parts.get("shutdown", 0) - parts.get("not_profiled", 0)
    before = [f"{units.duration(start_up)} of start-up"] * bool(start_up)
    before += [f"{units.duration(set_up)} of set-up"] * (set_up >= _MIN_PHASE * whole)
    loop = f"{'then ' * bool(before)}{units.count(totals['count'], 'step')} of {median}"
    later = [f"and {units.duration(after)} after them"] * (after >= _MIN_PHASE * whole)
    return ", ".join([*before, loop, *later])
