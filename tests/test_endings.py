"""How a job ended: from its output, from what the recorder saw, and after an export."""

import json
import random
import shutil
import signal
from pathlib import Path

import pytest
from recording import PYTHON, finish, record, start, until

import profview
from profview import cgroup
from profview.cgroup import CgroupMemory
from profview.record import ending, folder
from profview.record.limits import JobExit, Limits

SAMPLES = Path(__file__).parent.parent / "sample_logs"
BUSY = "print('Error: none', flush=True)\nturns = 0\nwhile True: turns += 1"
STEPS = "step 8 residual 2.5e-03\nstep 9 residual 1.1e-03\n"
RAISES = """Traceback (most recent call last):
  File "/home/me/main.py", line 20, in <module>
    solve(u)
  File "/home/me/ops.py", line 6, in solve
    return u[k]
           ~^^^
  File "/env/lib/python3.12/site-packages/numpy/lib/x.py", line 3, in f
    raise IndexError(k)
IndexError: index 9 is out of bounds
"""
CAUGHT = RAISES.replace("<module>", "main")
TIME_LIMIT = (
    "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
)
STEP_ENDED = "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***\n"
ASSERTS = "app: /src/app/mesh.cc:41: void refine(int): Assertion `depth < 9' failed.\n"
REALM_TRACE = """Signal {} received by node 2, process 77 (thread 7f01) - obtaining backtrace
Signal {} received by process 77 (thread 7f01) at:
stack trace: 5 frames
0x00007f01 in __GI_raise at ./signal/../sysdeps/posix/raise.c:26:13
0x00007f02 in Legion::Runtime::execute_task(Legion::Context) at /b/legion.cc:70:1
0x00005601 in flux(Legion::Task const*, std::vector<int> const&) at /src/app/flux.cc:8:60
0x00005602 in void top(Legion::Task const*) at /src/app/main.cc:30:2
0x00007f03 at /opt/lib/librealm.so.1
"""
MPICH = """=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES
=   RANK {} PID 31 RUNNING AT n4
=   KILLED BY SIGNAL: {} (x)
"""

# What a job printed, its ending, the finding's line, and words of the finding.
OUTPUTS = {
    "exception": (STEPS + RAISES, "crash", "ops.py:6", '"IndexError: index 9 is out of bounds"'),
    "chained exception": (
        CAUGHT + "\nDuring handling of the above exception, another exception occurred:\n\n"
        'Traceback (most recent call last):\n  File "a.py", line 2, in <module>\n    go()\n'
        "solver.Diverged: at step 3\n",
        *("crash", "a.py:2", "solver.Diverged: at step 3"),
    ),
    "syntax error": (
        '  File "/a/b.py", line 4\n    x = (\n        ^\nSyntaxError: never closed\n',
        *("crash", "b.py:4", "SyntaxError"),
    ),
    "exception, epilogue": (RAISES + "Job ended\n", "crash", "ops.py:6", "may have caught"),
    "exception that was survived": (RAISES + STEPS, "unknown", None, None),
    "exception that was caught": (CAUGHT + "done\n", "unknown", None, None),
    "exception in a thread": ("Exception in thread T:\n" + CAUGHT, "unknown", None, None),
    "survived exception, time limit": (RAISES + STEPS + TIME_LIMIT, "stopped", None, "`--time`"),
    "exception on a rank, time limit": (RAISES + TIME_LIMIT, "crash", "ops.py:6", "IndexError"),
    "errors after the time limit": (TIME_LIMIT + RAISES + ASSERTS, "stopped", None, "time limit"),
    "labelled ranks": (
        "".join(f"{rank}: {line}\n" for line in RAISES.splitlines() for rank in (3, 4, 5))
        + "srun: error: n1: tasks 3-5: Exited with exit code 1\n",
        *("crash", "ops.py:6", "Rank 3 and 2 others"),
    ),
    "exception, others killed": (RAISES + MPICH.format(0, 9), "crash", "ops.py:6", "IndexError"),
    "Ctrl-C": (
        RAISES.replace("IndexError: index 9 is out of bounds", "KeyboardInterrupt"),
        *("stopped", "ops.py:6", "Ctrl-C"),
    ),
    "assertion": (ASSERTS + "Aborted (core dumped)\n", "crash", "mesh.cc:41", "depth < 9"),
    "assertion in Realm": (
        "app: /b/runtime/realm/x.cc:7: void Realm::f(): Assertion `0' failed.\n"
        + REALM_TRACE.format(6, 6),
        *("crash", "flux.cc:8", "Rank 2 failed an assertion inside Realm"),
    ),
    "segfault": (REALM_TRACE.format(11, 11), "crash", "flux.cc:8", "segmentation fault"),
    "faulthandler": (
        "Fatal Python error: Segmentation fault\n\nThread 0x1 (most recent call first):\n"
        '  File "/a/io.py", line 9 in wait\n\nCurrent thread 0x2 (most recent call first):\n'
        '  File "/a/c.py", line 5 in poke\n  File "/a/m.py", line 8 in <module>\n',
        *("crash", "c.py:5", "segmentation fault"),
    ),
    "Open MPI's backtrace": (
        "[n1:030] Signal: Segmentation fault (11)\n[n1:030] [ 0] /lib/libc.so.6(+0x3c)[0x7f]\n"
        "[n1:030] [ 1] ./app(+0x11c5)[0x56]\n"
        "mpirun noticed that process rank 1 with PID 0 on node n1 exited on signal 11 (x).\n",
        *("crash", None, "`addr2line -f -e ./app 0x11c5`"),
    ),
    "Legion's error": (
        "[0 - 7f] 1.0 {5}{runtime}: [error 68] LEGION ERROR: Parent task top lacks privileges "
        "(from file /b/legion_tasks.cc:1)\n",
        *("crash", None, '"Parent task top lacks privileges"'),
    ),
    "C++ exception": (
        "terminate called after throwing an instance of 'std::out_of_range'\n  what():  no key\n",
        *("crash", None, '"std::out_of_range: no key"'),
    ),
    "Fortran": (
        "At line 12 of file heat.f90\nFortran runtime error: Index '0' below lower bound\n",
        *("crash", "heat.f90:12", "below lower bound"),
    ),
    "MPI_Abort": (
        "Error: no mesh\nMPI_ABORT was invoked on rank 2 in communicator W\nwith errorcode 3.\n",
        *("crash", None, 'code 3. The last error that it printed: "Error: no'),
    ),
    "segfault, others killed": (MPICH.format(0, 9) + MPICH.format(1, 11), "crash", None, "Rank 1"),
    "exit code, others terminated": (
        f"srun: error: n1: task 2: Exited with exit code 4\n{STEP_ENDED}"
        "srun: error: n1: tasks 0-1: Terminated\n",
        *("crash", None, "Rank 2 on n1 exited with code 4"),
    ),
    "kill, peers lost": (
        "[n1][btl_tcp_frag.c:2] readv failed: Connection reset by peer (104)\n"
        "srun: error: n1: task 0: Exited with exit code 1\nsrun: error: n2: task 5: Killed\n",
        *("killed", None, "`seff JOB`"),
    ),
    "wrapped notice": (
        "prterun noticed that process rank 0 with PID 7 on node n1 exited on\nsignal 9 (Killed).\n",
        *("killed", None, "Rank 0 on n1"),
    ),
    "killed at the limit": (TIME_LIMIT + "Killed\n", "stopped", None, "Slurm"),
    "scancel": (TIME_LIMIT.replace(" DUE TO TIME LIMIT", ""), "stopped", None, "cancelled"),
    "preemption": (TIME_LIMIT.replace("TIME LIMIT", "PREEMPTION"), "stopped", None, "preempt"),
    "node failure": ("srun: error: Node failure on n9\n", "killed", None, "its node n9 failed"),
    "PBS": (
        "=>> PBS: job killed: walltime 3611 exceeded limit 3600\nTerminated\n",
        *("stopped", None, "`-l walltime=`"),
    ),
    "LSF": (
        "TERM_RUNLIMIT: job killed at LSF run time limit.\nExited with exit code 140.\n",
        *("stopped", None, "`bsub -W`"),
    ),
    "LSF's success": (CAUGHT + "Successfully completed.\n", "finished", None, None),
    "Flux": (
        "5.0s: job.exception type=timeout severity=0 resource allocation expired\n"
        "flux-job: task(s) exited with exit code 142\n",
        *("stopped", None, "`--time-limit`"),
    ),
    "memory error that was survived": (
        "CUDA out of memory. Tried to allocate 2.00 GiB\n" + STEPS + TIME_LIMIT,
        *("stopped", None, "time limit"),
    ),
    "memory error, then abort": (
        "terminate called after throwing an instance of 'std::bad_alloc'\nAborted\n",
        *("out_of_memory", None, ""),
    ),
}  # fmt: skip


def check(run, kind, source=None, words=""):
    assert run.ending == kind
    if words is None:
        assert run.findings.is_empty()
        return None
    found = run.findings.row(0, named=True)
    assert (found["code"], found["source"]) == (kind, source)
    assert words in f"{found['message']} {found['advice']}"
    return found


@pytest.mark.parametrize("name", OUTPUTS)
def test_the_output_tells_the_ending(write, name):
    text, *truth = OUTPUTS[name]
    check(profview.load(write(text.encode())), *truth)


def test_a_finding_has_the_programs_own_stack(write):
    stacks = [
        profview.load(write(text.encode())).findings["stack"][0].to_list()
        for text in (RAISES, REALM_TRACE.format(11, 11))
    ]
    assert stacks == [
        ["main.py:20", "ops.py:6 in solve"],
        ["main.cc:30 in top", "flux.cc:8 in flux"],
    ]


@pytest.mark.parametrize(
    "line",
    [
        "L2 error: 3.1e-05",
        "Error: residual is large, so the step is halved",
        "# Segmentation fault",
        'if grep -q "DUE TO TIME LIMIT" $out; then',
        "job.sh: line 9: 77 Terminated              nvidia-smi -l 1",
        "[0 - 7f] 0.0 {5}{gpu}: We are not able to discover the CUDA resources.",
    ],
)
def test_a_healthy_jobs_line_is_no_ending(write, line):
    logs = [*write(f"{line}\n".encode()), SAMPLES / "legate2606-mixed-1n"]
    assert profview.load(logs).ending == "finished"


def test_lines_in_any_order_give_some_ending(write):
    lines = [line for text, *_ in OUTPUTS.values() for line in text.splitlines()]
    for seed in range(40):
        choose = random.Random(seed)
        cut = [
            line[: choose.choice([None, choose.randrange(80)])] for line in choose.sample(lines, 60)
        ]
        run = profview.load(write("\n".join([*cut, "Killed\n"]).encode()))
        assert run.ending in ("unknown", "finished") or run.findings["code"][0] == run.ending


@pytest.mark.parametrize(
    ("text", "gates"),
    [
        (None, {"out_of_memory": 2, "leak": 2, "incomplete": 1}),
        ("Killed\n", {"out_of_memory": 2, "crash": 2, "killed": 1, "incomplete": 1}),
        ("Aborted\n", {"out_of_memory": 2, "crash": 1}),
        (RAISES, {"out_of_memory": 0, "crash": 1, "incomplete": 1}),
        (TIME_LIMIT, {"out_of_memory,crash,incomplete": 0, "stopped": 1}),
    ],
)
def test_no_gate_passes_on_a_death_with_no_known_cause(cli, tmp_path, text, gates):
    if text:
        (tmp_path / "job.err").write_text(text)
    else:
        shutil.copy(SAMPLES / "legate2606-oom-1n/legate_0.prof", tmp_path)
    for gate, code in gates.items():
        done = cli(tmp_path, "--json", "--fail-on", gate, code=code)
        assert ("cannot tell" in done.stderr) == (code == 2)


def test_a_profile_that_was_cut_short_says_what_to_pass(cli):
    for command in ([], ["memory"]):
        printed = cli(*command, SAMPLES / "legate2606-oom-1n/legate_0.prof").stdout
        assert "these files do not say why" in " ".join(printed.split())
        assert "no failed allocation" not in printed


@pytest.mark.parametrize(
    ("program", "code", "truth"),
    [
        ("def f():\n    raise KeyError('grid')\nf()", 1, ("crash", "job.py:2", "KeyError: 'grid'")),
        ("import os\nos._exit(3)", 3, ("crash", None, "exited with code 3")),
        ("import os\nos.kill(os.getpid(), 9)", -9, ("killed", None, "SIGKILL")),
        (
            "import traceback\ntry: 1 / 0\nexcept Exception: traceback.print_exc()",
            0,
            ("finished", None, None),
        ),
    ],
)
def test_a_recorded_ending_survives_export(cli, tmp_path, program, code, truth):
    (tmp_path / "job.py").write_text(program)
    record(tmp_path, "-o", "run", "--", PYTHON, "job.py", code=code)
    cli("export", tmp_path / "run", "-o", tmp_path / "stored")
    cli("export", tmp_path / "stored", "-o", tmp_path / "again")
    for name in ("run", "stored", "again"):
        check(profview.load(tmp_path / name), *truth)


def test_a_job_is_running_and_then_stopped(tmp_path):
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, "-c", BUSY)
    recorder.stdout.readline()
    until((tmp_path / "run/state/0.started").exists)
    until(lambda: (path := tmp_path / "run/stdout.txt").exists() and path.read_text())
    assert profview.load(tmp_path / "run").ending == "running"
    recorder.send_signal(signal.SIGTERM)
    finish(recorder, -signal.SIGTERM)
    assert "SIGTERM" in profview.load(tmp_path / "run").findings["message"][0]


def test_a_job_that_is_killed_with_its_recorder_after_sigterm_was_stopped(tmp_path):
    busy = "import signal\nsignal.signal(15, signal.SIG_IGN)\n" + BUSY
    recorder = start(tmp_path, "-o", "run", "--", PYTHON, "-c", busy)
    recorder.stdout.readline()
    recorder.send_signal(signal.SIGTERM)
    until((tmp_path / "run/state/0.terminated").exists)
    recorder.kill()
    finish(recorder, -signal.SIGKILL)
    until(lambda: profview.load(tmp_path / "run").ending != "running")
    assert profview.load(tmp_path / "run").ending == "stopped"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kills", [0, 1])
def test_the_oom_killer_is_told_from_kill_9(tmp_path, monkeypatch, version, kills):
    group = tmp_path / ("memory/job" if version == 1 else "job")
    limit, peak, events = cgroup._FILES["memory" if version == 1 else ""]
    group.mkdir(parents=True)
    (tmp_path / "own").write_text("4:memory:/job/task\n" if version == 1 else "0::/job/task\n")
    monkeypatch.setattr(cgroup, "_OWN_GROUPS", str(tmp_path / "own"))
    monkeypatch.setattr(cgroup, "_ROOT", str(tmp_path))
    (group / limit).write_text(f"{2 << 30}\n")
    (group / peak).write_text(f"{(1 + kills) << 30}\n")
    (group / events).write_text("oom_kill_disable 0\noom_kill 4\n")
    before, recording = CgroupMemory.read(), folder.claim(str(tmp_path / "run"), None)
    recording.mark_started()
    (recording.path / "stderr.txt").touch()
    (group / events).write_text(f"oom_kill_disable 0\noom_kill {4 + kills}\n")
    ending.note(recording, JobExit(-9, False, False, None), Limits(None, 1, None), before)
    run = profview.load(tmp_path / "run")
    check(
        run,
        "out_of_memory" if kills else "killed",
        None,
        "2 GiB" if kills else "1 GiB of its 2 GiB",
    )


@pytest.mark.parametrize("spoiled", ["[]", '{"exit_code": 1e99, "rank": -1, "stopped": "x"}', "{"])
def test_a_damaged_state_file_leaves_the_ending_open(tmp_path, spoiled):
    recording = folder.claim(str(tmp_path / "run"), None)
    shutil.copy(SAMPLES / "legate2606-mixed-1n/legate_0.prof", recording.path)
    recording.state(".started").write_text(json.dumps({}))
    recording.state(".ended").write_text(spoiled)
    assert profview.load(recording.path).ending == "unknown"


def test_a_run_that_crashed_is_not_faster(cli):
    runs = [Path(__file__).parent / "rules/crash" / name for name in ("fixed", "bad")]
    done = cli("diff", *runs, "--max-slowdown", "10%", "--details", code=1)
    assert "Crash: In the run after" in done.stdout
    assert "-100%" not in done.stdout
