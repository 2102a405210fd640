"""Outputs never harm what is already there."""

import resource
import signal
import subprocess
import sys

import pytest
from conftest import RING
from logwriter import SAMPLES

OTHER = SAMPLES / "legion2406-ring-2n"


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_our_own_page_is_replaced_silently(cli, tmp_path):
    cli(RING, "-o", "out/report.html")
    cli(OTHER, "-o", "out/report.html")
    assert "legion2406-ring-2n" in (tmp_path / "out/report.html").read_text()


def test_somebody_elses_file_is_refused_even_with_force(cli, tmp_path):
    (tmp_path / "profview.html").write_text("mine")
    assert "not a page that profview made" in cli(RING, "-o", "profview.html", "-f", code=2).stderr
    done = cli(RING)
    assert "on 4 nodes" in done.stdout
    assert "Open" not in done.stdout
    assert "no page was written" in done.stderr
    assert (tmp_path / "profview.html").read_text() == "mine"


def test_a_site_is_kept_unless_forced(cli, tmp_path):
    cli(RING, "--archive", "-o", "site")
    before = contents(tmp_path)
    assert "pass -f" in cli(OTHER, "--archive", "-o", "site", code=2).stderr
    assert contents(tmp_path) == before
    (tmp_path / "site/notes").mkdir()
    (tmp_path / "site/notes/mine.txt").write_text("keep me")
    cli(OTHER, "--archive", "-o", "site", "-f")
    assert "legion2406-ring-2n" in (tmp_path / "site/index.html").read_text()
    assert (tmp_path / "site/notes/mine.txt").read_text() == "keep me"
    assert [path.name for path in tmp_path.iterdir()] == ["site"]


@pytest.mark.parametrize("name", ["index.html", "profview.json"])
def test_somebody_elses_folder_is_refused_even_with_force(cli, tmp_path, name):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / name).write_text("{}")
    before = contents(tmp_path)
    assert (
        "not a site that profview made" in cli(RING, "--archive", "-o", "site", "-f", code=2).stderr
    )
    assert contents(tmp_path) == before


@pytest.mark.parametrize("flags", [["--archive", "-f"], []])
def test_a_full_disk_leaves_the_old_output_whole(cli, tmp_path, flags):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    cli(RING, "-o", "out", *flags)
    before = contents(tmp_path)
    assert (
        "cannot write out" in cli(OTHER, "-o", "out", *flags, code=2, preexec_fn=little_room).stderr
    )
    assert contents(tmp_path) == before


def test_a_kill_leaves_the_old_site_whole(cli, tmp_path):
    cli(RING, "--archive", "-o", "site")
    before = contents(tmp_path / "site")
    die_before_the_swap = (
        "import os; from profview import cli; from profview.output import folders;"
        "folders._exchange = lambda *_: os.kill(os.getpid(), 9); cli.main()"
    )
    arguments = [OTHER, "--archive", "-o", "site", "-f"]
    done = subprocess.run([sys.executable, "-c", die_before_the_swap, *arguments], cwd=tmp_path)
    assert done.returncode == -signal.SIGKILL
    assert contents(tmp_path / "site") == before


def test_a_private_folder_stays_private(cli, tmp_path):
    (tmp_path / "site").mkdir(mode=0o700)
    for _ in range(2):
        cli(RING, "--archive", "-f", "-o", "site")
        assert (tmp_path / "site").stat().st_mode & 0o777 == 0o700
