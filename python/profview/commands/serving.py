"""What `--view`, `--serve` and `attach` share: the site from a local server."""

import getpass
import os
import socket
import sys
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

from profview.commands import printing
from profview.commands.gates import Gates
from profview.commands.source import Source
from profview.report import terminal
from profview.site import server
from profview.site.archive import write_site


def serve_run(
    source: Source, gates: Gates, host: str | None, port: int | None, *, view: bool
) -> None:
    """Build the site in a temporary folder, and serve it until interrupted."""
    with (
        server.listen(host, port) as listener,
        tempfile.TemporaryDirectory(prefix="profview-") as folder,
    ):
        tables = source.load("events if they fit")
        terminal.print_summary(tables)
        printing.print_diagnostics(tables)
        gates.enforce(tables)
        write_site(tables, Path(folder, "site"), force=False)
        del tables
        serve_site(listener, Path(folder, "site"), view=view)


def serve_site(listener: server.Server, site: Path, *, view: bool) -> None:
    """Say where the site is, and serve it until interrupted."""
    host, port = str(listener.server_address[0]), listener.server_address[1]
    name = (
        socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    )
    lines = [f"Serving http://{name}:{port}/ until Ctrl-C."]
    if listener.is_private:
        # In a terminal the command has a line to itself, where it is easy to copy.
        tunnel = f"ssh -L {port}:{name}:{port} {_login()}"
        tunnel = f"\n  {tunnel}\n" if sys.stdout.isatty() else f" {tunnel}, "
        lines.append(f"From your own machine:{tunnel}then open http://localhost:{port}/")
    else:
        lines.append("Anyone who can reach this port can read the site.")
    with suppress(KeyboardInterrupt):
        print("", *lines, sep="\n", flush=True)
        if view:
            threading.Thread(
                target=open_browser, args=[f"http://{name}:{port}/"], daemon=True
            ).start()
        listener.serve(site)


def _login() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):
        return socket.gethostname()


def open_browser(address: str) -> None:
    """Open a browser, unless that would be a text browser on a login node."""
    if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
        webbrowser.open(address)
