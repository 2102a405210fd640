"""Serves one site, and only to whoever has the secret in its address.

Every user of a machine can reach a port on loopback. The secret is the first part of each path, so
the site's relative links carry it, also through a tunnel with another port. A cookie would not do:
a browser sends those of a host to all its ports, where another user may be listening.
"""

import ipaddress
import mimetypes
import re
import secrets
import shutil
import socket
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any
from urllib.parse import unquote, urlsplit

from profview.errors import UsageError
from profview.output.manifest import manifest

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8080
_SECRET_BYTES = 24
_NO_SECRET = "Open the whole address that profview printed, with its secret"


def has_secret(address: str) -> bool:
    """Whether `address` looks like one that a server printed."""
    return bool(re.search(f"/[0-9a-f]{{{2 * _SECRET_BYTES}}}", address))


def is_loopback(host: str | None) -> bool:
    """Whether `host` names this machine in a way that no other can."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class _Handler(BaseHTTPRequestHandler):
    server: "Server"
    timeout = 60

    def do_GET(self) -> None:
        try:
            host = urlsplit(f"//{self.headers.get('Host', '')}").hostname
            route = unquote(urlsplit(self.path).path)
        except ValueError:
            return self.send_error(HTTPStatus.BAD_REQUEST)
        # A page elsewhere can point its own name at loopback, but cannot change this header.
        if self.server.is_private and not is_loopback(host):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open this site as localhost")
        given, slash, name = route.removeprefix("/").partition("/")
        if not secrets.compare_digest(given.encode(), self.server.secret.encode()):
            return self.send_error(HTTPStatus.FORBIDDEN, _NO_SECRET)
        if not slash:
            self.send_response(HTTPStatus.FOUND)
            self.send_header("Location", f"{given}/")
            return self.end_headers()
        path = self.server.files.get(name or "index.html")
        if path is None or not path.is_file():
            return self.send_error(HTTPStatus.NOT_FOUND)
        with path.open("rb") as file:
            self.send_response(HTTPStatus.OK)
            self.send_header(
                "Content-Type", mimetypes.guess_type(path)[0] or "application/octet-stream"
            )
            self.send_header("Content-Length", str(path.stat().st_size))
            self.send_header("Cache-Control", "no-cache")
            self.send_header("Cross-Origin-Resource-Policy", "same-origin")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            if self.command == "GET":
                shutil.copyfileobj(file, self.wfile)
        return None

    do_HEAD = do_GET

    def end_headers(self) -> None:
        self.send_header("Referrer-Policy", "no-referrer")
        super().end_headers()

    def log_message(self, *_: Any) -> None:
        """Requests are not worth a line each."""


class Server(ThreadingHTTPServer):
    """Listens at once, so that a taken port is known before the site is built."""

    request_queue_size = 64

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.files: dict[str, Path] = {}
        self.secret = secrets.token_hex(_SECRET_BYTES)
        super().__init__((host, port), _Handler)
        self.is_private = is_loopback(str(self.server_address[0]))

    def server_bind(self) -> None:
        """Bind without the base class's lookup of our own name."""
        TCPServer.server_bind(self)

    def handle_error(self, *_: Any) -> None:
        """A browser that leaves in mid-answer is no error of ours."""

    def serve(self, site: Path) -> None:
        """Serve the files that the site lists as its own, until interrupted."""
        root = site.resolve()
        paths = {
            str(name): (root / str(name)).resolve()
            for name in (manifest(site) or {"files": []})["files"]
        }
        self.files = {name: path for name, path in paths.items() if path.is_relative_to(root)}
        self.serve_forever()


def listen(host: str | None, port: int | None) -> Server:
    """A server on `host` and `port`. With no port chosen, any will do if the usual one is taken."""
    host = host or DEFAULT_HOST
    try:
        return Server(host, DEFAULT_PORT if port is None else port)
    except (OSError, UnicodeError) as error:
        if port is None:
            return listen(host, 0)
        reason = getattr(error, "strerror", error)
        raise UsageError(f"cannot listen on {host}, port {port}: {reason}") from None
