"""The kinds of finding, as the core declares them, and which findings a report shows."""

from profview import _core, units
from profview.tables import Row, Tables, grouped

# By code, the gravest first.
FINDING_KINDS = {kind.code: kind for kind in _core.finding_kinds()}
# How many findings with a cost a summary shows, and how many `profview lines` does.
MOST_COSTLY, LISTED_COSTLY = 3, 10
_STACK_FRAMES = 6
# While one of these holds, every time in the run is too long.
_DISTORTING = ("shared_cores", "debug_build")


def wording(finding: Row) -> str:
    """What a person reads of a finding: its message, and then its advice."""
    return " ".join(filter(None, [finding["message"], finding["advice"]]))


def stack_wording(finding: Row) -> str:
    """A finding's stack on one line, the outermost frame first."""
    return " > ".join(shortened_stack(finding["stack"], _STACK_FRAMES))


def shortened_stack(frames: list[str], most: int) -> list[str]:
    """A stack in at most `most` rows. Its ends say most, so one row counts those in the middle."""
    if len(frames) <= most:
        return frames
    left_out = f"({units.count(len(frames) - most + 1, 'more call')})"
    return [*frames[: (most - 1) // 2], left_out, *frames[-(most // 2) :]]


def is_ending(finding: Row) -> bool:
    """Whether a finding says how the job ended."""
    return FINDING_KINDS[finding["code"]].topic == "ending" or finding["code"] == "out_of_memory"


def bad_ending(tables: Tables) -> list[Row]:
    """The finding that says how the job ended, if it ended badly."""
    ending = tables.row("run")["ending"]
    return [row for row in tables.all_findings() if row["code"] == ending][:1]


def unknown_ending(tables: Tables) -> str | None:
    """What to say of a job that died, if no finding can say how."""
    run = tables.row("run")
    if run["ending"] != "unknown" or not run["died_unexplained"]:
        return None
    if tables.job:
        return "The recorder did not see the job end: it was killed, or had no disk."
    return (
        "The run did not finish, and these files do not say why. Pass the job's standard output "
        "and standard error too: Legate prints its reports on standard output."
    )


def distinct_findings(tables: Tables) -> list[tuple[int, Row]]:
    """The findings with their positions, less each leak that a failed allocation tells of."""
    rows = tables.all_findings()
    told = [row for row in rows if row["remedy"] == "release" and row["steps"]]
    # Legate's log tells of the same growth as a memory of its own.
    memories = {row["memory"] for row in told}
    growths = {(row["steps"], row["bytes_per_step"]) for row in told if row["bytes_per_step"]}
    return [
        (at, row)
        for at, row in enumerate(rows)
        if row["code"] != "leak"
        or not (row["memory"] in memories or (row["steps"], row["bytes_per_step"]) in growths)
    ]


def ordered_findings(tables: Tables) -> list[tuple[int, Row]]:
    """The same, the most urgent first."""
    return sorted(distinct_findings(tables), key=lambda pair: _urgency(pair[1]))


def _urgency(row: Row) -> int:
    """The ending, what ends runs, what distorts times, costs, warnings, and what may not matter."""
    kind = FINDING_KINDS[row["code"]]
    if kind.grave:
        return 0 if is_ending(row) else 1
    if row["code"] in _DISTORTING:
        return 2
    if not kind.gate or row["code"] == "warm_up":
        return 5
    return 3 if row["cost_ns"] is not None else 4


def first_findings(tables: Tables, most: int, most_costly: int) -> tuple[list[Row], str]:
    """The findings to show, and a note on how many more there are.

    The grave ones lead, and the `most_costly` that have a cost follow. Of those with no cost
    there are about `most`, with some of every code.
    """
    rows = [row for _, row in distinct_findings(tables)]
    costly = [row for row in rows if row["cost_ns"] is not None]
    groups = grouped((row for row in rows if row["cost_ns"] is None), "code").values()
    others = [row for group in groups for row in group[: max(1, most // len(groups))]]
    shown = sorted(
        costly[:most_costly] + others, key=lambda row: not FINDING_KINDS[row["code"]].grave
    )
    more = len(rows) - len(shown)
    if not more:
        return shown, ""
    if more > len(costly[most_costly:]):
        return shown, f"and {units.count(more, 'more finding')}; --json has them all"
    if not most_costly:
        return shown, f"{units.count(more, 'finding')} on speed: see `profview lines`"
    top = "" if len(costly) <= LISTED_COSTLY else f" --top {len(costly)}"
    return shown, f"and {units.count(more, 'more finding')} on speed: see `profview lines{top}`"
