"""`profview attach`: a site that is already made, from a local server."""

import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from profview.cli.base import Command, new_app
from profview.cli.options import Host, Port
from profview.cli.serving import has_browser, serve_site
from profview.errors import UsageError
from profview.output.manifest import manifest
from profview.reporters.html import server

app = new_app()


@app.command(cls=Command)
def command(
    site: Annotated[str, typer.Argument(metavar="SITE", help="A site's folder or address.")],
    host: Host = None,
    port: Port = None,
) -> None:
    """Open a site that profview made."""
    if site.startswith(("http://", "https://")):
        print(f"A profview site is its own viewer: open {site}")
        # A browser would show a server's secret in `ps` for as long as it runs.
        if has_browser() and not server.has_secret(site):
            webbrowser.open(site)
        return
    folder = Path(site).parent if Path(site).name == "index.html" else Path(site)
    if (manifest(folder) or {}).get("content") != "site":
        raise UsageError(
            f"{site} is not a site that profview made; `profview LOG... --archive` makes one"
        )
    with server.listen(host, port) as listener:
        serve_site(listener, folder, view=True)
