"""Records real Legate programs, with the Python that LEGATE_PYTHON names."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from logwriter import SAMPLES
from recording import LEGATE, finish, needs_legate, record, rows, start

import profview

pytestmark = [needs_legate, pytest.mark.slow]
ENDLESS = """import cupynumeric as cn
state = cn.ones(2**16)
for step in range(10**9):
    state = state + 1.0
    if float(state.sum()) and step == 20:
        print("looping", flush=True)
"""
HOST_WORK = """import cupynumeric as cn, numpy
def clip(values):
    return numpy.array([min(value, 0.9) for value in values.tolist()])
field = cn.linspace(0.0, 1.0, 1_000_000)
for step in range(8):
    host = numpy.asarray(field * 1.01)
    clipped = clip(host)
    field = cn.asarray(clipped) + 0.001
print(float(field.sum()))
"""


def machine(megabytes=256):
    return {"LEGATE_AUTO_CONFIG": "0", "LEGATE_CONFIG": f"--cpus 1 --gpus 0 --sysmem {megabytes}"}


def run_program(folder, name, steps, megabytes=256, **options):
    shutil.copy(SAMPLES / "programs" / name, folder)
    job = ["-o", "run", "--", LEGATE, name, steps]
    out, errors = record(folder, *job, env=machine(megabytes), **options)
    (folder / name).unlink()
    return profview.load(folder / "run"), out, errors


def test_a_leak_is_named_with_the_text_of_its_line(tmp_path):
    run, out, errors = run_program(tmp_path, "leak.py", 40)
    assert "done 40" in out.splitlines()
    assert "leak.py:12 history.append(scratch * 2.0)" in errors
    assert "history.append(scratch * 2.0)  # the leak" in run.lines["text"]
    assert [path.name for path in (tmp_path / "run/source").rglob("*.py")] == ["leak.py"]
    assert "created" in (tmp_path / "run/legate_0.log").read_text()
    assert not list(tmp_path.glob("run/prof_*"))


def test_a_healthy_program_has_no_leak(tmp_path):
    run = run_program(tmp_path, "mended.py", 40)[0]
    assert run.table("run")["complete"].item()
    assert not {"leak", "out_of_memory"} & set(run.findings["code"])


def test_a_crash_is_explained(tmp_path):
    run = run_program(tmp_path, "leak.py", 200, 64, code=-6)[0]
    assert "leak.py:12" in run.findings.filter(code="out_of_memory")["message"][0]


def test_sigterm_leaves_a_whole_profile_under_the_launcher_in_the_users_folder(tmp_path):
    (tmp_path / "endless.py").write_text(ENDLESS)
    (tmp_path / "mine").mkdir()
    where = [LEGATE, "-c", "import sysconfig; print(sysconfig.get_path('scripts'))"]
    scripts = subprocess.check_output(where, text=True).strip()
    job = [LEGATE, f"{scripts}/legate", "--profile", "--logdir", "mine", "endless.py"]
    # The launcher runs the `python` on the PATH.
    env = machine() | {"PATH": scripts + os.pathsep + os.environ["PATH"]}
    recorder = start(tmp_path, "-o", "run", "--grace", "2m", "--", *job, env=env)
    assert "looping\n" in iter(recorder.stdout.readline, "")
    recorder.terminate()
    finish(recorder, 256 - signal.SIGTERM)
    theirs, ours = (tmp_path / name / "legate_0.prof" for name in ("mine", "run"))
    assert theirs.read_bytes() == ours.read_bytes()
    run = profview.load(tmp_path / "run")
    assert run.table("run")["complete"].item()
    assert len(run.tasks) > 40


def test_host_work_inside_a_function_gets_its_exact_line(tmp_path):
    (tmp_path / "app.py").write_text(HOST_WORK)
    record(tmp_path, "-o", "run", "--", LEGATE, "app.py", env=machine())
    findings = profview.load(tmp_path / "run").findings
    assert findings.filter(code="host_work")["source"].to_list() == ["app.py:3"]
    assert "leak" not in findings["code"]


def without_times(output):
    """Its lines. Realm's come at another moment, and name a thread and a time."""
    return sorted(re.sub(r"\[0 - \w+\] +[\d.]+", "", output).splitlines())


def test_a_program_prints_writes_and_sees_what_it_does_unrecorded(tmp_path):
    job = (
        "import os, signal, subprocess, threading, cupynumeric as cn\n"
        "print(float(cn.ones(9).sum()), threading.active_count(), os.environ['LEGATE_CONFIG'])\n"
        "print([*map(signal.getsignal, (2, 15))], os.getenv('LEGION_DEFAULT_ARGS'))\n"
        "try: os.waitpid(-1, os.WNOHANG)\nexcept OSError: print('no child')"
    )
    bare = finish(start(tmp_path, "-c", job, command=[LEGATE], env=machine()))
    assert not list(tmp_path.iterdir())
    out, _ = record(tmp_path, "-o", "run", "--", LEGATE, "-c", job, env=machine())
    assert without_times(out) == without_times(bare[0])
    assert (tmp_path / "run/stderr.txt").read_text().split() == bare[1].split()
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_leaves_a_whole_profile_and_cannot_be_caught(tmp_path, number):
    job = ENDLESS.replace(
        "    state = state + 1.0", "    try: state = state + 1.0\n    except: pass"
    )
    recorder = start(tmp_path, "-o", "run", "--grace", "2m", "--", LEGATE, "-c", job, env=machine())
    assert "looping\n" in iter(recorder.stdout.readline, "")
    recorder.send_signal(number)
    finish(recorder, -number)
    assert profview.load(tmp_path / "run").complete


DEEP = """import sys, cupynumeric as cn
sys.setswitchinterval(2e-5)
library = {}
exec("def down(n, array):\\n    return down(n - 1, array) if n else 1", library)
grid = cn.ones((64, 64))
print("answer", sum(library["down"](900, grid + 1.0) for _ in range(1500)))
"""


def test_a_sampler_at_100_times_its_rate_frees_no_array_of_the_programs(tmp_path):
    (tmp_path / "deep.py").write_text(DEEP)
    fast = machine() | {"PROFVIEW_SAMPLES_PER_SECOND": "20000"}
    assert "answer 1500" in record(tmp_path, "-o", "run", "--", LEGATE, "deep.py", env=fast)[0]
    (samples,) = tmp_path.glob("run/lines_*")
    assert f"{tmp_path}/deep.py:6" in {row["line"] for row in rows(samples)}


LONG = """import os, sys, cupynumeric as cn
state = cn.ones(1000)
for step in range(5000):
    state = cn.sqrt(state * 0.5 + 1.0)
float(state.sum())
if sys.argv[1:]: os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_long_run_writes_its_profile_as_it_goes_and_has_no_leak(tmp_path, is_killed):
    job = [LEGATE, "-c", LONG, *["kill"] * is_killed]
    record(tmp_path, "-o", "run", "--", *job, env=machine(), code=-signal.SIGKILL * is_killed)
    run = profview.load(tmp_path / "run")
    assert (run.complete, "leak" in run.findings["code"]) == (not is_killed, False)
    assert len(run.tasks) > 5000
    assert is_killed or run.diagnostics.filter(severity="warning").is_empty()


INSIDE = """import os, sys, cupynumeric as cn, legate.core
def profiler(frame, event, _):
    if frame.f_code.co_name == "unary_op": os.kill(os.getpid(), 15)
with legate.core.ProfileRange("own"):
    state = cn.ones(1000)
    sys.setprofile(profiler)
    cn.sqrt(state)
"""


def test_sigterm_in_the_middle_of_a_call_and_of_a_range_leaves_a_whole_profile(tmp_path):
    job = ["-o", "run", "--grace", "1m", "--", LEGATE, "-c", INSIDE]
    record(tmp_path, *job, env=machine(), code=-signal.SIGTERM)
    assert profview.load(tmp_path / "run").complete
