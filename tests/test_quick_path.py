"""The commonest command lines are read without typer, and must do just what typer's would."""

import os
import subprocess
import sys

import pytest
from conftest import RING
from logwriter import SAMPLES

HEAVY = {"typer", "polars", "plotly"}
WITH_TYPER = "from profview.cli import quick; quick.parse = lambda arguments: None; "


def outcome(folder, arguments, setup=""):
    """What the command prints and writes, and which heavy packages it imports."""
    folder.mkdir()
    done = subprocess.run(
        [sys.executable, "-c", setup + "from profview.cli import main; main()", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    lines = done.stderr.splitlines()
    timed = {line for line in lines if line.startswith("import time:")}
    imported = {line.split("|")[-1].strip().split(".")[0] for line in timed}
    files = {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
    said = [line for line in lines if line not in timed]
    return (done.returncode, done.stdout, said, files), imported & HEAVY


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([RING], 0),
        ([SAMPLES / "legate2606-fragmented-1n"], 0),
        (["--json", RING / "legate_0.prof", RING / "legate_1.prof"], 0),
        ([RING, "--archive"], 0),
        ([RING, "--details"], 0),
        ([SAMPLES / "legate2606-oom-1n", "--archive", "--json"], 0),
        ([SAMPLES / "README.md"], 2),
    ],
)
def test_it_equals_typers_and_imports_nothing_heavy(tmp_path, arguments, code):
    quick, heavy = outcome(tmp_path / "quick", arguments)
    assert (quick[0], heavy) == (code, set())
    assert outcome(tmp_path / "typer", arguments, WITH_TYPER) == (quick, {"typer"})
