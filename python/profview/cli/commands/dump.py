"""`profview dump`: the records of Legion's logs, as they are written."""

from profview import _core
from profview.cli import printing
from profview.cli.run_input import RunInput
from profview.errors import NothingReadableError, OutputError
from profview.read.paths import expand


def command(run_input: RunInput) -> None:
    """Every record of whole Legion logs, as lines of JSON."""
    if run_input.given_options or run_input.slow_messages:
        printing.say("note: a dump holds every record, so flags that choose some are ignored")
    inputs, failures = expand([run_input.logs]), []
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
