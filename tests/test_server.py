"""`--serve`, `--view` and `attach`, on loopback."""

import http.client
import socket
import stat
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from conftest import RING


def answer(address, path, host=None, method="GET"):
    """The answer to `path`, which follows the secret."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection("127.0.0.1", parts.port, timeout=20)
    route = parts.path.removesuffix("/") + path
    connection.request(method, route, headers={"Host": host} if host else {})
    return connection.getresponse()


def status(*request):
    return answer(*request).status


def test_it_serves_only_the_site_and_only_to_local_names(serve, tmp_path):
    process, address, hint = serve("serve", RING)
    assert address.startswith("http://127.0.0.1:")
    assert f"ssh -L {urlsplit(address).port}:127.0.0.1:" in hint
    assert hint.split()[-1] == address
    (site,) = tmp_path.glob("scratch/*/site")
    assert stat.S_IMODE(site.parent.stat().st_mode) == 0o700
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


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_the_port_alone_gives_nothing(serve, host):
    address, other = (serve(RING, "--serve", "--host", host)[1] for _ in range(2))
    bare, secret, _ = address.rsplit("/", 2)
    wrong = ["", secret[:-1], f"{secret}0", other.split("/")[-2], "%C3%A9%FF", f"x/../{secret}"]
    paths = ["/", "/summary.json", "/absent", *(f"/{start}/summary.json" for start in wrong)]
    for path in paths:
        for method in ("GET", "HEAD"):
            refusal = answer(bare, path, method=method)
            assert refusal.status == 403, path
            assert secret not in f"{refusal.headers}{refusal.read()}"
    headers = answer(address, "/summary.json").headers
    assert (headers["Content-Type"], headers["Set-Cookie"]) == ("application/json", None)
    assert headers["Referrer-Policy"] == "no-referrer"


def test_view_gives_the_browser_a_private_page_that_leads_to_the_site(serve, browser, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text(
        f'#!/bin/sh\necho "$@" > {tmp_path}/draft && mv {tmp_path}/draft {tmp_path}/opened\n'
    )
    opener.chmod(0o755)
    _, address, _ = serve(RING, "--view", env={"BROWSER": str(opener)})
    for _ in range(300):
        time.sleep(0.1 * (not (tmp_path / "opened").exists()))
    opened = (tmp_path / "opened").read_text().strip()
    assert address.split("/")[-2] not in opened
    assert stat.S_IMODE(Path(urlsplit(opened).path).parent.stat().st_mode) == 0o700
    with browser.new_context() as context:
        page = context.new_page()
        for start in (opened, address.removesuffix("/")):
            page.goto(start)
            page.wait_for_url(lambda url: url.startswith(address))
            page.get_by_role("tab", name="Timeline").click()
            page.frame_locator("#timeline iframe").locator("#canvas").wait_for()
        assert context.cookies() == []


def test_attach_gives_a_browser_no_address_with_a_secret(cli, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/opened\n')
    opener.chmod(0o755)
    for path in ("0f" * 24, "site"):
        cli("attach", f"http://127.0.0.1:1/{path}/", env={"BROWSER": str(opener)})
    assert (tmp_path / "opened").read_text() == "http://127.0.0.1:1/site/\n"


def test_attach_serves_a_site_and_nothing_else(cli, serve, tmp_path):
    cli(RING, "--archive", "-o", "site")
    assert status(serve("attach", "site")[1], "/timeline.html") == 200
    assert "not a site" in cli("attach", ".", code=2).stderr


def test_a_taken_port_is_a_clear_error(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "cannot listen"
            in cli(RING, "--serve", "--port", str(taken.getsockname()[1]), code=2).stderr
        )
