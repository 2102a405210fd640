"""What reports say of the steps of the program's loop."""

from itertools import compress

from profview import units
from profview.tables import Row, Tables

_LISTED_SLOW = 4


def totals(tables: Tables) -> Row | None:
    """The figures of all steps, with the numbers of the `slow` ones. None if there is no loop."""
    if not len(tables["step_totals"]):
        return None
    slow = compress(tables["steps"].column("step"), tables["steps"].column("slow"))
    return tables.row("step_totals") | {"slow": list(slow)}


def sentences(tables: Tables) -> str | None:
    """How many steps there were, how long they took, and how busy they kept the processors."""
    if not (steps := totals(tables)):
        return None
    count, first, warm = steps["count"], steps["first"], steps["warm_up_steps"]
    time = steps["stop_ns"] - steps["start_ns"]
    said = [f"The program's loop ran {units.count(count, 'step')} in {units.duration(time)}."]
    if tables.row("run")["start_ns"] > 0 or first:
        said = [f"{numbered(first, count)} of the program's loop took {units.duration(time)}."]
    if warm:
        warm_time = units.duration(steps["warm_up_steps_ns"])
        said.append(f"{numbered(first, warm)} took {warm_time}, with warm-up.")
    if count - warm > 1:
        which = "After that the" if warm else "The"
        median = f"{which} median step took {units.duration(steps['median_ns'])}"
        said.append(", and ".join(filter(None, [median, _busy(tables)])) + ".")
    if slow := steps["slow"]:
        listed = units.some_of(list(map(str, slow)), _LISTED_SLOW)
        said.append(f"Steps {listed} were slow." if slow[1:] else f"Step {listed} was slow.")
    return " ".join(said)


def numbered(first: int, count: int) -> str:
    """Some steps by their numbers: "Steps 3 to 7"."""
    if count == 1:
        return f"Step {first}"
    return f"Steps {first} {'and' if count == 2 else 'to'} {first + count - 1}"


def main_processors(tables: Tables) -> Row | None:
    """The processors that the job is there for, GPUs if it has any, with their `noun`."""
    rows = {(row["kind"], row["side"]): row for row in tables.rows("processor_overview")}
    nouns = {("gpu", "device"): "GPU", ("openmp", "host"): "OpenMP group", ("cpu", "host"): "CPU"}
    return next((rows[key] | {"noun": noun} for key, noun in nouns.items() if key in rows), None)


def _busy(tables: Tables) -> str | None:
    if not (row := main_processors(tables)) or row["steps_utilization"] is None:
        return None
    subject = f"{row['noun']} was" if row["processors"] == 1 else f"{row['noun']}s were"
    return f"the {subject} {units.percent(row['steps_utilization'])} busy"
