"""Records real Legate programs, with the Python that LEGATE_PYTHON names."""

import os
import shutil
import subprocess

import pytest
from logwriter import SAMPLES
from recording import finish, record, start

import profview

LEGATE = os.environ.get("LEGATE_PYTHON")
pytestmark = pytest.mark.skipif(
    not LEGATE, reason="LEGATE_PYTHON names no Python with Legate; see scripts/install-legate"
)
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
    assert out == "done 40\n"
    assert "Leak: leak.py:12" in errors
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
    job = [LEGATE, f"{scripts}/legate", "--logdir", "mine", "endless.py"]
    # The launcher runs the `python` on the PATH.
    env = machine() | {"PATH": scripts + os.pathsep + os.environ["PATH"]}
    recorder = start(tmp_path, "-o", "run", "--grace", "2m", "--", *job, env=env)
    assert "looping\n" in iter(recorder.stdout.readline, "")
    recorder.terminate()
    finish(recorder, 143)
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
