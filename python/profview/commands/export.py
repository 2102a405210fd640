"""`profview export` and `profview dump`: a run's data for other tools."""

from collections.abc import Sequence
from pathlib import Path

from profview import _core
from profview.commands import common
from profview.errors import NothingReadableError, UsageError
from profview.export import duckdb, parquet, perfetto
from profview.read.paths import expand
from profview.tables import Tables

# Each format's writer, and where it writes unless told.
FORMATS = {
    "parquet": (parquet.write, "profview-parquet"),
    "perfetto": (perfetto.write, "profview-trace.json"),
    "duckdb": (duckdb.write, "profview.duckdb"),
}


def run(source: common.Source, *, to: str, target: Path | None, force: bool) -> Tables:
    """Write the run in the format `to`."""
    if to not in FORMATS:
        raise UsageError(f"cannot export to {to!r}; choose from {', '.join(FORMATS)}")
    write, default = FORMATS[to]
    with common.progress_bar() as progress:
        tables = write(
            [source.logs], source.request, target or Path(default), progress, force=force
        )
    source.check_messages(tables)
    common.print_diagnostics(tables)
    common.announce(target or Path(default))
    return tables


def dump(logs: Sequence[str]) -> None:
    """Print every record of each Legion log as a line of JSON."""
    inputs, failures = expand([logs]), []
    for found in inputs:
        try:
            problem, is_no_log = _core.dump(found.path) or (None, False)
        except BrokenPipeError:
            return
        except OSError as error:
            problem, is_no_log = f"cannot be dumped: {error}", True
        if problem and found.belongs("foreign"):
            common.say(f"warning: {found.path} {problem}")
        failures.append(is_no_log)
    if all(failures):
        raise NothingReadableError("no input is a Legion log")
