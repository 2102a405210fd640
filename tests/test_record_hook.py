"""The settings, the hook and the copied files, with a stand-in for Legate."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import codes
from logwriter import SAMPLES
from recording import PYTHON, finish, helpers_of, record, rows, start, until, warnings

import profview
from profview.record.hook._profview_hook import settings, user_code
from profview.record.hook._profview_hook.realm_log import RealmLog

pytestmark = pytest.mark.slow

LEAK, FIXED = (SAMPLES / f"legate2606-{name}-1n/legate_0.prof" for name in ("leak", "mended"))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The variables for a job whose `legate.core` is tests/fake_legate.py."""
    for name in ("LEGATE_CONFIG", "LEGION_DEFAULT_ARGS"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "site-packages/legate").mkdir(parents=True)
    shutil.copy(
        Path(__file__).with_name("fake_legate.py"), tmp_path / "site-packages/legate/core.py"
    )
    return {"PYTHONPATH": str(tmp_path / "site-packages"), "PROFILE": str(FIXED)}


@pytest.mark.parametrize(
    ("legate", "legion", "command", "expected"),
    [
        ("--cpus 2 --logdir /x", "", "", (False, None, False, None)),
        ("--profile --logdir '/my logs'", "", "", (True, "/my logs/legate_%.prof", False, None)),
        ("--profile=false", "", "", (True, None, False, None)),
        ("--logging a=info", "", "", (False, None, True, None)),
        ("--log-to-file --logdir=/x", "", "", (False, None, True, "/x/legate_%.log")),
        ("", "", "legate --profile --logdir /x a.py", (True, "/x/legate_%.prof", False, None)),
        ("", "", "legate a.py --profile", (False, None, False, None)),
        ("--profile", "-lg:prof_logfile /x/p_%.gz", "", (True, "/x/p_%.gz", False, None)),
        ("", "", "./solver -logfile stderr", (False, None, True, None)),
    ],
)
def test_what_the_users_settings_ask_for(legate, legion, command, expected):
    variables = {"LEGATE_CONFIG": legate, "LEGION_DEFAULT_ARGS": legion}
    assert settings.user_settings(variables, command.split())[:4] == expected


def test_settings_are_added_only_while_legate_starts(tmp_path, site):
    job = (
        "import os; os.environ.setdefault('LEGATE_CONFIG', '--cpus 3'); import legate.core as c\n"
        "print(c.CONFIG, c.FLAGS[-2:], sep='\\n', flush=True); os.system('echo $LEGATE_CONFIG')\n"
        "print(os.environ['LEGION_DEFAULT_ARGS'])"
    )
    own = {"LEGION_DEFAULT_ARGS": "-ll:util 2"}
    out, _ = record(tmp_path, "-o", "run", "--", PYTHON, "-c", job, env=site | own)
    assert out == "--profile --cpus 3\n['-ll:util', '2']\n--cpus 3\n-ll:util 2\n"
    assert (tmp_path / "run/legate_0.prof").read_bytes() == FIXED.read_bytes()


@pytest.mark.parametrize("is_python", [True, False])
def test_the_users_own_profile_stays_and_is_copied_once_but_an_old_one_is_not(
    tmp_path, site, is_python
):
    (tmp_path / "mine").mkdir()
    os.utime(shutil.copy(FIXED, tmp_path / "mine/legate_1.prof"), (0, 0))
    job = ["sh", "-c", 'cat "$PROFILE" > mine/legate_0.prof']
    own = {"LEGATE_CONFIG": "--profile --logdir mine", "PROFILE": str(LEAK)}
    job = [PYTHON, "-c", "import legate.core"] if is_python else job
    errors = record(tmp_path, "-o", "run", "--", *job, env=site | own)[1]
    files = [*(tmp_path / "run").rglob("*.prof"), tmp_path / "mine/legate_0.prof"]
    assert [path.read_bytes() for path in files] == [LEAK.read_bytes()] * 2
    assert "Host memory grows 2 MiB a step" in errors
    assert "leak.py:12" in errors


@pytest.mark.parametrize("is_python", [True, False])
@pytest.mark.parametrize("leaking", [0, 1, 2])
def test_each_start_keeps_its_profile_and_all_are_reported(tmp_path, site, cli, is_python, leaking):
    legion = 'cat "$PROFILE" > run/new_0_0.gz; sleep 0.5'
    program = f"{PYTHON} -c 'import legate.core'" if is_python else legion
    profiles = [LEAK if at == leaking else FIXED for at in range(3)]
    script = "; ".join(f"export PROFILE={path}; {program}" for path in profiles)
    assert "leak.py:12" in record(tmp_path, "-o", "run", "--", "sh", "-c", script, env=site)[1]
    cli("export", "run", "-o", "stored")
    for folder in ("run", "stored"):
        found = json.loads(cli(folder, "--json", "--fail-on", "leak", code=1).stdout)["findings"]
        assert [row["source"] for row in found if row["code"] == "leak"] == ["leak.py:12"]
        run = profview.load(tmp_path / folder)
        assert (len(run.findings.filter(code="leak")), codes(run)["several_starts"]) == (1, 3)
        assert "No leak" not in cli("memory", folder).stdout
        cli("diff", folder, folder, "--max-slowdown", "10%", code=2)
        for at in (1, 2):
            cli(f"{folder}/start-{at + 1}", "--fail-on", "leak", code=int(at == leaking))


def test_ranks_with_a_runtime_each_are_nodes_of_one_start(tmp_path, site):
    program = f"OMPI_COMM_WORLD_SIZE=2 {PYTHON} -c 'import legate.core'"
    ranks = enumerate([FIXED, LEAK])
    script = "; ".join(f"PROFILE={path} OMPI_COMM_WORLD_RANK={at} {program}" for at, path in ranks)
    record(tmp_path, "-o", "run", "--", "sh", "-c", script, env=site)
    run = profview.load(tmp_path / "run")
    assert "separate_runtimes" in codes(run)
    assert run.findings.filter(code="leak").select("node", "source").rows() == [(1, "leak.py:12")]


def test_the_samples_of_a_later_start_are_beside_its_profile(tmp_path, site):
    script = f"{PYTHON} -c 'import legate.core'; exec {PYTHON} -c 'import legate.core; input()'"
    recorder = start(tmp_path, "-o", "run", "--", "sh", "-c", script, env=site)
    until(lambda: rows(tmp_path / "run/start-2/memory.csv"))
    finish(recorder, typed="\n")
    (lines,) = tmp_path.glob("run/start-2/lines_*")
    pids = {row["pid"] for row in rows(tmp_path / "run/start-2/memory.csv")}
    assert pids == {lines.stem.rpartition("_")[2]}


def test_a_program_that_is_edited_between_starts_is_copied_for_each(tmp_path, site):
    run = (
        f"echo 'import legate.core, time; time.sleep(2)  # '$0 > app.py; sleep .1; {PYTHON} app.py"
    )
    job = ["sh", "-c", 'for word in first second; do sh -c "$0" $word; done', run]
    record(tmp_path, "-o", "run", "--", *job, env=site)
    copies = (tmp_path / start / f"source{tmp_path}/app.py" for start in ("run", "run/start-2"))
    assert [copy.read_text().split()[-1] for copy in copies] == ["first", "second"]


def test_starts_side_by_side_share_the_cap(tmp_path, site):
    program = "import os, time, legate.core as c\nfor _ in range(100): "
    program += "os.write(c.profile, bytes(60_000)); time.sleep(0.08)"
    job = ["sh", "-c", 'for n in 1 2 3 4; do "$0" -c "$1" & done; wait', PYTHON, program]
    record(tmp_path, "-o", "run", "--max-size", "10MiB", "--", *job, env=site)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.prof")) < 15 * 2**20


def test_samples_and_copies_are_of_the_programs_own_files(tmp_path, site):
    program = tmp_path / "a, 100% é.py"
    program.write_text("import helper, legate.core\n\ninput()\nhelper.fail()\n")
    (tmp_path / "helper.py").write_text("import legate.core\ndef fail(): 1 / 0\n")
    (tmp_path / "unused.py").touch()
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, program, env=site)

    def sampled():
        return {row["line"] for path in tmp_path.glob("run/lines_0_*") for row in rows(path)}

    until(lambda: f"{program}:3" in sampled())
    finish(recorder, 1, "\n")
    assert not any("site-packages" in line for line in sampled())
    copies = {path.name for path in (tmp_path / "run/source").rglob("*.py")}
    assert copies == {program.name, "helper.py"}


def test_output_cannot_make_the_recorder_copy_a_file(tmp_path):
    (tmp_path / "keys.py").write_text("secret")
    text = 'Traceback (most recent call last):\\n File "%s", line 1\\nMemoryError\\n%s:1\\n'
    record(tmp_path, "-o", "run", "--", "printf", text, *[tmp_path / "keys.py"] * 2)
    assert "MemoryError" in (tmp_path / "run/stdout.txt").read_text()
    assert not (tmp_path / "run/source").exists()


def test_text_comes_from_the_copy_and_from_no_file_outside_it(tmp_path):
    folder = shutil.copytree(SAMPLES / "recording-cupy-oom", tmp_path / "run")
    for name in ("stderr.txt", "memory.csv"):
        (folder / name).unlink()
    shutil.copy(SAMPLES / "legate2606-leak-1n/legate_0.prof", folder)
    logged = profview.load(folder).lines["provenance"].drop_nulls()[0].rpartition(":")[0]
    copy = folder / "source" / logged.lstrip("/")
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.symlink_to(SAMPLES / "programs/leak.py")
    assert profview.load(folder).lines["text"].drop_nulls().is_empty()
    copy.unlink()
    shutil.copy(SAMPLES / "programs/leak.py", copy)
    assert "history.append(scratch * 2.0)  # the leak" in profview.load(folder).lines["text"]


def test_a_program_may_live_in_a_prefix(tmp_path):
    (tmp_path / "pyvenv.cfg").touch()
    for path in (tmp_path / "app.py", "/usr/src/app/main.py", "/home/me/lib/util.py"):
        assert not user_code.is_installed(str(path))
    for path in (tmp_path / "bin/legate", "/usr/include/legion.h", os.__file__, pytest.__file__):
        assert user_code.is_installed(str(path))


def test_a_library_is_told_from_the_program_wherever_it_is_installed(tmp_path):
    files = ["app.py", "own/__init__.py", "tool/a.py", "single.py", "cupynumeric/__init__.py"]
    for name in [*files, "tool-1.dist-info/RECORD"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("tool/a.py,sha256=x,1\nsingle.py,,\n")
    (tmp_path / "link.py").symlink_to(os.__file__)
    own = [name for name in [*files, "link.py"] if user_code.is_user_code(str(tmp_path / name))]
    assert own == ["app.py", "own/__init__.py"]


CATCHING = """
import atexit, os, signal, sys, legate.core
atexit.register(print, "exit handler")
try:
    {}
    print("went on")
except BaseException:
    print("caught")
finally:
    print("finally")
"""


def test_sigterm_finishes_the_profile_and_then_kills_with_nothing_to_catch(tmp_path, site):
    job = CATCHING.format("os.kill(os.getpid(), signal.SIGTERM)")
    out, _ = record(tmp_path, "-o", "run", "--", PYTHON, "-c", job, env=site, code=-signal.SIGTERM)
    assert out == ""
    assert (tmp_path / "run/legate_0.prof").read_bytes() == FIXED.read_bytes()


@pytest.mark.parametrize(
    "hang",
    [
        "ctypes.PyDLL(None).system(b'trap : TERM; echo; exec >&- 2>&-; sleep 20')",
        "legate.core.Runtime.finish = lambda _: time.sleep(99); print(flush=True); time.sleep(99)",
        "legate.core.Runtime.finish = lambda _: os.abort(); print(flush=True); time.sleep(99)",
    ],
    ids=["in native code with the GIL", "in the shutdown", "and one whose shutdown aborts"],
)
def test_sigterm_kills_a_job_that_hangs(tmp_path, site, hang):
    job = f"import ctypes, os, time, legate.core; {hang}"
    recorder = start(tmp_path, "--grace", "0.5s", "--", PYTHON, "-c", job, env=site)
    recorder.stdout.readline()
    recorder.terminate()
    finish(recorder, -signal.SIGTERM)


@pytest.mark.parametrize("is_early", [True, False])
def test_the_programs_own_handler_is_all_that_runs(tmp_path, site, is_early):
    steps = ["import legate.core", "old = signal.signal(15, lambda *_: print('own', repr(old)))"]
    job = "; ".join(["import os, signal, time", *steps[:: -1 if is_early else 1]])
    job += "; os.kill(os.getpid(), 15); time.sleep(1)"
    out, _ = record(tmp_path, "--grace", "0.1s", "--", PYTHON, "-c", job, env=site)
    assert out == "own <Handlers.SIG_DFL: 0>\n"


def test_a_forked_child_dies_of_sigterm_at_once_and_alone(tmp_path, site):
    job = (
        "import multiprocessing as m, time, legate.core\nfor _ in range(30):\n"
        "    child = m.get_context('fork').Process(target=time.sleep, args=[600])\n"
        "    child.start(); child.terminate(); child.join(); assert child.exitcode == -15\n"
        "time.sleep(0.5)"
    )
    record(tmp_path, "--grace", "0.1s", "-o", "run", "--", PYTHON, "-c", job, env=site)
    assert (tmp_path / "run/legate_0.prof").read_bytes() == FIXED.read_bytes()


@pytest.mark.parametrize("is_blocked", [False, True])
def test_ranks_at_different_steps_stop_after_the_same_call(tmp_path, site, is_blocked):
    """Rank 1 is 20 calls ahead, and either rests or waits inside a call for rank 0."""
    packages = tmp_path / "site-packages"
    (packages / "cupynumeric").mkdir()
    (packages / "cupynumeric/calls.py").write_text(
        "import os, time, legate.core\nlaunched = []\n"
        "@legate.core.track_provenance()\ndef launch(step, rank, waits):\n"
        "    launched.append(open(f'{rank}.{step}', 'w').close())\n"
        "    while waits and not os.path.exists(f'0.{step}'): time.sleep(0.01)"
    )
    job = (
        "import os, time, legate.core; from cupynumeric.calls import launch, launched\n"
        "legate.core.Runtime.finish = lambda _: open(f'n.{rank}', 'w').write(str(len(launched)))\n"
        "rank = int(os.environ['PMI_RANK'])\n"
        "for step in range(10**6):\n"
        f"    launch(step, rank, {is_blocked} and rank and step == 25)\n"
        "    while step == 5 + 20 * rank and not os.path.exists('go'):\n"
        "        time.sleep(0.01)\n"
    )
    recorders = [
        start(
            tmp_path, "-o", "run", PYTHON, "-c", job, env=site | {"PMI_RANK": at, "PMI_SIZE": "2"}
        )
        for at in "01"
    ]
    until(lambda: (tmp_path / "0.5").exists() and (tmp_path / "1.25").exists())
    for recorder in recorders:
        recorder.terminate()
    time.sleep(1)
    (tmp_path / "go").touch()
    for recorder in recorders:
        finish(recorder, -signal.SIGTERM)
    behind, ahead = (int(path.read_text()) for path in tmp_path.glob("n.*"))
    assert behind == ahead >= 26


FLOOD = (
    "for _ in range(2000): os.write(c.log, b'x' * 9999 + b'\\n'); os.write(c.profile, bytes(9999))"
)


def test_legion_can_write_on_when_its_collector_is_killed(tmp_path, site):
    job = "import os, signal, legate.core as c; signal.signal(signal.SIGPIPE, signal.SIG_DFL)\n"
    job += f"print(flush=True); input()\n{FLOOD}"
    recorder = start(tmp_path, "--", PYTHON, "-c", job, env=site)
    recorder.stdout.readline()
    for helper in helpers_of(recorder):
        helper.kill()
    finish(recorder, typed="\n")


def test_logs_beyond_the_cap_are_cut_and_the_job_is_not_said_to_have_died(tmp_path, site, cli):
    job = f"import os, legate.core as c; c.get_legate_runtime().finish()\n{FLOOD}"
    record(tmp_path, "-o", "run", "--max-size", "100KiB", "--", PYTHON, "-c", job, env=site)
    assert sum(path.stat().st_size for path in tmp_path.glob("run/*.*")) <= 100 * 1024
    assert "rest of the profile" in warnings(tmp_path / "run")
    done = cli("run")
    assert "incomplete: " in done.stdout
    assert "died" not in done.stderr
    assert "did not finish" not in done.stdout


def test_only_what_realm_would_have_printed_is_passed_on():
    debug = b"[0 - 7f] 1.5 {1}{legate}: Field 1\n  {5}{ of the debug line\n"
    error = b"[0 - 7f]    2.000000 {5}{legate.mapper}: Failed\n  its second line\n"
    stream = debug + error + debug + error + debug
    for size in (1, 7, 60, len(stream)):
        log = RealmLog()
        parts = [log.split(stream[at : at + size]) for at in range(0, len(stream), size)]
        assert tuple(map(b"".join, zip(*parts, strict=True))) == (stream, error * 2)


STACK = """
import ctypes, os, sys, threading, time
from _profview_hook.interpreter import find_layout
from _profview_hook.stacks import StackReader
memory = os.open("/proc/self/mem", os.O_RDONLY)
reader = StackReader(memory, find_layout(), id(type(find_layout.__code__)))
state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))()
def compare(frame):
    time.sleep(0.3)
    truth = []
    while frame:
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        truth.append((frame.f_code.co_filename, name, frame.f_lineno))
        frame = frame.f_back
    print(len(truth), list(reader.stack(state)) == truth, flush=True)
    os._exit(0)
def wait():
    threading.Thread(target=compare, args=[sys._getframe()]).start()
    time.sleep(60)
def generator(): yield next(map(lambda _: names["é" + "ж"](3), [0]))
names = {"wait": wait}
for file in ("é.py", "ж.py", "😀.py"):
    body = " n += 0\\n" * 300 + " éж(n - 1) if n else then()"
    exec(compile("\\n" * 700 + "def éж(n, then=wait):\\n" + body, file, "exec"), names)
    names["wait"] = lambda last=names["éж"]: last(0)
list(generator())
"""


def pythons():
    """This Python, and any others that PROFVIEW_PYTHONS names."""
    return [PYTHON, *filter(None, os.environ.get("PROFVIEW_PYTHONS", "").split(os.pathsep))]


@pytest.mark.parametrize("python", pythons())
def test_a_stack_read_from_memory_is_the_one_that_python_tells(python):
    hook = {"PYTHONPATH": str(Path(settings.__file__).parents[1]), "LANG": "C.UTF-8"}
    depth, is_same = subprocess.check_output([python, "-B", "-c", STACK], env=hook).split()
    assert (int(depth), is_same) == (12, b"True")
