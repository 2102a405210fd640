"""No report quotes a command line."""

import tarfile
from pathlib import Path

import pytest
from outputs import readable

import profview

SECRET = "MADEUP"
AUX = "USER PID %CPU %MEM VSZ RSS TTY STAT START TIME COMMAND\n"
TOP = "PID USER PR NI VIRT RES SHR S %CPU %MEM TIME+ COMMAND\n"
RECORDED = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes\n"
# `tests/stored/parquet-1-with-arguments.tar.gz` is the first release's export of these.
TEXTS = {
    "bash.err": "job.sh: line 2: 77 Killed                  python3 app.py --token=MADEUP\n",
    "segv.err": "a.sh: line 2: 7 Segmentation fault      (core dumped) KEY=MADEUP ./sim MADEUP\n",
    "mpi.err": "mpirun -x KEY=MADEUP app: rank 0 exited on signal 9 (Killed).\n",
    "python.err": "CalledProcessError: Command '['app', 'MADEUP']' died: Segmentation fault\n",
    "aux.txt": AUX + "me 700 1.0 0.1 9000 500 ? Rl 19:06 1:00 python app.py -k MADEUP\n" * 2,
    "top.txt": TOP + "701 me 20 0 9000 500 100 S 1.0 0.1 0:05.50 ./solver MADEUP\n" * 2,
    "nopid.txt": "RSS CMD\n100 app MADEUP1\n200 app MADEUP2\n" * 2,
    "ranks.txt": "0: RSS CMD\n0: 100 tool MADEUP\nn1: PID RSS CMD\nn1: 702 100 tool MADEUP\n",
    "skipped.txt": "PID COMMAND RSS\n703 app 100\n704 app MADEUP\n",
    "unusable.txt": "PID RSS\n705 MADEUP\n",
    "status.txt": "Name:\tapp MADEUP\nPid:\t706\nVmRSS:\t5 kB\n",
    "apps.csv": "pid, process_name, used_memory\n707, /bin/app --key MADEUP, 5 MiB\n",
    "noheader.csv": "7, app MADEUP, 5 MiB\n" * 3,
    "smi.txt": "| 0 N/A N/A 708 C ...oken=MADEUP 50MiB |\n| 0 N/A N/A 709 C ...MADEUP 5MiB |\n",
    "pmon.txt": "# gpu pid type fb command\n1 710 C 5 app MADEUP\n",
    "memory.csv": RECORDED + "1,a,0,711,app MADEUP,,resident,10,\n",
}
KILL = "Out of memory: Killed process 77 (app MADEUP) anon-rss:5000kB\n"


def reports(cli, folder, *logs):
    """The text of every kind of report, by its name."""
    said = {}
    for words in (
        ["-o", "out/page.html"],
        ["--json"],
        ["--archive", "-o", "out/site"],
        ["--details", "-o", "out/details.html"],
        ["memory"],
        ["export", "-o", "out/parquet"],
        ["export", "--to", "duckdb", "-o", "out/run.duckdb"],
        ["export", "--to", "perfetto", "-o", "out/trace.json"],
    ):
        done = cli(*words, *logs)
        said[" ".join(words)] = done.stdout + done.stderr
    files = (path for path in (folder / "out").rglob("*") if path.is_file())
    return said | {str(path): readable(path) for path in files}


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "logs").mkdir()
    for name, text in TEXTS.items():
        (tmp_path / "logs" / name).write_text(text)
    return tmp_path / "logs"


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).parent / "stored/parquet-1-with-arguments.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert any(SECRET in readable(path) for path in tmp_path.glob("stored/nodes/*/*"))
    return tmp_path / "stored"


@pytest.mark.parametrize("source", ["texts", "stored"])
def test_no_report_has_an_argument(cli, tmp_path, request, source):
    found = reports(cli, tmp_path, request.getfixturevalue(source))
    assert [name for name, text in found.items() if SECRET in text] == []
    assert "python app.py (pid 700)" in found["--json"]
    assert '"ending": "crash"' in found["--json"]


def test_the_kernels_name_for_a_process_loses_its_arguments(write):
    assert profview.load(write(KILL.encode())).failures["task"].to_list() == ["app"]


def test_an_earlier_export_reads_as_its_files_do_now(texts, stored, monkeypatch):
    monkeypatch.chdir(texts.parent)
    old, new = profview.load(stored, timezone="UTC"), profview.load("logs", timezone="UTC")
    assert old.memories.equals(new.memories)
    assert profview.diff(old, new).changes.is_empty()
    assert old.diagnostics.equals(new.diagnostics)
