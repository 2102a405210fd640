"""The whole report of a run: the verdict, the strip of steps and the tabs.

Only the Summary tab is read when the page opens. The other tabs lie in templates, and Plotly and
the timeline lie unread at the end of the file, until a tab that needs them is opened.
"""

from pathlib import Path
from textwrap import dedent
from typing import Any

from profview import units
from profview.errors import OutputError
from profview.reporters import lines, terms
from profview.reporters.findings import FINDING_KINDS
from profview.reporters.html import markup, page, pictures, pointers, report_data, sections, viewer
from profview.reporters.html.evidence import Evidence
from profview.reporters.html.render import Html, as_json, bundled
from profview.reporters.plots.layout import caveat
from profview.reporters.verdict import Finding
from profview.tables import Tables

# With the 2.1 MB of Plotly when it is compressed, this keeps a page under 8 MB.
USUAL_TIMELINE_BYTES = 5_200_000
# The timeline is one string in a page, and browsers have none of over 512 MB.
MAX_TIMELINE_BYTES = 400_000_000
# So many findings fit on the first screen. The others are folded, unless they are grave.
_UNFOLDED = 3
_CALLERS = 2


def document(
    tables: Tables, *, timeline_bytes: int = USUAL_TIMELINE_BYTES, plots: bool = True
) -> str:
    """The report for a notebook. It has the timeline if that fits in `timeline_bytes`."""
    text, _ = _one_file(tables, timeline_bytes, plots, in_notebook=True)
    return b"".join(page.with_plotly(text)).decode() if plots else text


def write(tables: Tables, target: Path, timeline_bytes: int) -> bool:
    """Write the report as one file, and return whether its timeline was too large for that."""
    text, lacks_timeline = _one_file(tables, timeline_bytes, plots=True)
    page.write_document(target, text)
    return lacks_timeline


def site_index(tables: Tables) -> Html:
    """The report as the first page of a site, beside its scripts and `timeline.html`."""
    return _render(tables, "beside" if viewer.has_timeline(tables) else None, None, is_site=True)


def _one_file(
    tables: Tables, timeline_bytes: int, plots: bool, in_notebook: bool = False
) -> tuple[Html, bool]:
    if not viewer.has_timeline(tables):
        return _render(tables, None, None, plots=plots, in_notebook=in_notebook), False
    is_asked_for = timeline_bytes == MAX_TIMELINE_BYTES
    try:
        timeline = viewer.document(tables, max_bytes=timeline_bytes) if timeline_bytes else None
        if timeline_bytes and not timeline and not is_asked_for:
            timeline = viewer.document(tables, max_bytes=timeline_bytes, internals=False)
    except OSError as error:
        # Its data goes through a temporary folder, which the rest of the report does not need.
        if is_asked_for:
            raise OutputError(f"cannot make the timeline: {error}") from None
        timeline = None
    state = "too large" if is_asked_for else "left out"
    where = "inside" if timeline else state
    return _render(tables, where, timeline, plots=plots, in_notebook=in_notebook), not timeline


def _render(
    tables: Tables,
    timeline: str | None,
    timeline_document: str | None,
    *,
    plots: bool = True,
    is_site: bool = False,
    in_notebook: bool = False,
) -> Html:
    """`timeline` says where that is: "inside", "beside", "left out", "too large", or None."""
    evidence = Evidence(tables)
    verdict, has_timeline = evidence.verdict, timeline in ("inside", "beside")
    data = report_data.pieces(evidence)
    if timeline_document:
        data["timeline"] = as_json(timeline_document)
    has_costs = any(evidence.parts.column("cost_ns"))
    memory = list(sections.memory_tab(evidence, plots=plots))
    tabs = {
        "summary": "Summary",
        "source": "Source" if evidence.files else has_costs and "Tasks",
        "flame": has_costs and "Flame graph",
        "memory": (evidence.memories or memory) and "Memory",
        "timeline": timeline and "Timeline",
        "details": "Details",
    }
    more = len(verdict.findings) - len(evidence.findings)
    return page.document(
        "report.html",
        tables,
        is_site=is_site,
        in_notebook=in_notebook,
        plots=plots,
        styles=None if is_site else bundled("report.css"),
        script=None if is_site else bundled("report.js"),
        data=data,
        verdict=markup.pieces(verdict.headline),
        strip=report_data.strip_title(evidence),
        tabs={key: name for key, name in tabs.items() if name},
        caveat=caveat(tables),
        all_clear=verdict.all_clear and markup.pieces(verdict.all_clear),
        findings=[
            _card(evidence, finding, at, has_timeline)
            for at, finding in enumerate(evidence.findings)
        ],
        more=more and units.count(more, "more finding"),
        **_glance(evidence),
        variables=sections.variable_tables(tables),
        threads=list(sections.threads_at_the_end(tables)),
        missing_text=lines.missing_text(tables, None),
        memory=memory,
        own_code=terms.time_parts(tables)["own_code"],
        has_costs=has_costs,
        timeline=timeline,
        details=list(sections.details_tab(tables, plots=plots, is_thorough=has_timeline)),
    )


def _glance(evidence: Evidence) -> dict[str, Any]:
    verdict = evidence.verdict
    shares = [
        it._asdict() | {"text": units.percent(it.share)}
        for it in (verdict.time.shares if verdict.time else ())
    ]
    slow = verdict.steps.remark if verdict.steps and verdict.steps.slow else None
    facts = [("Steps", slow), ("Memory", verdict.memory), *verdict.notes, ("Logs", verdict.logs)]
    return {
        "time": verdict.time and verdict.time._asdict() | {"shares": shares},
        "facts": [(label, markup.pieces(text)) for label, text in facts if text],
    }


def _card(evidence: Evidence, finding: Finding, at: int, has_timeline: bool) -> dict[str, Any]:
    row, tables = finding.row, evidence.tables
    # Only the first start of a job has a timeline here, and its own rows are left as they are.
    is_on_timeline = has_timeline and row in tables.rows("findings")
    sources = [row["source"], *row["sources"]] if row["source"] else row["sources"]
    known = [source for source in sources if source in tables.source_lines]
    # The picture of an ending is its stack.
    callers = [] if FINDING_KINDS[row["code"]].topic == "ending" else row["stack"][:-1][-_CALLERS:]
    return {
        "code": row["code"],
        "grave": finding.grave,
        "is_open": finding.grave or at < _UNFOLDED,
        "title": markup.pieces(finding.title),
        "place": markup.pieces(finding.place or "", known),
        "quote": _quote(evidence, finding),
        "callers": markup.pieces(", from ".join(reversed(callers)), tables.source_lines),
        "cause": markup.pieces(finding.cause, known),
        "advice": markup.pieces(finding.advice, known),
        "message": markup.pieces(row["message"], known) if row["message"] != finding.cause else [],
        "address": is_on_timeline and pointers.address(row, finding.position),
        "picture": pictures.picture(evidence, row),
    }


def _quote(evidence: Evidence, finding: Finding) -> dict[str, Any] | None:
    """The finding's line between its neighbours, as far as a page may hold those."""
    if not finding.text:
        return None
    file, number = evidence.tables.source_lines[finding.row["source"]]
    known = evidence.files.get(file, {})
    near = {at: known[at] for at in (number - 1, number, number + 1) if known.get(at)}
    if number not in near:
        near = {number: finding.text}
    # A line that is indented less starts something else.
    if _indentation(near.get(number + 1, near[number])) < _indentation(near[number]):
        del near[number + 1]
    texts = dedent("\n".join(near.values())).split("\n")
    return {"file": file, "number": number, "lines": list(zip(near, texts, strict=False))}


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
