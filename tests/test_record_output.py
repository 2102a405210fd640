"""The copy of the job's output, and what happens when the disk or the recorder itself fails."""

import os
import resource
import signal
import subprocess

import pytest
from conftest import codes
from hypothesis import given
from hypothesis import strategies as st
from recording import (
    PYTHON,
    RECORD,
    WAIT,
    finish,
    helpers_of,
    record,
    rows,
    start,
    until,
    warnings,
)

import profview
from profview.record import output_copy
from profview.record.hook._profview_hook.space import Space

pytestmark = pytest.mark.slow


def test_a_launchers_terminal_is_a_terminal_to_the_job_and_is_copied(tmp_path):
    ours, theirs = os.openpty()
    job = "import os; print(os.isatty(1), os.isatty(2))"
    record(tmp_path, "-o", "run", "--", PYTHON, "-c", job, stdout=theirs)
    seen = b""
    while not seen.endswith(b"\n"):
        seen += os.read(ours, 100)
    assert seen == b"True False\r\n"
    assert (tmp_path / "run/stdout.txt").read_bytes() == b"True False\n"
    os.close(ours)
    os.close(theirs)


def test_an_exception_is_explained_though_it_went_to_the_users_terminal(tmp_path):
    (tmp_path / "app.py").write_text("size = 2**60\nbytearray(size)\n")
    ours, theirs = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    record(tmp_path, "-o", "run", "--", PYTHON, "app.py", code=1, **streams)
    os.close(ours)
    os.close(theirs)
    assert not list(tmp_path.glob("run/std*"))
    found = profview.load(tmp_path / "run").findings.filter(code="out_of_memory")
    assert found["source"].to_list() == ["app.py:2"]


def test_an_exception_that_is_also_in_the_output_is_reported_once(tmp_path):
    (tmp_path / "app.py").write_text("bytearray(2**60)\n")
    record(tmp_path, "-o", "run", "--", PYTHON, "app.py", code=1)
    run = profview.load(tmp_path / "run")
    assert (len(run.failures), codes(run)) == (1, {})


@pytest.mark.parametrize("place", ["| cat >/dev/null", ">out", ">/dev/null"])
def test_long_output_keeps_its_head_and_its_tail(tmp_path, place):
    line = f'"$@" -o run -- sh -c "seq 9000000; sleep 0.2; echo last" {place}'
    subprocess.run(["sh", "-c", line, "-", *RECORD], cwd=tmp_path, check=True)
    head, _, tail = (tmp_path / "run/stdout.txt").read_bytes().partition(output_copy.GAP)
    assert head.split()[:1000] == [b"%d" % number for number in range(1, 1001)]
    assert tail.endswith(b"9000000\nlast\n")
    assert len(head) + len(tail) <= 4 * output_copy.PART_BYTES


@given(st.lists(st.tuples(st.integers(0, 400), st.booleans()), max_size=30))
def test_a_copy_is_the_stream_or_else_its_first_and_last_lines(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("copy")
    copy, lines = output_copy.OutputCopy(folder / "out", Space(folder, 30_000, 0)), []
    for count, saves in steps:
        lines += (new := [b"%d\n" % (len(lines) + at) for at in range(count)])
        copy.add(b"".join(new))
        if saves:
            copy.save()
    copy.save()
    whole, kept = b"".join(lines), (folder / "out").read_bytes()
    if len(whole) <= 3 * copy.part_bytes or output_copy.GAP not in kept:
        assert kept == whole
    else:
        head, tail = (part.splitlines(keepends=True) for part in kept.split(output_copy.GAP))
        assert (head, tail) == (lines[: len(head)], lines[-len(tail) :])
        assert min(len(b"".join(head)), len(b"".join(tail))) > copy.part_bytes - 10
        assert len(kept) <= 4 * copy.part_bytes


def test_two_jobs_that_write_to_one_file_do_not_get_each_others_crash(tmp_path):
    with (tmp_path / "batch.out").open("w") as shared:
        healthy = start(tmp_path, "-o", "a", "--", PYTHON, "-c", WAIT, stdout=shared, stderr=shared)
        until(lambda: rows(tmp_path / "a/memory.csv"))
        job = [PYTHON, "-c", "bytearray(2**60)"]
        record(tmp_path, "-o", "b", "--", *job, code=1, stdout=shared, stderr=shared)
        finish(healthy)
    assert "out_of_memory" not in profview.load(tmp_path / "a").findings["code"]
    assert "out_of_memory" in profview.load(tmp_path / "b").findings["code"]


@pytest.mark.parametrize("place", [subprocess.PIPE, subprocess.DEVNULL])
def test_the_job_goes_on_when_every_helper_is_killed(tmp_path, place):
    job = "import sys; input(); sys.stdout.write('x' * 9_000_000); sys.exit(5)"
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, "-c", job, stdout=place)
    until(lambda: rows(tmp_path / "run/memory.csv"))
    for helper in helpers_of(recorder):
        helper.kill()
    out, _ = finish(recorder, 5, "\n")
    assert place == subprocess.DEVNULL or out == "x" * 9_000_000


@pytest.mark.parametrize(
    "fault",
    [
        "import threading; threading.Thread.start = lambda _: fail(RuntimeError('no thread'))",
        "os.fork = lambda: fail(BlockingIOError(11, 'no process'))",
        "os.pipe = lambda: fail(OSError(24, 'no descriptor'))",
        "sys.modules['psutil'] = None",
        "import signal; del signal.sigtimedwait",
    ],
)
def test_the_job_runs_whatever_the_recorder_lacks(tmp_path, fault):
    main = f"import os, sys\ndef fail(error): raise error\n{fault}\nimport profview.__main__"
    job = ["sh", "-c", "trap 'echo got; exit 5' USR1; echo ready; while sleep 0.1; do :; done"]
    recorder = start(tmp_path, "--", *job, command=[PYTHON, "-c", main, "record"])
    assert recorder.stdout.readline() == "ready\n"
    recorder.send_signal(signal.SIGUSR1)
    out, errors = finish(recorder, 5)
    assert (out, "Traceback" in errors) == ("got\n", False)


def test_a_disk_that_hangs_holds_up_neither_the_output_nor_the_end(tmp_path):
    main = (
        "import os, time; from profview.record import job, output_copy\n"
        "output_copy.open_private = lambda *_: time.sleep(60); job._MIN_SAVE_SECONDS = 0\n"
        "import profview.__main__"
    )
    command = [PYTHON, "-c", main, "record", "--grace", "1s"]
    out, errors = record(tmp_path, "--", "seq", 3_000_000, command=command)
    assert (len(out.split()), "cut short" in errors) == (3_000_000, True)


@pytest.mark.parametrize("room", [0, 1000])
def test_a_full_disk_costs_the_evidence_and_not_the_job(tmp_path, cli, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    job = "print('x' * 5000); raise SystemExit(3)"
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    out, errors = record(tmp_path, "--", PYTHON, "-c", job, code=3, preexec_fn=limit, env=env)
    assert out == "x" * 5000 + "\n"
    assert ("part of the recording was lost" if room else "is not recorded") in errors
    if room:
        assert "lacks part of stdout.txt" in cli("profview-run", "--details").stderr


def on_small_disk(folder, megabytes, line):
    """The output of a line of bash that runs on a disk of its own. `$@` is the recorder."""
    private = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    mount = f"mount -t tmpfs -o size={megabytes}m tmpfs {folder}"
    if subprocess.run([*private, "sh", "-c", mount], capture_output=True).returncode:
        pytest.skip("a small disk needs a private mount namespace")
    script = f"set -e; {mount}; cd {folder}; {line}"
    return subprocess.check_output([*private, "bash", "-c", script, "-", *RECORD], text=True)


def test_a_job_that_needs_nearly_the_whole_disk_gets_it(tmp_path):
    job = "seq 3000000; sleep 1; for n in $(seq 62); do head -c 1M /dev/zero >$n; sleep .03; done"
    line = f"\"$@\" -o run --max-size 60MiB -- bash -ec '{job}' | tail -1"
    line += "; du -sk run; cat run/warning*"
    last, kibibytes, *said = on_small_disk(tmp_path, 63, line).split()
    assert (last, int(kibibytes) < 200) == ("3000000", True)
    assert "the disk is nearly full" in " ".join(said)


def test_a_profile_that_legion_writes_itself_is_cut_at_the_cap(tmp_path):
    job = "exec >run/new_0_0.gz; for n in $(seq 20); do head -c 1M /dev/zero; sleep 0.05; done"
    record(tmp_path, "-o", "run", "--max-size", "10MiB", "--", "bash", "-c", job)
    assert (tmp_path / "run/prof_0.gz").stat().st_size == 6 * 2**20
    assert "its share of `--max-size`" in warnings(tmp_path / "run")


def test_what_goes_to_dev_null_does_not_stay_in_memory(tmp_path):
    job = (
        "import os, time\nfor _ in range(300): os.write(1, bytes(2**20))\n"
        "while os.fstat(1).st_blocks * 512 > 2**21: time.sleep(0.05)"
    )
    record(tmp_path, "--", "timeout", 60, PYTHON, "-c", job, stdout=subprocess.DEVNULL)


def test_an_exception_that_the_job_got_over_is_no_finding(tmp_path):
    script = f"{PYTHON} -c 'bytearray(2**60)' 2>/dev/null || sleep 1"
    record(tmp_path, "-o", "run", "--", "sh", "-c", script)
    assert not list(tmp_path.glob("run/traceback_*"))
