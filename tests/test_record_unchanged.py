"""Awkward jobs, each run under `env` and under the recorder, which must make no difference."""

import os
import pty
import select
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from recording import PYTHON, RECORD, default_signals, until

pytestmark = pytest.mark.slow


def python(code):
    return f"{PYTHON} -c {shlex.quote(code)}"


MIXED = python("import os\nfor n in range(2000): os.write(1 + n % 2, b'%d\\n' % n)")
SEEK = python("import os; os.write(1, b'x' * 5000); print(os.lseek(1, 0, 0) * 0, 'head')")
STATE = "grep -E '^(Sig(Blk|Ign)|Umask)' /proc/self/status"
OURS = "^(PROFVIEW_(RECORDING_PATH|LEGION_FLAGS)|PYTHONPATH|LEGION_DEFAULT_ARGS|_)="
FAILED_WRITE = python(
    "import os\ntry:\n  while True: os.write(1, b'x' * 9999)\n"
    "except OSError as error: open('error', 'w').write(error.strerror); os._exit(3)"
)

# Lines for bash, in which `run` starts the job. In the file `both`, the report follows.
JOBS = {
    "exit code": "run sh -c 'echo out; exit 42'",
    "death by a signal": "ulimit -c 0; run sh -c 'kill -SEGV $$'",
    "death by a real-time signal": "run sh -c 'kill -40 $$'",
    "words that look like flags": "run printf '[%s]' -o --help '' 'a b' $'\\xff'",
    "input": "printf 'a\\0b' | run cat",
    "input that the job does not read": "printf 'a\\nb\\n' | { run true; cat; }",
    "no such command": "run no-such-command",
    "a file that is not executable": "touch plain; run ./plain",
    "a missing interpreter": "echo '#!/no/such' > job; chmod +x job; run ./job",
    "a script without #!": "echo 'echo \"$1\"' > job; chmod +x job; run ./job word",
    "a variable before the command": "run A='b c' sh -c 'echo $A'",
    "the environment": f"unset LANG LC_ALL LC_CTYPE; run env | grep -vE '{OURS}' | sort",
    "ignored signals and the umask": f"trap '' HUP INT CHLD; umask 027; run {STATE}",
    "limits": "ulimit -Su 5000; ulimit -n 99; run cat /proc/self/limits",
    "descriptors": "run ls /proc/self/fd 7>seven",
    "closed streams": "run sh -c 'ls /proc/$$/fd > open' <&- >&- 2>&-; sort -o open open",
    "a closed output": "run sh -c 'echo a || exit 9' >&-",
    "an output that is only readable": "touch f; run sh -c 'echo a || exit 9' 1<f",
    "merged streams in a file": f"run {MIXED} >both 2>&1",
    "merged streams in a pipe": f"run {MIXED} 2>&1 | cat >both",
    "appending": "echo before > f; run echo after >>f",
    "seeking in a file": f"run {SEEK} >f",
    "seeking in a file that has both streams": f"run {SEEK} >both 2>&1",
    "seeking in /dev/null": f"run {SEEK} >/dev/null",
    "reopening the output": "run sh -c 'echo a; echo b >/dev/stdout' >f",
    "a full device": f"run {FAILED_WRITE} >/dev/full",
    "a limit on the size of files": f"(ulimit -f 64; run {FAILED_WRITE} >f)",
    "/dev/null under that limit": "(ulimit -f 64; run head -c 9000000 /dev/zero >/dev/null)",
    "a reader that leaves": "run yes | head -1; exit ${PIPESTATUS[0]}",
    "a reader that has left": "exec 5> >(:); wait $!; run echo a >&5",
    "a slow reader": "run head -c 300000 /dev/zero | { sleep 1; wc -c; }",
    "long binary output": "run sh -c 'seq 6000000 | gzip -1; seq 3000000' | cksum",
    "a writer that is left behind": "run bash -c 'seq 999 > >(sleep 1.5; cat >f)'; sleep 2",
    "output after the job's end": "run sh -c '(sleep 1.5; echo late) & echo early' | cat",
    "a daemon": "run sh -c 'setsid sh -c \"sleep 1.5; echo up; touch f\" &' >/dev/null; sleep 2",
    "waiting for all children": "run "
    + python("import os\ntry: os.wait()\nexcept OSError: print('none')"),
    "a signal to its group": "run bash -c 'trap \"echo got\" WINCH; kill -WINCH 0; sleep .4'",
    "a signal to the job's parent": "trap 'touch got' USR1; run sh -c 'kill -USR1 $PPID; sleep .4'",
    "a signal to the recorder's pid from inside": 'run bash -c \'trap "echo got" USR1; '
    '(kill -USR1 $([ -n "$PROFVIEW_RECORDING_PATH" ] && echo $PPID || echo $$); sleep .5)\'',
    "an output that is closed early": "EXEC=exec; "
    "run sh -c 'exec >&-; until [ -e f ]; do sleep .1; done' | { cat; touch f; }",
    "an addition to an unset PYTHONPATH": "mkdir sub; touch own.py; echo 'import own' > sub/a.py; "
    f"run sh -c 'PYTHONPATH=$PYTHONPATH:/x {PYTHON} sub/a.py'",
    "a file with a standard module's name": 'echo \'open("ran", "w")\' > select.py; '
    f"echo 1/0 > a.py; run {PYTHON} a.py",
    "a default for Legate": "run sh -c 'echo ${LEGATE_CONFIG:---cpus 8}'",
    "a default for Legion": "run sh -c 'echo ${LEGION_DEFAULT_ARGS:--ll:cpu 8}'",
    "a default in a sourced script": "echo ': ${PYTHONPATH:=src}' > site.rc; "
    "printf '. ./site.rc\\necho $PYTHONPATH' > job.sh; run sh job.sh",
    "a default in Python": "run "
    + python("import os; print(os.environ.setdefault('LEGION_DEFAULT_ARGS', 'own'))"),
    "the job's own modules": "mkdir m; for name in re json psutil typer profview; do "
    "echo 'raise SystemError' > m/$name.py; done; PYTHONPATH=m run echo fine",
    "the job's sitecustomize": "mkdir m; echo 'import sys; sys.own = 7' > m/sitecustomize.py; "
    + f'PYTHONPATH=m run {python("import sys; print(sys.own, sys.path)")} | sed "s,$PWD,,"',
    "an uncaught exception": f"run {python('1 / 0')} 2>both",
    "an odd folder": 'mkdir -p "o\'neil 5% \\""; cd o*; RUN=run run echo fine; rm -rf run',
    "no memory for a thread": "(ulimit -s 4000000; ulimit -v 2000000; run echo fine)",
}


def outcome(folder, line, *, is_recorded):
    """The exit status, the output and the files of a line of bash."""
    folder.mkdir()
    recorder = f'{shlex.join(RECORD)} -o "${{RUN:-{folder.parent}/run}}" --'
    script = f'run() {{ $EXEC {recorder if is_recorded else "env"} "$@"; }}\n{line}'
    unset = ("PYTHONPATH", "LEGATE_CONFIG", "LEGION_DEFAULT_ARGS", "OLDPWD")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
        preexec_fn=default_signals,
        timeout=120,
    )
    return done.returncode, done.stdout.replace(bytes(folder), b""), files_in(folder)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_ends_and_writes_as_it_does_unrecorded(tmp_path, name):
    bare = outcome(tmp_path / "bare", JOBS[name], is_recorded=False)
    recorded = outcome(tmp_path / "recorded", JOBS[name], is_recorded=True)
    if both := bare[2].get(Path("both")):
        whole = recorded[2][Path("both")]
        if whole.startswith(b"profview: recording to"):
            whole = whole.partition(b"\n")[2]
        recorded[2][Path("both")] = whole[: len(both)]
    assert recorded == bare


COUNTER = """
import signal, sys
numbers = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", flush=True)
while (number := signal.sigwait(numbers)) != signal.SIGRTMAX:
    print(int(number), flush=True)
"""
CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGRTMAX})


def started(folder, prefix, code):
    job = subprocess.Popen(
        [*prefix, PYTHON, "-c", code],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
        preexec_fn=default_signals,
    )
    assert job.stdout.readline() == b"ready\n"
    return job


def to_every_process(pid, number):
    """As a scheduler does."""
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@pytest.mark.parametrize("send", [os.kill, os.killpg, to_every_process])
@pytest.mark.parametrize("prefix", [["env"], [*RECORD, "--"]], ids=["bare", "recorded"])
def test_every_signal_reaches_the_job_each_time_and_once(tmp_path, prefix, send):
    job = started(tmp_path, prefix, COUNTER)
    for number in [*CATCHABLE, *[signal.SIGTERM, signal.SIGINT] * 3]:
        send(job.pid, number)
        assert int(job.stdout.readline()) == number
    for _ in range(50):  # These queue up.
        send(job.pid, signal.SIGRTMIN)
    time.sleep(0.5)
    os.kill(job.pid, signal.SIGRTMAX)
    assert job.stdout.read().split() == [b"%d" % signal.SIGRTMIN] * 50
    assert job.wait(120) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGXCPU, signal.SIGKILL, 50])
def test_a_signal_that_the_job_does_not_handle_ends_it_and_the_recorder(tmp_path, number):
    job = started(
        tmp_path, [*RECORD, "--"], "import time; print('ready', flush=True); time.sleep(99)"
    )
    job.send_signal(number)
    assert job.stdout.read() == b""
    assert job.wait(60) == -number


def test_stopping_and_continuing_the_recorder_does_so_to_the_job(tmp_path):
    code = "import os, time; print('ready', os.getpid(), sep='\\n', flush=True); time.sleep(99)"
    recorder = started(tmp_path, [*RECORD, "--"], code)
    job = psutil.Process(int(recorder.stdout.readline()))
    recorder.send_signal(signal.SIGSTOP)
    until(lambda: job.status() == psutil.STATUS_STOPPED)
    recorder.send_signal(signal.SIGCONT)
    until(lambda: job.status() != psutil.STATUS_STOPPED)
    for _ in range(20):  # As a debugger does.
        job.suspend()
        time.sleep(0.03)
        job.resume()
    time.sleep(1)
    assert job.status() != psutil.STATUS_STOPPED
    recorder.terminate()
    assert recorder.wait(60) == -signal.SIGTERM


def await_text(terminal, text):
    seen = b""
    while text not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 1)


CURSES = "import curses; print('key', curses.wrapper(lambda s: (s.addstr('PRESS'), s.getch()))[1])"
PASSWORD = "import getpass; print('got', getpass.getpass('SECRET'))"
# Jobs at an interactive shell: each with what is awaited on the screen, and then typed, in turn.
SESSIONS = {
    "single keys": (python(CURSES), [(b"PRESS", b"q"), (b"key 113", b"")]),
    "a password": (python(PASSWORD), [(b"SECRET", b"abc\n"), (b"got abc", b"")]),
    "keys read from standard error": (
        python("import os, tty; tty.setcbreak(2); print('PRESS'); print('key', os.read(2, 1))"),
        [(b"PRESS", b"k"), (b"key b'k'", b"")],
    ),
    "Ctrl-Z and fg": (
        python("print('READY'); print('got', input())"),
        [(b"READY", b"\x1a"), (b"Stopped", b"fg\n"), (b"job.sh", b"abc\n"), (b"got abc", b"")],
    ),
    "a job that stops itself": (
        "sh -c 'kill -STOP $$; echo went $((1 + 1))'",
        [(b"Stopped", b"fg\n"), (b"went 2", b"")],
    ),
    "Ctrl-C that is caught": (
        python("import time\ntry: print('READY'); time.sleep(99)\nexcept: print('got', input())"),
        [(b"READY", b"\x03"), (b"^C", b"abc\n"), (b"got abc", b"")],
    ),
    "a job that leads a group of its own": (
        "timeout 99 " + python("print('READY'); print('got', input())"),
        [(b"READY", b"abc\n"), (b"got abc", b"")],
    ),
}


@pytest.mark.parametrize("name", SESSIONS)
@pytest.mark.parametrize("prefix", [["env"], [*RECORD, "--"]], ids=["bare", "recorded"])
def test_a_job_has_the_users_own_terminal(tmp_path, prefix, name):
    job, steps = SESSIONS[name]
    (tmp_path / "job.sh").write_text(f"exec {shlex.join(prefix)} {job}")
    shell, terminal = pty.fork()
    if not shell:
        os.chdir(tmp_path)
        default_signals()
        os.execve(
            shutil.which("bash"), ["bash", "--norc"], os.environ | {"TERM": "xterm", "PS1": "ASK"}
        )
    try:
        for text, keys in [(b"ASK", b"sh job.sh\n"), *steps, (b"ASK", b"echo status $?\n")]:
            await_text(terminal, text)
            os.write(terminal, keys)
        await_text(terminal, b"status 0")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)
