"""The recorder's looks at real threads. The tests take the looks themselves, without a clock."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from recording import PYTHON, finish, start, until

from profview.record.threads import elf, samples
from profview.record.threads.activity import Activity
from profview.record.threads.native_stacks import IS_SUPPORTED
from profview.record.threads.process import Process
from profview.record.threads.python_stacks import PythonStacks
from profview.record.threads.source_lines import look_up

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not IS_SUPPORTED, reason="stacks need Linux on x86-64"
)
PROGRAMS = Path(__file__).parent / "programs"
PYTHONS = [PYTHON, *filter(None, os.environ.get("PROFVIEW_PYTHONS", "").split(":"))]


@pytest.fixture(scope="module")
def python():
    readers = PythonStacks()
    yield readers
    readers.close()


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def native(request, tmp_path_factory):
    if not (shutil.which("cc") and shutil.which("addr2line")):
        pytest.skip("there is no C compiler")
    program = tmp_path_factory.mktemp("native") / "waits"
    command = ["cc", "-g", "-pthread", request.param, PROGRAMS / "waits.c", "-o", program]
    subprocess.run(command, check=True)
    return program


class Job:
    """A program that prints a line when it is about to wait or to work. A rank prints its pid."""

    def __init__(self, python, *command):
        self.child = subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.PIPE)
        pid = int(self.child.stdout.readline().strip() or self.child.pid)
        self.python, self.lacks, self.needs = python, set(), {"no_debugger", "no_samples"}
        self.process = Process(psutil.Process(pid), self.lacks)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.terminate()
        self.child.communicate()

    def has_progressed(self):
        """Take a look, once each running thread has been sampled."""
        began = time.monotonic()
        self.process.measure()
        threads = self.process.threads.values()
        while any(each.awaits_samples for each in threads) and time.monotonic() < began + 1:
            time.sleep(0.01)
        self.process.judge(self.python)
        if self.lacks & self.needs:
            pytest.skip(f"the system refuses: {self.lacks}")
        time.sleep(0.03)
        return self.process.last_progress >= began

    def is_still(self):
        return not any(self.has_progressed() for _ in range(5))

    def places(self):
        look_up(frame for each in self.process.threads.values() for frame in each.place.own)
        rows = self.process.rows(time.monotonic())
        return sorted((row["activity"], marker(row["lines"][-1])) for row in rows if row["lines"])


def refuse(_):
    raise PermissionError


def marker(line):
    """The last word of that line, which is its comment."""
    file, _, number = line.rpartition(":")
    return Path(file).read_text().splitlines()[int(number) - 1].split()[-1]


STUCK = {
    "locks": [("lock", "joins"), ("lock", "locks")],
    "polls": [("polling", "polls")],
    "spins": [("polling", "spins")],
    "reads": [("pipe", "reads")],
}


@pytest.mark.parametrize("mode", STUCK)
def test_native_code_that_is_stuck(python, native, mode):
    with Job(python, native, mode) as job:
        until(job.is_still)
        assert job.places() == STUCK[mode]


@pytest.mark.parametrize("mode", STUCK)
@pytest.mark.parametrize("executable", PYTHONS)
def test_python_that_is_stuck(python, executable, mode):
    with Job(python, executable, PROGRAMS / "waits.py", mode) as job:
        until(job.is_still)
        assert job.places() == STUCK[mode]


@pytest.mark.parametrize("mode", ["counts", "computes"])
def test_native_code_that_is_slow(python, native, mode):
    with Job(python, native, mode) as job:
        assert not any(job.is_still() for _ in range(4))


@pytest.mark.parametrize("mode", ["counts", "computes"])
@pytest.mark.parametrize("executable", PYTHONS)
def test_python_that_is_slow(python, executable, mode):
    with Job(python, executable, PROGRAMS / "waits.py", mode) as job:
        assert not any(job.is_still() for _ in range(4))


def test_a_thread_that_blocks_just_after_its_work_is_looked_at_again(python, native):
    with Job(python, native, "reads") as job:
        until(job.is_still)
        [thread] = job.process.threads.values()
        # As after a look that found it busy, and got no sample.
        thread._blocked, thread.activity = None, Activity.WORKING
        job.has_progressed()
        assert job.places() == STUCK["reads"]


def test_a_wait_in_mpi_is_found_without_samples(python, tmp_path, monkeypatch):
    if not shutil.which("mpicc.mpich"):
        pytest.skip("there is no MPICH")
    monkeypatch.setattr("profview.record.threads.progress.Sampler", refuse)
    program = tmp_path / "job"
    subprocess.run(["mpicc.mpich", "-g", PROGRAMS / "receives.c", "-o", program], check=True)
    with Job(python, "mpirun.mpich", "-np", "2", program) as job:
        job.needs = {"no_debugger"}
        until(job.is_still)
        assert job.places() == [("mpi", "receives")]


def test_looks_interrupt_no_system_call(python, native):
    """A debugger's stop would make this `epoll_wait` fail with EINTR."""
    with Job(python, native, "epoll") as job:
        until(job.is_still)
        assert job.places() == [("event", "epoll")]
        job.child.stdin.write(b"x")
        job.child.stdin.flush()
        assert job.child.wait(60) == 0


def test_a_thread_that_cannot_be_sampled_counts_as_working(python, native, monkeypatch):
    monkeypatch.setattr("profview.record.threads.progress.Sampler", refuse)
    with Job(python, native, "spins") as job:
        for _ in range(3):
            began = time.monotonic()
            job.process.measure()
            job.process.judge(python)
            assert job.process.last_progress >= began
        assert job.lacks == {"no_samples"}


def test_the_kernel_stops_sampling_by_itself(native):
    with Job(None, native, "computes") as job:
        try:
            sampler = samples.Sampler(job.child.pid)
        except OSError:
            pytest.skip("the system refuses samples")
        used = psutil.Process(job.child.pid).cpu_times
        before = used().user
        until(lambda: used().user > before + 0.1)
        assert len(sampler.finish()) == samples.COUNT


def test_names_have_no_arguments():
    assert elf.readable(b"_ZNSt6vectorIiSaIiEE9push_backERKi") == "std::vector::push_back"


def test_a_running_job_and_then_a_killed_one(tmp_path):
    import profview

    recorder = start(tmp_path, "-o", "run", "--", PYTHON, PROGRAMS / "waits.py", "locks")
    try:
        until((tmp_path / "run/threads.jsonl").exists)
        until(lambda: profview.load(tmp_path / "run").ending == "hang")
        assert "still runs" in profview.load(tmp_path / "run").findings["message"][0]
    finally:
        recorder.send_signal(signal.SIGKILL)
        finish(recorder, -signal.SIGKILL)
    until(lambda: '"ended_ns": null' not in (tmp_path / "run/threads.jsonl").read_text())
    run = profview.load(tmp_path / "run")
    assert (run.ending, marker(run.threads["provenance"][0])) == ("hang", "locks")
    assert "secret" not in (tmp_path / "run/threads.jsonl").read_text()


def test_a_process_that_is_first_seen_without_its_environment_gets_its_rank(python):
    rank = "echo; read line; SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4 exec sh -c 'echo; read line'"
    with Job(python, "env", "-i", "sh", "-c", rank) as job:
        assert job.process.rank is None
        os.write(job.child.stdin.fileno(), b"\n")
        job.child.stdout.readline()
        job.process.measure()
        assert job.process.rank.number == 2
