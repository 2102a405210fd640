"""The run at a glance: its steps, its time, its memory and its logs, each in about one line."""

from typing import NamedTuple

from profview import units
from profview.reporters import idle, steps, terms
from profview.tables import Row, Tables

# A smaller part of the time is not named, and nor is a second pool that is less full.
MIN_SHARE = 0.02
_NAMED_KINDS = 2
# The fullest of several memories is named if it is this much fuller than all together.
_MIN_EXCESS = 0.05
# Where less is taken on demand, it does not matter from which memory.
_MIN_ON_DEMAND = 1 << 20
# The largest of each kind of memory in text logs, as the end of "a peak of 2 GiB".
_SAMPLED = {
    "arrays": "in arrays",
    "gpu_process": "of GPU memory in one process",
    "job": "in the whole job",
    "resident": "in one process",
    "gpu": "on one GPU",
    "rmm": "from RMM",
    "host": "on one host",
    "shared": "of shared memory",
    "virtual": "of virtual memory",
}
# The diagnostics whose codes do not read well as they are.
_REMARKS = {
    "startup_only": "a log ends at start-up",
    "unfinished_run": "a log is unfinished",
    "job_died": "the job ended early",
    "live_instances": "some sizes are unknown",
    "truncated_file": "{files} cut short",
    "empty_file": "{files} empty",
    "zeroed_file": "{files} only zeros",
    "unreadable_file": "{files} unreadable",
    "foreign_file": "{files} of no known kind",
    "duplicate_file": "{files} given twice",
    "unresolved_copy": "some copies have an unknown end",
    "missing_nodes": "some logs are missing",
    "skipped_nodes": "some logs are left out",
    "skipped_line": "lines were skipped",
    "evidence_lost": "part of the recording was lost",
    "assumed_columns": "columns were guessed",
    "no_clock": "samples have no times",
    "clock_skew": "clocks differ",
    "plain_output": "no error in the output is known",
    "unread_output": "output in subfolders is not read",
    "several_starts": "the figures are of the job's first start",
}


class Steps(NamedTuple):
    """The turns of the program's loop."""

    first: int
    """The number of the first of them."""
    durations: list[int]
    warm_up: int
    """How many of the first are warm-up."""
    slow: list[int]
    """The numbers of the slow ones."""
    median_ns: int
    remark: str


class Share(NamedTuple):
    """One part of the wall time."""

    part: str
    """As in the table `wall_time`."""
    name: str
    share: float


class Time(NamedTuple):
    """Where the wall time went, the largest part first."""

    shares: list[Share]
    of_steps: bool
    """Whether the shares are of the steps after warm-up, and not of the whole run."""
    remark: str
    """How busy the processors were, where there are several."""

    @property
    def sentence(self) -> str:
        """All of it in a line, without the smallest parts."""
        large = [it for it in self.shares if it.share >= MIN_SHARE]
        listed = ", ".join(f"{it.name} {units.percent(it.share)}" for it in large)
        said = f"in the steps: {listed}" if self.of_steps else listed
        return "; ".join(filter(None, [said, self.remark]))


def step_strip(tables: Tables) -> Steps | None:
    """The steps, if the program has a loop."""
    if not (totals := steps.totals(tables)):
        return None
    durations, warm_up = tables["steps"].column("duration_ns"), totals["warm_up_steps"]
    if totals["slow"]:
        remark = _slow_steps(tables, totals)
    else:
        usual = durations[warm_up:] or durations
        remark = " to ".join(dict.fromkeys(map(units.duration, (min(usual), max(usual)))))
        if warm_up:
            remark += f", after {units.count(warm_up, 'step')} of warm-up"
    return Steps(totals["first"], durations, warm_up, totals["slow"], totals["median_ns"], remark)


def _slow_steps(tables: Tables, totals: Row) -> str:
    slow = tables.where("steps", "slow", True)
    worst = max(slow, key=lambda row: row["duration_ns"])
    ratio = worst["duration_ns"] / max(totals["median_ns"], 1)
    times = units.number(ratio) if ratio >= 10 else f"{ratio:.1f}"
    if worst["function"] and worst["function"] != "<module>":
        place = f", in {worst['function']}()"
    else:
        place = f", at {worst['source']}" if worst["source"] else ""
    said = f"step {worst['step']} takes {times} times as long{place}"
    return f"{len(slow):,} are slow; {said}" if slow[1:] else said


def time_shares(tables: Tables) -> Time | None:
    """The shares of the steps where those are judged, and else of the whole run."""
    rows, names = tables.rows("wall_time"), terms.time_parts(tables)
    of_steps = any(row["steps_share"] for row in rows)
    key = "steps_share" if of_steps else "share"
    shares = [Share(row["part"], names[row["part"]], row[key]) for row in rows if row[key]]
    if all(it.part in ("start_up", "shutdown", "not_profiled") for it in shares):
        return None
    shares.sort(key=lambda it: -it.share)
    # Time counts as computing while any one processor works, which says little of the others.
    main, remark = steps.main_processors(tables), ""
    if main and (main["processors"] > 1 or main["kind"] == "gpu"):
        share = main["steps_utilization"] if of_steps else main["utilization"]
        remark = f"{units.count(main['processors'], main['noun'])} {units.percent(share)} busy"
        # The findings leave out a processor that only runs the top-level task, and so must this.
        kind = None if terms.is_legate(tables) else idle.main_kind(tables)
        if kind and kind["kind"] == "cpu" and kind["processors"] < main["processors"]:
            remark = f"the CPUs that run tasks {units.percent(kind['efficiency'])} busy"
    return Time(shares, of_steps, remark)


def memory_line(tables: Tables) -> str | None:
    """The peaks. Fixed pools stand apart from what is taken on demand, which has no capacity."""
    sampled = [row for row in tables.rows("memories") if row["id"] in tables.text_memories]
    own, kinds = tables.rows("memory_overview"), {row["kind"] for row in sampled}
    own = [row for row in own if row["peak_bytes"] and row["kind"] not in kinds]
    # An unfinished profile lacks whatever was still allocated, which Legate's own log has.
    unsized = tables.row("run")["live_instances"]
    if unsized and _largest(sampled, "arrays"):
        own, unsized = [], 0
    fixed = [row for row in own if row["capacity_model"] == "static"]
    fixed.sort(key=lambda row: -(row["fullest_utilization"] or 0))
    fixed[1:] = [row for row in fixed[1:] if (row["fullest_utilization"] or 0) >= MIN_SHARE]
    peaks = [_fixed_pool(tables, row) for row in fixed[:_NAMED_KINDS]]
    for model, how in (("dynamic", "taken on demand"), ("unknown", "in pools of unknown size")):
        rows = [row for row in own if row["capacity_model"] == model]
        if row := max(rows, key=lambda row: row["peak_bytes"], default=None):
            name = terms.memory_kind(tables, row["kind"])
            needs_name = row["peak_bytes"] >= _MIN_ON_DEMAND and name not in " ".join(peaks[-1:])
            peaks.append(f"{_peak(row)} {f'of {name} ' if needs_name else ''}{how}")
    largest = (_largest(sampled, kind) for kind in _SAMPLED if not (peaks and kind == "arrays"))
    peaks += list(filter(None, largest))[:_NAMED_KINDS]
    if not peaks:
        return None
    is_partial = not tables.row("run")["complete"] or (tables.job and tables.job.is_running)
    lacks = f"; that lacks {units.count(unsized, 'allocation')} of unknown size" if unsized else ""
    return f"peak {'at least ' if is_partial else ''}{', '.join(peaks)}{lacks}"


def _peak(row: Row) -> str:
    return units.size(row["peak_bytes"])


def _fixed_pool(tables: Tables, row: Row) -> str:
    name, fullest = terms.memory_kind(tables, row["kind"]), ""
    if (row["fullest_utilization"] or 0) >= (row["peak_utilization"] or 0) + _MIN_EXCESS:
        fullest = f" (the fullest {units.percent(row['fullest_utilization'])})"
    return f"{_peak(row)} of {units.size(row['capacity_bytes'])} fixed {name}{fullest}"


def _largest(sampled: list[Row], kind: str) -> str | None:
    rows = [row for row in sampled if row["kind"] == kind and row["peak_bytes"]]
    if not (row := max(rows, key=lambda row: row["peak_bytes"], default=None)):
        return None
    totals = (_peak(total) for total in sampled if total["kind"] == "job" and total["peak_bytes"])
    if kind == "resident" and _peak(row) in totals:
        return None
    capacity = row["capacity_bytes"] if row["capacity_model"] == "static" else None
    where = _SAMPLED[kind]
    if kind == "job" and row["is_plain_sum"]:
        where = "summed over processes"
    elif kind == "job" and len(rows) > 1:
        where = "on the fullest host"
    elif kind == "resident" and any(other["kind"].startswith("gpu") for other in sampled):
        where = f"of host memory {where}"
    return f"{_peak(row)} {f'of {units.size(capacity)} ' if capacity else ''}{where}"


def _remark(row: Row) -> str:
    words = _REMARKS.get(row["code"]) or row["code"].replace("_", " ")
    return words.format(files=units.count(row["count"], "file is", "files are"))


def log_remarks(tables: Tables, room: int = 70) -> str | None:
    """The diagnostics in a few words each, warnings first. Those beyond `room` are counted."""
    rows = sorted(tables.rows("diagnostics"), key=lambda row: row["severity"] != "warning")
    remarks = list(map(_remark, rows))
    if remarks and not tables.row("run")["complete"]:
        remarks[0] = f"incomplete: {remarks[0]}"
    for count in range(len(remarks), 0, -1):
        more = f"; and {len(remarks) - count} more" if remarks[count:] else ""
        if len(line := "; ".join(remarks[:count]) + more) <= room or count == 1:
            return line
    return None
