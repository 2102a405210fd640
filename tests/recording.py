"""Starts recorders for the tests, and reads what they leave."""

import csv
import json
import os
import signal
import subprocess
import sys
import time

import psutil
from conftest import COMMAND

PYTHON = sys.executable


def start(folder, *words, env=None, **options):
    """`profview record`, running in a process group of its own."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # A shell has its background jobs, which the tests may be, ignore Ctrl-C.
    options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    return subprocess.Popen(
        [*COMMAND, "record", *map(str, words)],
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
    return out, " ".join(errors.split())


def record(folder, *words, code=0, typed=None, **options):
    return finish(start(folder, *words, **options), code, typed)


def until(is_so):
    deadline = time.monotonic() + 120
    while not is_so():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def parent_of_job(recording):
    return json.loads((recording / "state" / "0.started").read_text())["pid"]
