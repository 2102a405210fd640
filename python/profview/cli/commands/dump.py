"""`profview dump`: the records of Legion's logs, as they are written."""

import typer

from profview import _core
from profview.cli import printing
from profview.cli.base import new_app
from profview.cli.options import Logs
from profview.cli.shared_flags import Dump, SharedFlags
from profview.errors import NothingReadableError, OutputError
from profview.read.paths import expand

app = new_app()


@app.command(cls=Dump)
def command(context: typer.Context, logs: Logs) -> None:
    """Every record of whole Legion logs, as lines of JSON."""
    flags: SharedFlags = context.obj
    if flags.options or flags.slow_messages:
        printing.say("note: a dump holds every record, so flags that choose some are ignored")
    inputs, failures = expand(logs), []
    for found in inputs:
        try:
            problem, is_no_log = _core.dump(found.path) or (None, False)
        except BrokenPipeError:
            return
        except OSError as error:
            raise OutputError(f"cannot print the records: {error}") from None
        if problem and found.is_relevant("foreign"):
            printing.say(f"warning: {found.path} {problem}")
        failures.append(is_no_log)
    if all(failures):
        raise NothingReadableError("no input is a Legion log")
