"""The settings, the hook and the copied files, with a stand-in for Legate."""

import os
import shutil
import signal

import pytest
from logwriter import SAMPLES
from recording import PYTHON, finish, record, rows, start, until

import profview
from profview.record.hook._profview_hook import own_code, settings

LOG = "--log-to-file --logging legate=debug"


@pytest.fixture
def site(tmp_path):
    """The variables for a job whose `legate.core` is empty."""
    packages = tmp_path / "site-packages"
    (packages / "legate").mkdir(parents=True)
    (packages / "legate/core.py").write_text("def wait(): input()\ndef fail(): 1 / 0\n")
    paths = filter(None, [str(packages), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths)}


@pytest.mark.parametrize(
    ("config", "command", "expected", "elsewhere"),
    [
        ("--cpus 2", "", f"--cpus 2 --profile --logdir RUN {LOG}", ""),
        ("--logdir='/my logs'", "", f"--logdir '/my logs' --profile {LOG}", "/my logs"),
        ("--profile=false", "", f"--profile false --logdir RUN {LOG}", ""),
        ("--logging a=info", "", "--logging a=info --profile --logdir RUN", ""),
        (
            "--logging a=info --log-to-file",
            "",
            "--logging a=info,legate=debug --log-to-file --profile --logdir RUN",
            "",
        ),
        ("", "legate --logdir /x a.py", f"--profile --logdir RUN {LOG}", "/x"),
        ("", "legate a.py --logdir /x", f"--profile --logdir RUN {LOG}", ""),
        ("", "./solver -level 2", "--profile --logdir RUN", ""),
    ],
)
def test_settings_are_added_to_and_never_overridden(tmp_path, config, command, expected, elsewhere):
    made = settings.for_any({"LEGATE_CONFIG": config}, command.split(), str(tmp_path))
    assert made.variables["LEGATE_CONFIG"] == expected.replace("RUN", str(tmp_path))
    assert made.elsewhere == [f"{elsewhere}/legate_%.{end}" for end in ("prof", "log") if elsewhere]
    tells_legion = "-lg:prof_logfile" in made.variables["LEGION_DEFAULT_ARGS"]
    assert tells_legion == (not elsewhere and "false" not in config)
    assert settings.for_any(made.variables, command.split(), str(tmp_path)) == made


def test_the_users_flags_for_legion_come_last_and_so_win(tmp_path):
    own = {"LEGION_DEFAULT_ARGS": "-lg:prof_logfile /x/p_%.gz"}
    made = settings.for_any(own, ["./solver"], str(tmp_path))
    assert made.variables["LEGION_DEFAULT_ARGS"].endswith(" -lg:prof_logfile /x/p_%.gz")
    assert made.elsewhere == ["/x/p_%.gz"]
    assert settings.for_legate(made.variables, [], str(tmp_path)).variables.items() > own.items()


def test_a_profile_in_the_users_own_folder_is_copied_but_an_old_one_is_not(tmp_path):
    log = SAMPLES / "legate2606-leak-1n/legate_0.prof"
    (tmp_path / "mine").mkdir()
    os.utime(shutil.copy(log, tmp_path / "mine/legate_1.prof"), (0, 0))
    job = ["sh", "-c", 'cat "$0" > mine/legate_0.prof', log]
    errors = record(tmp_path, "-o", "run", "--", *job, env={"LEGATE_CONFIG": "--logdir mine"})[1]
    assert [path.name for path in (tmp_path / "run").glob("*.prof")] == ["legate_0.prof"]
    assert (tmp_path / "run/legate_0.prof").read_bytes() == log.read_bytes()
    assert "Leak: leak.py:12" in errors


def test_a_program_keeps_its_own_settings_and_its_sitecustomize(tmp_path, site, monkeypatch):
    monkeypatch.delenv("LEGATE_CONFIG", raising=False)
    (tmp_path / "site-packages/sitecustomize.py").write_text("print('theirs')")
    job = (
        "import os, sys; os.environ.setdefault('LEGATE_CONFIG', '--cpus 3'); import legate.core\n"
        "print(os.environ['LEGATE_CONFIG']); assert not any('record/hook' in p for p in sys.path)"
    )
    record(tmp_path, "-o", "run", "--", PYTHON, "-c", job, env=site)
    kept = (tmp_path / "run/stdout.txt").read_text()
    assert kept == f"theirs\n--cpus 3 --profile --logdir {tmp_path / 'run'} {LOG}\n"


def test_samples_and_copies_are_of_the_programs_own_files(tmp_path, site):
    program = tmp_path / "a, 100% é.py"
    program.write_text("import helper, legate.core\n\nlegate.core.wait()\nhelper.fail()\n")
    (tmp_path / "helper.py").write_text("import legate.core\ndef fail(): legate.core.fail()\n")
    (tmp_path / "unused.py").touch()
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, program, env=site)

    def sampled():
        return {row["line"] for path in tmp_path.glob("run/lines_0_*") for row in rows(path)}

    until(lambda: f"{program}:3" in sampled())
    finish(recorder, 1, "\n")
    assert not any("site-packages" in line for line in sampled())
    copies = {path.name for path in (tmp_path / "run/source").rglob("*.py")}
    assert copies == {program.name, "helper.py"}


def test_output_cannot_make_the_recorder_copy_other_files(tmp_path):
    (tmp_path / "key").write_text("secret")
    (tmp_path / "link.py").symlink_to("key")
    os.mkfifo(tmp_path / "pipe.py")
    names = [*(tmp_path / name for name in ("key", "link.py", "pipe.py")), os.__file__]
    record(tmp_path, "-o", "run", "--", "printf", 'File "%s", line 1\\n', *names)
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
        assert not own_code.is_installed(str(path))
    for path in (tmp_path / "bin/legate", "/usr/include/legion.h", os.__file__, pytest.__file__):
        assert own_code.is_installed(str(path))


@pytest.mark.parametrize(
    ("before", "code"), [("", 143), ("signal.signal(15, lambda *_: sys.exit(5))", 5)]
)
def test_sigterm_runs_exit_handlers_and_spares_the_programs_own(tmp_path, site, before, code):
    job = (
        f"import atexit, signal, sys, time\n{before}\nimport legate.core\n"
        "atexit.register(print, 'whole'); print(flush=True)\nwhile True: time.sleep(0.05)"
    )
    recorder = start(tmp_path, "--", PYTHON, "-c", job, env=site)
    recorder.stdout.readline()
    recorder.send_signal(signal.SIGTERM)
    assert finish(recorder, code)[0] == "whole\n"


@pytest.mark.parametrize("is_blocked", [False, True])
def test_ranks_at_different_steps_stop_after_the_same_call(tmp_path, site, is_blocked):
    """Rank 1 is 20 calls ahead, and either rests or waits inside a call for rank 0."""
    packages = tmp_path / "site-packages"
    (packages / "legate/core.py").write_text("def track_provenance(): return lambda call: call")
    (packages / "cupynumeric").mkdir()
    (packages / "cupynumeric/calls.py").write_text(
        "import os, time, legate.core\nlaunched = []\n"
        "@legate.core.track_provenance()\ndef launch(step, rank, waits):\n"
        "    launched.append(open(f'{rank}.{step}', 'w').close())\n"
        "    while waits and not os.path.exists(f'0.{step}'): time.sleep(0.01)"
    )
    job = (
        "import atexit, os, time; from cupynumeric.calls import launch, launched\n"
        "atexit.register(lambda: print(len(launched))); rank = int(os.environ['PMI_RANK'])\n"
        "for step in range(10**6):\n"
        f"    launch(step, rank, {is_blocked} and rank and step == 25)\n"
        "    while step == 5 + 20 * rank and not os.path.exists('run/state/stopping'):\n"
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
    behind, ahead = (int(finish(recorder, 143)[0]) for recorder in recorders)
    assert behind == ahead >= 26


def test_a_log_that_cannot_be_written_never_fails_its_writer(tmp_path, site):
    (tmp_path / "site-packages/legate/core.py").write_text(
        "import os, resource; log = os.open('run/legate_0.log', os.O_WRONLY | os.O_CREAT)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    )
    job = "import os, legate.core as c; print(sum(os.write(c.log, b'x' * 999) for _ in range(500)))"
    out, errors = record(tmp_path, "-o", "run", "--", PYTHON, "-B", "-c", job, env=site)
    assert out == "499500\n"
    assert "lacks the rest of Legate's log" in errors
