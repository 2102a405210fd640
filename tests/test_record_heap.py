"""`profview record --heap` on real programs. Each waits to be told to end, so no test is timed."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from recording import PYTHON, finish, record, rows, start, until, warnings

import profview

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("c++", "addr2line"))), reason="needs a C++ compiler and addr2line"
)

CONTAINERS = r"""
#include <cstdio>
#include <cstdlib>
#include <list>
#include <unistd.h>
#include <vector>
void *volatile kept;
__attribute__((noinline)) void *xmalloc(size_t size) { return kept = malloc(size); }
int main() {
    std::list<double> small;
    for (int at = 0; at < 500000; at++) small.push_back(at); // small
    std::vector<char> large(3000000, 1); // large
    for (int at = 0; at < 20; at++) xmalloc(100000); // wrapped
    for (int at = 1; at <= 20000; at++) kept = realloc(at > 1 ? kept : 0, 200 * at); // resized
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    return large[small.size()];
}
"""
THREADS_AND_FORK = r"""
#include <cstdio>
#include <cstdlib>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>
void *volatile shared[1024];
void churn(unsigned random) {
    for (int turn = 0; turn < 200000; turn++) {
        random = random * 1664525 + 1013904223;
        void *block = malloc(random >> (14 + random % 16)); // churn
        free(__atomic_exchange_n(&shared[random >> 22], block, __ATOMIC_SEQ_CST));
    }
}
int main() {
    std::vector<std::thread> threads;
    for (unsigned at = 0; at < 4; at++) threads.emplace_back(churn, at);
    pid_t child = fork();
    if (!child) {
        for (void *block : shared) free(block);
        shared[0] = malloc(5000000); // child
        getchar();
        _exit(0);
    }
    for (auto &thread : threads) thread.join();
    waitpid(child, 0, 0);
    for (void *block : shared) free(block);
}
"""
HISTORY = r"""
#include <cstdlib>
#include <cstring>
#include <sys/prctl.h>
#include <unistd.h>
char *volatile blocks[100];
int main(int, char **words) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (auto &block : blocks) block = (char *)memset(malloc(1 << 20), 1, 1 << 20), usleep(20000);
    if (strchr(words[1], 'r'))
        for (char *block : blocks) if (memchr(block, 0, 1 << 20)) return 1;
    if (strchr(words[1], 'f'))
        for (char *block : blocks) free(block);
}
"""
MPI = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(void) {
    MPI_Init(0, 0);
    MPI_Datatype type;
    for (int at = 0; at < 20000; at++) MPI_Type_vector(9, 2, 4, MPI_INT, &type); // leak
    while (access("done", F_OK)) usleep(10000);
    MPI_Finalize();
}
"""
# The recorder needs a moment to learn where this Python keeps its frames.
SCRIPT = """
import select, sys
kept = []
def größer():
    kept.append(bytearray(200_000))  # // kept
while not select.select([sys.stdin], [], [], 0.02)[0]:
    größer()
"""


def line(source, mark, file="job.cc"):
    [number] = (at for at, text in enumerate(source.split("\n"), 1) if text.endswith(f"// {mark}"))
    return f"{file}:{number}"


def build(folder, source, *flags, compiler="c++", file="job.cc"):
    (folder / file).write_text(source)
    command = [compiler, "-g", "-O1", "-pthread", file, "-o", "job", *flags]
    subprocess.run(command, cwd=folder, check=True)


def wait_for(run, *sources, processes=1):
    """Until the recording names these lines in so many processes."""

    def is_named():
        if not any(rows(path) for path in run.glob("memory*.csv")):
            return False
        named = profview.load(run).heap["source"].to_list()
        return all(named.count(source) >= processes for source in sources)

    until(is_named)


def heap(run):
    return {row["source"]: row for row in profview.load(run).heap.to_dicts()}


def test_each_line_has_what_it_held_when_the_job_was_killed(tmp_path):
    build(tmp_path, CONTAINERS)
    marks = ("small", "large", "wrapped", "resized")
    small, *others = (line(CONTAINERS, mark) for mark in marks)
    recorder = start(tmp_path, "--heap", "-o", "run", "--", "./job")
    pid = int(recorder.stdout.readline())
    wait_for(tmp_path / "run", small, *others)
    os.kill(pid, signal.SIGKILL)
    finish(recorder, -signal.SIGKILL)
    held = heap(tmp_path / "run")
    assert [held[source]["last_bytes"] for source in others] == [3_000_000, 2_000_000, 4_000_000]
    # A node of the list has 24 bytes.
    assert held[small]["last_bytes"] == pytest.approx(12_000_000, rel=0.4)
    assert held[small]["call"] == "operator new"
    assert warnings(tmp_path / "run") == ""
    assert [*(tmp_path / "run" / "source").rglob("job.cc")]


@pytest.mark.parametrize("ending", ["r", "rf", "f"], ids=["read", "read and freed", "only freed"])
def test_a_read_in_the_last_moments_shows_in_the_pages(tmp_path, ending):
    build(tmp_path, HISTORY)
    record(tmp_path, "--heap", "--no-report", "-o", "run", "--", "./job", ending)
    looks = map(json.loads, (tmp_path / "run" / "heap.jsonl").read_text().splitlines())
    most = max(look["reused"][0] for look in looks if "reused" in look)
    assert (most > 20 << 20) == ("r" in ending)


def test_threads_free_each_others_blocks_and_a_forked_child_has_its_own(tmp_path):
    build(tmp_path, THREADS_AND_FORK)
    churn, child = (line(THREADS_AND_FORK, mark) for mark in ("churn", "child"))
    recorder = start(tmp_path, "--heap", "-o", "run", "--", "./job")
    wait_for(tmp_path / "run", churn, child)
    finish(recorder)
    held = heap(tmp_path / "run")
    assert (held[churn]["last_bytes"], held[child]["last_bytes"]) == (0, 5_000_000)
    assert held[churn]["memory"] != held[child]["memory"]


@pytest.mark.slow
@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_what_mpi_allocates_is_charged_to_the_programs_call(tmp_path, mpi):
    if not shutil.which(f"mpicc.{mpi}"):
        pytest.skip(f"{mpi} is not installed")
    build(tmp_path, MPI, compiler=f"mpicc.{mpi}", file="job.c")
    names = ("ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe")
    job = (f"mpirun.{mpi}", "-np", 2, "./job")
    allowed = {f"OMPI_{name}": "1" for name in names}
    recorder = start(tmp_path, "--heap", "-o", "run", "--", *job, env=allowed)
    try:
        wait_for(tmp_path / "run", line(MPI, "leak", "job.c"), processes=2)
    finally:
        (tmp_path / "done").touch()
    finish(recorder)
    assert heap(tmp_path / "run")[line(MPI, "leak", "job.c")]["call"] == "MPI_Type_vector"


def test_a_block_that_python_allocates_has_the_scripts_stack(tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT, "utf-8")
    kept = line(SCRIPT, "kept", "job.py")
    recorder = start(tmp_path, "--heap", "-o", "run", "--", PYTHON, "job.py")
    wait_for(tmp_path / "run", kept)
    finish(recorder)
    assert heap(tmp_path / "run")[kept]["stack"] == ["job.py:7", f"{kept} in größer"]


def test_a_static_program_runs_and_is_named(tmp_path):
    build(tmp_path, "#include <cstdio>\nint main() { getchar(); return 3; }", "-static")
    recorder = start(tmp_path, "--heap", "-o", "run", "--", "./job")
    until(
        lambda: "samples of the heap of job: it is linked statically" in warnings(tmp_path / "run")
    )
    finish(recorder, 3)


@pytest.mark.parametrize(
    ("folder", "script", "cause"),
    [("a run", "true", "a folder with a space"), ("run", "true srun", "after `srun`")],
)
def test_where_preloading_could_do_harm_the_job_runs_without_it(tmp_path, folder, script, cause):
    job = ("sh", "-c", f"{script}; echo [$PROFVIEW_HEAP_SOCKET]; exit 3")
    out, errors = record(tmp_path, "--heap", "-o", folder, "--", *job, code=3)
    assert (out, cause in errors, cause in warnings(tmp_path / folder)) == ("[]\n", True, True)


def test_the_job_gets_no_descriptor_and_no_signal_under_a_limit_on_files(tmp_path):
    script = "import os; kept = bytearray(1 << 20); print(sorted(os.listdir('/proc/self/fd')))"
    job = ("sh", "-c", '"$0" -c "$1" && ulimit -f 100 && "$0" -c "$1"', PYTHON, script)
    plain = subprocess.run(job, capture_output=True, text=True, check=True).stdout
    assert record(tmp_path, "--heap", "--", *job)[0] == plain
