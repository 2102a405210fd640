"""`--serve`, `--view` and `attach`, on loopback."""

import http.client
import socket
import time
from urllib.parse import urlsplit

from conftest import RING


def status(address, path, host=None):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=20)
    connection.request("GET", path, headers={"Host": host} if host else {})
    return connection.getresponse().status


def test_it_serves_only_the_site_and_only_to_local_names(serve, tmp_path):
    process, address, hint = serve("serve", RING)
    assert address.startswith("http://127.0.0.1:")
    assert f"ssh -L {urlsplit(address).port}:127.0.0.1:" in hint
    (site,) = tmp_path.glob("scratch/*/site")
    (site / "private.txt").write_text("no")
    assert [status(address, path) for path in ("/", "/data/index.js?x=1")] == [200, 200]
    assert {
        status(address, path) for path in ("/private.txt", "/data/", "/../site/index.html", "/%00")
    } == {404}
    hosts = ("localhost:9000", "[::1]:1", "elsewhere.example", "localhost.elsewhere.example")
    assert [status(address, "/", host) for host in hosts] == [200, 200, 403, 403]
    process.terminate()
    assert process.wait(30) == 0
    assert list((tmp_path / "scratch").iterdir()) == []


def test_view_opens_a_browser(serve, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text(
        f'#!/bin/sh\necho "$1" > {tmp_path}/draft && mv {tmp_path}/draft {tmp_path}/opened\n'
    )
    opener.chmod(0o755)
    _, address, _ = serve(RING, "--view", env={"BROWSER": str(opener)})
    for _ in range(300):
        time.sleep(0.1 * (not (tmp_path / "opened").exists()))
    assert (tmp_path / "opened").read_text().strip() == address


def test_attach_serves_a_site_and_nothing_else(cli, serve, tmp_path):
    cli(RING, "--archive", "-o", "site")
    assert status(serve("attach", "site")[1], "/timeline.js") == 200
    assert "not a site" in cli("attach", ".", code=2).stderr


def test_a_taken_port_is_a_clear_error(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "cannot listen"
            in cli(RING, "--serve", "--port", str(taken.getsockname()[1]), code=2).stderr
        )
