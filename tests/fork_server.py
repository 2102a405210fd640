"""Runs `profview` commands as forks of one process that has already imported its libraries.

Most commands of the tests spend far longer importing typer than working. A fork skips that, and is
still a process of its own, with its own folder, environment, streams and exit code.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

TIMEOUT = 120


class ForkServer:
    """The tests' end. It sends each command as a line of JSON, and reads back its exit code."""

    def __init__(self) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, __file__], text=True, bufsize=1, **pipes)

    def run(
        self, arguments: list[str], cwd: Path, env: dict[str, str]
    ) -> subprocess.CompletedProcess[bytes]:
        with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as errors:
            request = [arguments, str(cwd), env, [os.devnull, out.name, errors.name]]
            print(json.dumps(request), file=self.process.stdin)
            code = int(self.process.stdout.readline())
            return subprocess.CompletedProcess(arguments, code, out.read(), errors.read())


def serve() -> None:
    """Fork for each request. It returns only in a child, which is then set up to be the command."""
    for line in sys.stdin:
        if child := os.fork():
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
            continue
        arguments, cwd, env, streams = json.loads(line)
        sys.argv = ["profview", *arguments]
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        for number, path in enumerate(streams):
            with open(path, "r+b") as stream:
                os.dup2(stream.fileno(), number)
        signal.alarm(TIMEOUT)
        return
    sys.exit()


if __name__ == "__main__":
    import rich.console  # noqa: F401

    from profview.cli import app, main  # noqa: F401

    serve()
    main()
