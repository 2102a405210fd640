"""Runs `profview` commands as forks of one process that has already imported its libraries.

Most commands of the tests spend far longer importing typer than working. A fork skips that, and is
still a process of its own, with its own folder, environment, streams and exit code.
"""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import tempfile
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

TIMEOUT = 120


class ForkServer:
    """The tests' end. It sends each command as a line of JSON, and reads back its exit code."""

    def __init__(self) -> None:
        command = [sys.executable, "-X", "utf8", __file__]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, bufsize=1, **pipes)

    def _call(self, arguments, cwd: Path, env: dict[str, str], out: str, errors: str) -> int:
        request = [list(map(os.fsdecode, arguments)), str(cwd), env, [os.devnull, out, errors]]
        print(json.dumps(request), file=self.process.stdin)
        return int(self.process.stdout.readline())

    def run(self, arguments, cwd: Path, env: dict[str, str]) -> subprocess.CompletedProcess[bytes]:
        """Run a command with a file for each of its outputs."""
        with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as errors:
            code = self._call(arguments, cwd, env, out.name, errors.name)
            return subprocess.CompletedProcess(arguments, code, out.read(), errors.read())

    def in_terminal(
        self, arguments, cwd: Path, env: dict[str, str], columns: int, errors: str | None = None
    ) -> tuple[int, str]:
        """A command's exit code, and what it printed on a terminal. `errors` may name a file."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        with ThreadPoolExecutor() as threads:
            shown, name = threads.submit(_read_terminal, ours), os.ttyname(theirs)
            try:
                code = self._call(arguments, cwd, env, name, errors or name)
            finally:
                os.close(theirs)
        return code, shown.result()


def _read_terminal(descriptor: int) -> str:
    shown = b""
    # Linux ends a terminal's output with EIO.
    with open(descriptor, "rb", 0) as terminal, suppress(OSError):
        while part := terminal.read(65536):
            shown += part
    return shown.decode()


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
        time.tzset()
        for number, path in enumerate(streams):
            os.dup2(opened := os.open(path, os.O_RDWR | os.O_NOCTTY), number)
            os.close(opened)
        signal.alarm(TIMEOUT)
        return
    sys.exit()


if __name__ == "__main__":
    import rich.console  # noqa: F401

    from profview.cli import app, main  # noqa: F401

    serve()
    main()
