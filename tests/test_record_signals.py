"""A signal that the job sends to its own process group must never reach the recorder's caller."""

import signal
import subprocess

import pytest
from recording import PYTHON, default_signals

pytestmark = pytest.mark.slow

# Runs the recorder in a session of its own. Prints its exit code and the signals that came here.
CALLER = """
import signal, subprocess, sys
got = []
signal.signal(signal.SIGTERM, lambda number, _: got.append(number))
print(subprocess.run(sys.argv[1:], start_new_session=True).returncode, *got)
"""
RECORDER = """
import os, time
from profview import cli
from profview.record import signals
start, witness, receive = signals.Forwarder.start_witness, signals._witness, signals.receive
recorder = os.getpid()
{}
cli.main()
"""
DISTURBANCES = {
    "none": "",
    "the witness starts late": "signals.Forwarder.start_witness = "
    "lambda *given: (time.sleep(0.5), start(*given))",
    "there is no witness": "signals.Forwarder.start_witness = lambda *_: None",
    "the witness answers late": "signals._witness = "
    "lambda *given: (time.sleep(2.5), witness(*given))",
    "the recorder sees it late": "signals.receive = "
    "lambda seconds: (time.sleep(os.getpid() == recorder), receive(seconds))[1]",
}


def caller_sees(folder, script, disturbance=""):
    recorder = [PYTHON, "-c", RECORDER.format(disturbance), "record", "--no-report", "--"]
    done = subprocess.run(
        [PYTHON, "-c", CALLER, *recorder, "sh", "-c", script],
        cwd=folder,
        capture_output=True,
        preexec_fn=default_signals,
        timeout=120,
    )
    return [*map(int, done.stdout.split())]


@pytest.mark.parametrize("name", DISTURBANCES)
def test_a_signal_to_the_jobs_group_stays_in_it(tmp_path, name):
    script = "trap '' TERM; kill 0; sleep 3; exit 7"
    assert caller_sees(tmp_path, script, DISTURBANCES[name]) == [7]


def test_signals_that_the_witness_gets_as_one_stay_in_the_group(tmp_path):
    slow = (
        "signals.receive = lambda it: (time.sleep((os.getpid() != recorder) / 4), receive(it))[1]"
    )
    script = "trap '' TERM; for _ in 1 2 3 4 5 6; do kill 0; sleep 0.05; done; sleep 3; exit 7"
    assert caller_sees(tmp_path, script, slow) == [7]


def test_a_signal_to_the_jobs_parent_reaches_the_caller_however_early(tmp_path):
    late = DISTURBANCES["the witness starts late"]
    assert caller_sees(tmp_path, "kill $PPID; sleep 1; exit 7", late) == [7, signal.SIGTERM]
