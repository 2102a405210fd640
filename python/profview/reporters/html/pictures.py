"""The one picture that goes with each finding. These need no script, so they show at once."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from profview import units
from profview.reporters import idle, terms
from profview.reporters.findings import FINDING_KINDS, shortened_stack
from profview.reporters.html.evidence import Evidence
from profview.reporters.html.render import Html, render
from profview.reporters.plots.addresses import used_segments
from profview.tables import CACHE_HOLDER, Row

_ROWS, _LIT_ROWS, _FRAMES = 5, 3, 6
# A capacity that is further above the peak would flatten so small a curve.
_MAX_CAPACITY_RATIO = 3
# The part of the wall time that each of these findings is about.
_WALL_PARTS = {"warm_up": "warm_up", "too_small": "runtime", "runtime_bound": "runtime"}
# The cause of idle time that each of these is about.
_IDLE_CAUSES = {"imbalance": "imbalance", "serialized": "serialized", "slow_mapper": "mapper"}


class _Bar(NamedTuple):
    label: str
    amount: float
    values: Sequence[str]
    is_lit: bool = False
    address: str | None = None
    code: str = ""


def picture(evidence: Evidence, finding: Row) -> Html | None:
    """The first kind of picture that has something to show of a finding."""
    kinds: list[Callable[[Evidence, Row], Html | None]]
    if finding["code"] == "out_of_memory":
        kinds = [_addresses, _failure, _memory_curve, _stack]
    elif FINDING_KINDS[finding["code"]].topic == "memory":
        kinds = [_memory_curve]
    elif FINDING_KINDS[finding["code"]].topic == "ending":
        kinds = [_stack]
    else:
        kinds = [_slow_steps, _node_loads, _idle_time, _wall_time, _costs]
    return next(filter(None, (kind(evidence, finding) for kind in kinds)), None)


def _bars(title: str, bars: Sequence[_Bar], whole: float | None = None) -> Html | None:
    top = whole or max((bar.amount for bar in bars), default=0)
    rows = [bar._asdict() | {"share": round(min(1, bar.amount / (top or 1)), 4)} for bar in bars]
    return render("bars.html", title=title, rows=rows) if top and rows else None


def _line_bar(evidence: Evidence, source: str, amount: float, *values: str, is_lit: bool) -> _Bar:
    file, number = evidence.tables.source_lines.get(source, ("", 0))
    is_listed = number in evidence.files.get(file, ())
    address = urlencode({"tab": "source", "line": source}) if is_listed else None
    label = terms.name(evidence.tables, source)
    return _Bar(label, amount, values, is_lit, address, evidence.code(source))


def _costs(evidence: Evidence, finding: Row) -> Html | None:
    """The finding's lines among the costliest. A blamed caller has the cost of what it calls."""
    blamed = {finding["source"], *finding["sources"]} - {None} or {finding["task"]}
    parts = evidence.parts.rows()

    def name(part: Row) -> str:
        return str(next((it for it in part["sources"] if it in blamed), part["source"]))

    # A fault in the set-up has no cost in the steps.
    in_steps = any(part["steps_cost_ns"] for part in parts if name(part) in blamed)
    costs = Counter[str]()
    for part in parts:
        costs[name(part)] += part["steps_cost_ns" if in_steps else "cost_ns"]
    ranked = [source for source, cost in costs.most_common() if cost]
    if not (lit := [source for source in ranked if source in blamed][:_LIT_ROWS]):
        return None
    kept = {*lit, *[source for source in ranked if source not in lit][: _ROWS - len(lit)]}
    bars = [
        _line_bar(evidence, it, costs[it], *_amount(costs, it), is_lit=it in blamed)
        for it in ranked
        if it in kept
    ]
    return _bars(f"Time in {'the steps' if in_steps else 'the whole run'}", bars, costs.total())


def _amount(costs: Counter[str], name: str) -> tuple[str, str]:
    return units.duration(costs[name]), units.percent(costs[name] / costs.total())


def _slow_steps(evidence: Evidence, finding: Row) -> Html | None:
    if finding["code"] != "slow_steps" or not (loop := evidence.verdict.steps):
        return None
    times = Counter({step: loop.durations[step - loop.first] for step in loop.slow})
    bars = [
        _Bar(f"step {step}", time, [units.duration(time)], True, f"steps={step}")
        for step, time in times.most_common(_ROWS - 1)
    ]
    median = _Bar("the median step", loop.median_ns, [units.duration(loop.median_ns)])
    return _bars("Time of the slowest steps", [*bars, median])


def _node_loads(evidence: Evidence, finding: Row) -> Html | None:
    if finding["code"] != "straggler":
        return None
    rows, noun = (
        evidence.tables.rows("node_loads", largest="task_ns"),
        terms.process(evidence.tables),
    )
    shown = rows if len(rows) <= _ROWS else [*rows[: _ROWS - 2], rows[len(rows) // 2], rows[-1]]
    bars = [
        _Bar(f"{noun} {node}", time, [units.duration(time)], node == finding["node"])
        for node, time in ((row["node"], row["task_ns"]) for row in shown)
    ]
    return _bars("Time in tasks", bars)


def _idle_time(evidence: Evidence, finding: Row) -> Html | None:
    if finding["code"] not in _IDLE_CAUSES or not (kind := idle.main_kind(evidence.tables)):
        return None
    bars = [
        _Bar(
            f"idle: {label}", share, [units.percent(share)], cause == _IDLE_CAUSES[finding["code"]]
        )
        for (label, cause), share in idle.shares(evidence.tables, kind).most_common(_ROWS - 1)
    ]
    busy = _Bar("busy", kind["efficiency"], [units.percent(kind["efficiency"])])
    return _bars(f"Time of the {units.kind(kind['kind'])} processors", [busy, *bars], 1)


def _wall_time(evidence: Evidence, finding: Row) -> Html | None:
    if finding["code"] not in _WALL_PARTS:
        return None
    part, names = _WALL_PARTS[finding["code"]], terms.time_parts(evidence.tables)
    rows = evidence.tables.rows("wall_time")
    in_steps = part != "warm_up" and any(row["steps_share"] for row in rows)
    shares = Counter({row["part"]: row["steps_share" if in_steps else "share"] for row in rows})
    bars = [
        _Bar(names[name], share, [units.percent(share)], name == part)
        for name, share in shares.most_common(_ROWS)
        if share
    ]
    return _bars(f"Time in {'the steps' if in_steps else 'the whole run'}", bars, 1)


def _addresses(evidence: Evidence, finding: Row) -> Html | None:
    """A fragmented memory's address space, with the request that fits in none of its holes."""
    if finding["cause"] != "fragmentation" or not finding["requested_bytes"]:
        return None
    if not (used := used_segments(evidence.tables, finding["failure"])):
        return None
    request = finding["requested_bytes"]
    whole = max(used[-1]["stop"] + (finding["outside_bytes"] or 0), request)
    return render(
        "addresses.html",
        used=[(part["start"] / whole, (part["stop"] - part["start"]) / whole) for part in used],
        request=request / whole,
        size=units.size(request),
        hole=units.size(finding["largest_hole_bytes"]),
    )


def _failure(evidence: Evidence, finding: Row) -> Html | None:
    """Who held the memory when a request failed, and that request, against the capacity."""
    tables = evidence.tables
    if not (held := tables.where("failure_holders", "failure", finding["failure"])):
        return None
    (failure,) = tables.where("failures", "id", finding["failure"])
    bars = [
        _line_bar(evidence, name, size, units.size(size), is_lit=name == finding["source"])
        for name, size in (
            (row["holder"] or "(unknown)", row["bytes"]) for row in held[: _ROWS - 1]
        )
    ]
    if request := failure["requested_bytes"]:
        is_lit = not any(bar.is_lit for bar in bars)
        bars.append(_Bar("the request that failed", request, [units.size(request)], is_lit))
    capacity = failure["capacity_bytes"]
    title = f"What held the {units.size(capacity)} then" if capacity else "What held it then"
    return _bars(title, bars, capacity and max(capacity, request or 0))


def _memory_curve(evidence: Evidence, finding: Row) -> Html | None:
    """A memory over time, with the part that the finding's lines hold at the bottom."""
    if not (bins := evidence.bins(finding["memory"])):
        return None
    memory = next(row for row in evidence.memories if row["id"] == finding["memory"])
    names = {CACHE_HOLDER} if finding["code"] == "cache" else _with_callees(evidence, finding)
    own = {name: it for name, it in evidence.holders(memory["id"]).items() if name in names}
    total = [row["max_bytes"] for row in bins]
    capacity = memory["capacity_bytes"] if memory["capacity_model"] == "static" else None
    if not (peak := max(total)):
        return None
    top = capacity if capacity and peak <= capacity <= _MAX_CAPACITY_RATIO * peak else peak
    limit = f" of {units.size(capacity)}" if capacity else ""
    # Start-up and shutdown can take most of a short run, and the memory is empty then.
    used = [at for at, size in enumerate(total) if size > peak / 200] or [0]
    shown = slice(max(0, used[0] - 1), used[-1] + 1)
    lit = list(map(sum, zip(*own.values(), strict=True))) or total
    is_timed = evidence.tables.row("run")["duration_ns"] is not None
    ends = (max(0, bins[shown][0]["start_ns"]), bins[shown][-1]["stop_ns"])
    writers = ", ".join(list(own)[:_LIT_ROWS])
    return render(
        "curve.html",
        title=evidence.curve_title(memory),
        legend="Legate's cache" if CACHE_HOLDER in own else writers and f"written at {writers}",
        top=f"capacity {units.size(top)}" if top == capacity else f"peak {units.size(top)}{limit}",
        is_capacity=top == capacity,
        bins=len(total[shown]),
        total=_area(total[shown], top),
        lit=_area(lit[shown], top),
        ends=[units.duration(at) if is_timed else f"sample {at // 10**9:,}" for at in ends],
    )


def _with_callees(evidence: Evidence, finding: Row) -> set[str]:
    """A finding's lines. An array is held under the line that wrote it, which those may call."""
    blamed = {finding["source"], *finding["sources"]}
    stacks = zip(evidence.parts.column("source"), evidence.parts.column("sources"), strict=True)
    return blamed | {source for source, stack in stacks if not blamed.isdisjoint(stack)}


def _area(sizes: Iterable[int], top: float) -> str:
    """An SVG path, one unit wide for each size, in a box that is 100 high."""
    return "M0 100" + "".join(f"V{100 - 100 * size / top:.1f}h1" for size in sizes) + "V100Z"


def _stack(evidence: Evidence, finding: Row) -> Html | None:
    """The calls that were under way, with the libraries' frames where a hang has no line."""
    frames = finding["stack"]
    if finding["code"] == "hang" and len(frames) < 2:
        waiting = (row["stack"] for row in evidence.tables.rows("threads") if row["is_own"])
        frames = next(waiting, frames)
    if len(frames) < 2:
        return None
    frames = shortened_stack(frames, _FRAMES)
    places = [frame.partition(" in ")[0] for frame in frames]
    rows = [
        {"name": frame, "code": evidence.code(place), "is_lit": place == finding["source"]}
        for frame, place in zip(frames, places, strict=True)
    ]
    return render("stack.html", rows=rows)
