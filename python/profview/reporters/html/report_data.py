"""The data that the report's script reads. `report/data.js` describes each piece."""

from typing import Any

from profview import _core
from profview.reporters import steps, terms
from profview.reporters.html.evidence import Evidence
from profview.reporters.html.render import Html, as_json, printable_within
from profview.reporters.memory import failures
from profview.reporters.plots import holders, layout
from profview.tables import Row


def pieces(evidence: Evidence) -> dict[str, Html]:
    """Each piece by its name, as JSON that can stand inside a script element."""
    return {
        "run": as_json(printable_within(_run(evidence))),
        "costs": as_json(_costs(evidence)),
        "program": as_json(printable_within(_program(evidence))),
        "memory": as_json([_memory(evidence, row) for row in evidence.memories]),
    }


def strip_title(evidence: Evidence) -> str | None:
    """What the heights of the strip's bars are, or None if the run has no strip."""
    return _strip(evidence)[0]


def _strip(evidence: Evidence) -> tuple[str | None, str, list[float]]:
    """The strip's title, unit and levels: the steps' times, or else what best shows work."""
    tables, periods = evidence.tables, evidence.periods.rows()
    if evidence.verdict.steps:
        times = [(row["stop_ns"] - row["start_ns"]) / max(1, row["steps"]) for row in periods]
        return "Time of each step", "time", times
    if not periods:
        return None, "time", []
    if (main := steps.main_processors(tables)) and main["busy_ns"]:
        rows = tables.profile.processor_utilization("kind", len(periods), peaks=False).rows()
        own = [row for row in rows if (row["kind"], row["side"]) == (main["kind"], main["side"])]
        return f"How busy the {main['noun']}s were", "share", [row["utilization"] for row in own]
    for memory in evidence.memories[:1]:
        table = tables.profile.memory_utilization("memory", len(periods), [memory["id"]])
        return evidence.curve_title(memory), "bytes", table.column("max_bytes")
    return None, "time", []


def _periods(evidence: Evidence, levels: list[float]) -> list[Row]:
    loop = evidence.verdict.steps
    slow = set(loop.slow if loop else ())

    def kind(at: int, row: Row) -> str:
        if not loop:
            return ""
        if row["step"] is None:
            return "after" if at else "before"
        if row["step"] < loop.first + loop.warm_up:
            return "warm-up"
        return "" if slow.isdisjoint(range(row["step"], row["step"] + row["steps"])) else "slow"

    return [
        {"start": row["start_ns"], "stop": row["stop_ns"], "level": level, "kind": kind(at, row)}
        | {"step": row["step"], "steps": row["steps"]}
        for at, (row, level) in enumerate(zip(evidence.periods.rows(), levels, strict=False))
    ]


def _run(evidence: Evidence) -> dict[str, Any]:
    run, loop = evidence.tables.row("run"), evidence.verdict.steps
    _, unit, levels = _strip(evidence)
    findings = [
        {"number": number, "title": it.title.replace("`", ""), "grave": it.grave}
        | {"lines": [it.row["source"] or it.row["task"] or "", *it.row["sources"]]}
        for number, it in enumerate(evidence.findings, 1)
    ]
    return {
        "start": run["start_ns"],
        "stop": run["stop_ns"],
        "hasClock": run["duration_ns"] is not None,
        "isPartial": layout.caveat(evidence.tables) is not None,
        "periods": _periods(evidence, levels),
        "unit": unit,
        "median": loop and loop.median_ns,
        "findings": findings,
    }


def _columns(table: _core.Table) -> dict[str, list[Any]]:
    return {name: table.column(name) for name, _ in table.docs()}


def _costs(evidence: Evidence) -> dict[str, Any]:
    parts = _columns(evidence.parts)
    for key in ("source", "operation"):
        parts[key] = [name and terms.name(evidence.tables, name) for name in parts[key]]
    return {
        "parts": printable_within(parts),
        "cells": _columns(evidence.cells),
        "nodes": len(evidence.tables["node_loads"]),
        "measured": max(evidence.periods.column("nodes"), default=0),
        "ownCode": terms.time_parts(evidence.tables)["own_code"],
    }


def _program(evidence: Evidence) -> dict[str, Any]:
    files, tables = evidence.files, evidence.tables
    failed = [row["id"] for row in failures(tables)[:1]]
    held = [row for at in failed for row in tables.where("failure_holders", "failure", at)]
    return {
        "atFailure": [(row["holder"], row["bytes"]) for row in held],
        "files": [{"name": name, "lines": list(lines.items())} for name, lines in files.items()],
        "places": sorted(
            (source, file, number)
            for source, (file, number) in evidence.tables.source_lines.items()
            if number in files.get(file, ())
        ),
    }


def _memory(evidence: Evidence, row: Row) -> dict[str, Any]:
    bins, styles = evidence.bins(row["id"]), holders.holder_styles(evidence.tables, evidence.held)
    return {
        "name": printable_within(evidence.memory_name(row)),
        "capacity": row["capacity_bytes"] if row["capacity_model"] == "static" else None,
        "edges": [bin_["start_ns"] for bin_ in bins] + [bin_["stop_ns"] for bin_ in bins[-1:]],
        "bytes": [bin_["max_bytes"] for bin_ in bins],
        "holders": [
            {"name": printable_within(name), "bytes": held}
            | {"colour": styles[name][0] if name in styles else layout.GREY}
            for name, held in evidence.holders(row["id"]).items()
        ],
    }
