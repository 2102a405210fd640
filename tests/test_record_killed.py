"""What the recorder does so that a job's evidence outlasts a kill or an abort."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pytest
from recording import LEGATE, PYTHON, RECORD, needs_legate, record

import profview
from profview.record.hook._profview_hook import settings
from profview.record.launch import Launch
from profview.record.legion_programs import LegionPrograms
from profview.record.variables import scripts_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs glibc and ELF")
# It has the texts by which a program with an older Legion in it is known.
SOLVER = r"""#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
const char *texts = "-lg:prof_footprint " MORE;
int main(void) {
    printf("terminal %d, flags %s\n", isatty(1), getenv("LEGION_DEFAULT_ARGS"));
    abort();
}
"""
OLDER = "10dump_interEPNS0_20LegionProfSerializerEd"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if not (shutil.which("cc") and shutil.which("stdbuf")):
        pytest.skip("needs a C compiler and stdbuf")
    folder = tmp_path_factory.mktemp("programs")
    kinds = {
        "older": OLDER,
        "newer": "",
        "debug": f"{OLDER} footprint >= diff",
        "sanitized": f"{OLDER} __asan_init",
    }
    for name, texts in kinds.items():
        command = ["cc", "-xc", "-", f'-DMORE="{texts}"', "-o", folder / name]
        subprocess.run(command, input=SOLVER, text=True, check=True)
    (folder / "job.sh").write_text("#!/bin/sh\n./older -steps 3 > out.txt\n")
    (folder / "job.sh").chmod(0o755)
    (folder / "input.txt").write_text("steps 3\n")
    return folder


def on_terminal(folder, *words, env=None):
    """What a recorded job shows on the terminal that controls it."""
    spawn = "import pty, sys; pty.spawn(sys.argv[1:])"
    command = [PYTHON, "-c", spawn, *RECORD, "-o", "run", "--", *map(str, words)]
    options = {"cwd": folder, "env": os.environ | (env or {}), "stdin": subprocess.DEVNULL}
    return subprocess.check_output(command, text=True, timeout=240, **options)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("./older input.txt", (True, True, True)),
        ("env A=1 ./older", (True, True, True)),
        ("./newer", (False, True, True)),
        ("./debug", (False, True, True)),
        ("./sanitized", (True, False, True)),
        ("env srun ./older", (True, False, True)),
        ("./job.sh", (False, True, False)),
        ("sh -c ./older", (False, True, False)),
        ("cat ./older", (False, False, False)),
    ],
)
def test_a_program_gets_only_what_is_safe_for_it(programs, monkeypatch, command, expected):
    monkeypatch.chdir(programs)
    launch = Launch.of(command.split())
    assert LegionPrograms.of(launch, [*scripts_of(launch)]) == expected


@pytest.mark.parametrize(
    ("flags", "streams"), [([], True), (["-lg:prof_latency", "100"], False)], ids=["plain", "own"]
)
def test_an_abort_loses_no_line_and_the_users_latency_ends_streaming(
    tmp_path, programs, flags, streams
):
    out, _ = record(tmp_path, "-o", "run", "--", programs / "older", *flags, code=-signal.SIGABRT)
    assert out.startswith("terminal 0")
    assert (tmp_path / "run/stdout.txt").read_text() == out
    assert ("-lg:prof_footprint 0 " in out) == streams


def test_a_compiled_programs_output_on_a_terminal_is_kept(tmp_path, programs):
    assert "terminal 1" in on_terminal(tmp_path, programs / "older")
    assert "terminal 1" in (tmp_path / "run/stdout.txt").read_text()


@pytest.mark.parametrize(
    ("legate", "legion", "build", "streams"),
    [
        ("26.06.00", "legion-25.12.0-75-g7b770cff5-dirty", "Release", True),
        ("25.07.00", "25.7.0", "Release", True),
        ("26.06.00", "26.3.0", "Release", False),
        ("26.08.00", "legion-25.12.0-99-g0000000", "Release", False),
        ("26.06.00", "25.12.0", "Debug", False),
        ("26.06.00", "", "Release", False),
        ("unknown", "25.12.0", "Release", False),
    ],
)
def test_only_known_releases_of_legate_stream(tmp_path, legate, legion, build, streams):
    info = f'build_type: str = "{build}"\nlegion_version: str = "{legion}"\n'
    (tmp_path / "install_info.py").write_text(info)
    package = ModuleType("legate")
    package.__file__, package.__version__ = str(tmp_path / "__init__.py"), legate
    assert settings.legate_may_stream(package) == streams


@needs_legate
@pytest.mark.slow
def test_legate_that_aborts_on_a_terminal_keeps_its_message_its_tasks_and_its_leak(tmp_path):
    program = (Path(__file__).parent / "cases/killed/killed.py").read_text()
    fails = "import ctypes; ctypes.CDLL(None).__assert_fail(b'x > 0', b'solver.cc', 12, b'step')"
    (tmp_path / "killed.py").write_text(program.replace("os.kill(os.getpid(), 9)", fails))
    machine = {"LEGATE_AUTO_CONFIG": "0", "LEGATE_CONFIG": "--cpus 1 --gpus 0 --sysmem 256"}
    shown = on_terminal(tmp_path, LEGATE, "killed.py", env=machine)
    (kept,) = tmp_path.glob("run/stderr_*.txt")
    assert all("Assertion `x > 0' failed" in text for text in (shown, kept.read_text()))
    run = profview.load(tmp_path / "run")
    assert len(run.tasks) > 100
    assert run.findings.filter(code="leak")["source"].to_list() == ["killed.py:11"]
