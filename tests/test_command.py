"""The default command, as a user runs it."""

import os
import pty
import subprocess
import time

import pytest
from conftest import COMMAND, RING, strict_json
from logwriter import MIB, SAMPLES, simple

import profview


def test_the_details_follow_the_summary_and_the_page_is_written(cli, tmp_path):
    done = cli(*RING.glob("*.prof"), "--details")
    assert done.stdout.startswith("The job finished in 1.8 s on 4 nodes")
    assert "\n4 nodes · 1.8 s · 104 tasks" in done.stdout
    assert "14% node 1 system 0" in done.stdout
    assert "0x1e" not in done.stdout
    assert "36 copies" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["profview.html"]


def test_json_has_the_promised_keys_and_writes_no_file(cli, tmp_path):
    summary = strict_json(cli(RING, "--json", "--nodes", "0,2-3", "--threads", "1").stdout)
    assert list(tmp_path.iterdir()) == []
    assert summary["schema"] == 1
    assert (
        summary["run"].items()
        >= {"nodes_expected": 4, "nodes_loaded": [0, 2, 3], "complete": True}.items()
    )
    assert (
        summary["files"][0].items()
        >= {"node": 0, "format": None, "records": 3716, "status": "ok"}.items()
    )
    attached = {
        "id": "0x1e00000000000001",
        "node": 0,
        "kind": "system",
        "capacity_model": "dynamic",
    }
    attached |= {
        "capacity_bytes": 24 * MIB,
        "instances": 1,
        "peak_bytes": 24 * MIB,
        "peak_utilization": 1.0,
    }
    assert summary["memories"][1].items() >= attached.items()
    assert [row["code"] for row in summary["findings"]] == ["runtime_bound"]


def test_version_and_help(cli):
    assert cli("--version").stdout == f"profview {profview.__version__}\n"
    assert "--archive" in cli("--help", env={"NO_COLOR": "1"}).stdout


@pytest.mark.parametrize(
    "flags",
    [["--nodes", "a"], ["--nodes", "7"], ["--threads", "0"], ["--what"], ["--json", "-o", "x"]],
)
def test_wrong_usage_exits_2(cli, flags):
    assert cli(RING, *flags, code=2).stdout == ""


def test_strict_exits_1_on_a_warning_but_still_reports(cli):
    assert "on 4 nodes" in cli(RING, "--strict", code=1).stdout
    assert "info [clock_skew]" in cli(SAMPLES / "legion2603-circuit-gpu-4n", "--strict").stderr


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    options = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.DEVNULL,
        "env": os.environ | {"TERM": "xterm"},
    }
    with subprocess.Popen(
        [*COMMAND, "/dev/stdin"], cwd=tmp_path, stderr=theirs, **options
    ) as child:
        os.close(theirs)
        os.set_blocking(ours, False)
        shown, deadline = b"", time.monotonic() + 60
        while b"Reading" not in shown and time.monotonic() < deadline:
            try:
                shown += os.read(ours, 4096)
            except BlockingIOError:
                time.sleep(0.05)
        child.communicate(bytes(simple()))
    os.close(ours)
    assert b"Reading" in shown
    assert child.returncode == 0


def test_a_closed_pipe_is_no_error(tmp_path):
    for flags in ([], ["--json"]):
        with subprocess.Popen(
            [*COMMAND, RING, *flags], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as child:
            child.stdout.close()
            assert b"Error" not in child.stderr.read()
        assert child.returncode == 0
    assert (tmp_path / "profview.html").exists()


def test_an_ascii_terminal_still_gets_its_summary(cli):
    assert "104 tasks" in cli(RING, "--details", env={"PYTHONIOENCODING": "ascii"}).stdout
