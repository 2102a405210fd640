"""The next run clears what a killed one left, and nothing else."""

import fcntl
import json
import os
import resource
import signal
import subprocess
from contextlib import contextmanager

import pytest
from conftest import COMMAND, RING

from profview.output import drafts, locks


def hidden(folder):
    return sorted(path.name for path in folder.glob(".*"))


@contextmanager
def exporting(folder, target="out", **options):
    """An export that has made its draft, and waits for a pipe."""
    os.mkfifo(pipe := folder / "pipe")
    command = [*COMMAND, "export", pipe, "-o", target, "-f"]
    with subprocess.Popen(command, cwd=folder, **options) as child:
        try:
            with pipe.open("wb", buffering=0) as feed:
                yield child, feed
        finally:
            child.kill()
            pipe.unlink()


def left_by_a_kill(folder, target="out"):
    with exporting(folder, target):
        pass


@pytest.mark.parametrize("words", [["export", RING, "-o", "out"], [RING, "-o", "page.html"]])
def test_whatever_next_writes_in_the_folder_clears_a_killed_runs_draft(cli, tmp_path, words):
    left_by_a_kill(tmp_path)
    assert len(hidden(tmp_path)) == 2
    cli(*words)
    assert hidden(tmp_path) == []


def test_a_draft_inside_its_target_is_cleared_too(cli, tmp_path):
    (tmp_path / "out").mkdir()
    left_by_a_kill(tmp_path)
    assert hidden(tmp_path / "out")
    cli("export", RING, "-o", "out")
    assert hidden(tmp_path / "out") == []


def test_a_suspended_run_keeps_its_draft_and_finishes(cli, tmp_path):
    with exporting(tmp_path) as (child, feed):
        child.send_signal(signal.SIGSTOP)
        before = hidden(tmp_path)
        assert "unfinished" not in cli("export", RING, "-o", "out").stderr
        assert hidden(tmp_path) == before
        child.send_signal(signal.SIGCONT)
        feed.write(b"PID RSS\n7 100\n")
        feed.close()
        assert child.wait(60) == 0
    assert hidden(tmp_path) == []


@pytest.mark.skipif(not os.path.exists("/proc/self"), reason="needs Linux")
def test_a_kill_under_ulimit_ends_the_process_that_does_the_work(cli, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 40, 1 << 40))

    with exporting(tmp_path, preexec_fn=limit, stdout=subprocess.PIPE) as (child, _):
        child.kill()
        child.communicate(timeout=60)
    cli(RING)
    assert hidden(tmp_path) == []


@pytest.mark.parametrize("scopes", [["boot of another host"], []], ids=["elsewhere", "no locks"])
def test_a_draft_whose_lock_may_be_out_of_sight_is_only_mentioned(cli, tmp_path, scopes):
    left_by_a_kill(tmp_path)
    (claim,) = tmp_path.glob(".*.lock")
    facts = json.loads(claim.read_text())
    claim.write_text(json.dumps(facts | {"host": "node7", "lock_scopes": scopes}))
    before = hidden(tmp_path)
    said = cli("export", RING, "-o", "out").stderr
    assert (said.count(facts["draft"]), said.count("node7")) == (1, 1)
    assert hidden(tmp_path) == before


@pytest.mark.parametrize(
    ("mount", "is_cleared"),
    [
        ("nfs4 head:/home rw,vers=4.2,local_lock=none", True),
        ("nfs head:/home rw,nolock,local_lock=all", False),
        ("lustre mds:/fs rw,flock", True),
        ("lustre mds:/fs rw,localflock", False),
        ("gpfs fs0 rw", False),
        ("ext4 /dev/sda1 rw", True),
    ],
)
def test_another_hosts_draft_goes_only_where_locks_are_shared(
    tmp_path, monkeypatch, mount, is_cleared
):
    device, mounts, boot = tmp_path.stat().st_dev, tmp_path / "mounts", tmp_path / "boot"
    mounts.write_text(f"30 1 {os.major(device)}:{os.minor(device)} / /x rw shared:1 - {mount}\n")
    monkeypatch.setattr(locks, "_MOUNTS", mounts)
    monkeypatch.setattr(locks, "_BOOT_ID", boot)
    # The first host's lock is out of the second's sight, or its run is over.
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    boot.write_text("first")
    with drafts.private_folder(tmp_path, "work-") as folder:
        boot.write_text("second")
        drafts.clear(tmp_path)
        assert folder.exists() != is_cleared


def test_what_only_looks_like_a_draft_stays(cli, tmp_path):
    claim = {"generator": "profview", "host": "", "lock_scopes": locks.scopes(tmp_path)}
    mine = {
        ".out.0123abcd.partial": "mine",
        ".profview-11111111.lock": "mine",
        ".profview-22222222.lock": json.dumps(claim | {"draft": "notes"}),
        ".profview-33333333.lock": json.dumps(claim | {"draft": "deep/33333333"}),
        "notes": "mine",
        "deep/33333333": "mine",
    }
    (tmp_path / "deep").mkdir()
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    os.mkfifo(tmp_path / ".profview-44444444.lock")
    assert ".out.0123abcd.partial" in cli("export", RING, "-o", "out").stderr
    assert {name: (tmp_path / name).read_text() for name in mine} == mine


def test_another_users_claim_is_not_followed(tmp_path, monkeypatch):
    left_by_a_kill(tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    drafts.clear(tmp_path)
    assert len(hidden(tmp_path)) == 2


def test_the_next_server_clears_a_killed_ones_site(serve, tmp_path):
    killed = serve(RING, "--serve")[0]
    left = set(os.listdir(tmp_path / "scratch"))
    killed.kill()
    killed.wait(30)
    serve(RING, "--serve")
    assert left
    assert not left & set(os.listdir(tmp_path / "scratch"))


def test_a_target_with_the_longest_name_has_a_draft(cli, tmp_path):
    cli(RING, "-o", "語" * 85)
    assert os.listdir(tmp_path) == ["語" * 85]
