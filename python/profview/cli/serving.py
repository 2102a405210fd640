"""What `--view`, `--serve` and `attach` share: the site from a local server."""

import getpass
import os
import socket
import sys
import threading
import webbrowser
from contextlib import ExitStack, suppress
from pathlib import Path

from profview.cli import printing
from profview.cli.gates import Gates
from profview.cli.run_input import RunInput
from profview.output import drafts
from profview.reporters.html import server
from profview.reporters.html.archive import write_site
from profview.reporters.html.render import render

# About how many lines of the screen `serve_site` takes.
_ADDRESS_LINES = 6


def serve_run(
    run_input: RunInput,
    gates: Gates,
    host: str | None,
    port: int | None,
    *,
    view: bool,
    details: bool,
) -> None:
    """Build the site in a temporary folder, and serve it until interrupted."""
    with server.listen(host, port) as listener, drafts.temporary_folder() as folder:
        tables = run_input.load("events if they fit")
        printing.print_summary(tables, "\n" * _ADDRESS_LINES, details=details)
        gates.enforce(tables)
        write_site(tables, folder / "site", force=False)
        del tables
        serve_site(listener, folder / "site", view=view)


def serve_site(listener: server.Server, site: Path, *, view: bool) -> None:
    """Say where the site is, and serve it until interrupted."""
    host, port = str(listener.server_address[0]), listener.server_address[1]
    name = (
        socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    )
    address = f"http://{name}:{port}/{listener.secret}/"
    lines = [f"Serving {address} until Ctrl-C."]
    if listener.is_private:
        # In a terminal the command has a line to itself, where it is easy to copy.
        tunnel = f"ssh -L {port}:{name}:{port} {_login()}"
        tunnel = f"\n  {tunnel}\n" if sys.stdout.isatty() else f" {tunnel}, "
        # Not `localhost`, which may lead to another user's server on the other kind of IP.
        lines.append(f"From your own machine:{tunnel}then open {address}")
    else:
        lines.append("Anyone who has this address can read the site, and it is sent unencrypted.")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        print("", *lines, sep="\n", flush=True)
        if view and has_browser():
            page = _redirect_page(stack.enter_context(drafts.temporary_folder()), address)
            threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        listener.serve(site)


def _redirect_page(private_folder: Path, address: str) -> Path:
    """A page that leads to `address`. Given that itself, a browser would show it in `ps`."""
    page = private_folder / "open.html"
    page.write_text(render("redirect.html", address=address), "utf-8")
    return page


def _login() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):
        return socket.gethostname()


def has_browser() -> bool:
    """Whether a browser can be opened that is no text browser on a login node."""
    wanted = {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}
    return sys.platform == "darwin" or bool(wanted & os.environ.keys())
