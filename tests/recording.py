"""Starts recorders for the tests, and reads what they leave."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

PYTHON = sys.executable
# The installed command, which shields itself from the job's PYTHONPATH.
RECORD = [str(Path(PYTHON).with_name("profview")), "record"]
LEGATE = os.environ.get("LEGATE_PYTHON")
needs_legate = pytest.mark.skipif(
    not LEGATE, reason="LEGATE_PYTHON names no Python with Legate; see scripts/install-legate"
)
# A job that says its pid, and runs until its input ends.
WAIT = "import os, sys; print(os.getpid(), flush=True); sys.stdin.read()"


HELPERS = ("profview-helper", "profview-stacks", "signal-witness")


def default_signals():
    """A shell has its background jobs, which the tests may be, ignore Ctrl-C."""
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


def start(folder, *words, env=None, command=RECORD, **options):
    """`profview record`, running in a process group of its own."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    options.setdefault("preexec_fn", default_signals)
    return subprocess.Popen(
        [*command, *map(str, words)],
        cwd=folder,
        env=os.environ | (env or {}),
        text=True,
        start_new_session=True,
        **pipes | options,
    )


def finish(recorder, code=0, typed=None):
    """Its standard output and its standard error, with each run of spaces as one."""
    try:
        out, errors = recorder.communicate(typed, timeout=240)
    finally:
        recorder.kill()
    assert recorder.returncode == code, errors
    return out, " ".join((errors or "").split())


def record(folder, *words, code=0, typed=None, **options):
    return finish(start(folder, *words, **options), code, typed)


def until(is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def warnings(recording):
    return " ".join(path.read_text() for path in recording.glob("warning_*.txt"))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def helpers_of(recorder):
    """Every process of the recorder's own but the first."""
    below = psutil.Process(recorder.pid).children(recursive=True)
    return [each for each in below if each.name() in HELPERS]


def slurm_rank(number, job="7", count=3):
    names = ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
    return dict(zip(names, (job, "0", str(number), str(count)), strict=True))
