"""A run as a trace that Perfetto opens: in its own format, or in Chrome's JSON."""

from pathlib import Path

from profview.export import Export
from profview.output import files
from profview.read.logs import open_run
from profview.tables import Tables

PROTOBUF_SUFFIXES = (".pftrace", ".perfetto-trace")

_JSON_OPENING = '{"otherData":{"generator":"profview"'
# The first packet, which holds the attribute "generator" and nothing else.
_PROTOBUF_OPENING = b"\n\x1a\xf2\x07\x17\n\x15\n\tgenerator\x1a\x08profview"


def is_trace(path: Path) -> bool:
    """Whether profview made this file as a trace, in either format."""
    with path.open("rb") as existing:
        opening = existing.read(len(_PROTOBUF_OPENING))
    return opening == _PROTOBUF_OPENING or files.has_marker(path, _JSON_OPENING)


def write(export: Export) -> Tables:
    """Write a trace that Perfetto opens, in the format that the name of `target` asks for."""
    logs, options, target, force, progress = export
    files.check_export(target, "trace", is_trace, force=force)
    if target.suffix.lower() in PROTOBUF_SUFFIXES:
        # An arrow from one node to another needs both on one clock.
        tables = open_run(logs, {**options, "align_clocks": True}, "events if they fit", progress)
        write_trace = tables.profile.write_protobuf_trace
    else:
        tables = open_run(logs, options, "items", progress)
        write_trace = tables.profile.write_trace
    with files.writing(target, "trace", is_trace) as draft:
        write_trace(draft)
    return tables
