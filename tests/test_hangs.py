"""The verdict on a recording's last look at its threads, and how it is shown."""

import json
import subprocess
import sys

import pytest

import profview

SECOND = 10**9
NOW = 1_800_000_000 * SECOND


def thread(rank, activity, line, **more):
    row = {"pid": 100 + (rank or 0), "program": "solver", "rank": rank, "activity": activity}
    row |= {"thread": row["pid"], "for_ns": 60 * SECOND, "cpu": 1.0, "function": "main"}
    return row | {"lines": [f"/app/{line}"], "stack": [f"main ({line})", "f (libx.so)"]} | more


def look(threads, quiet=60, age=100, pause=0, **more):
    first = {"profview_threads": 1, "time_ns": NOW, "host": "n1", "rank": None, "ranks": 0}
    first |= {"has_all_ranks": False, "age_ns": age * SECOND, "quiet_ns": quiet * SECOND}
    return [first | {"longest_pause_ns": pause * SECOND, "lacks": []} | more, *threads]


def recording(folder, *looks, code=-15):
    (folder / "state").mkdir(parents=True)
    manifest = {"generator": "profview", "content": "recording", "format": 3, "files": []}
    (folder / "profview.json").write_text(json.dumps(manifest))
    (folder / "state/0.started").write_text('{"host": "n1", "pid": 1}')
    (folder / "state/0.ended").write_text(json.dumps({"exit_code": code, "stopped": code == -15}))
    for number, rows in enumerate(looks):
        text = "".join(json.dumps(row) + "\n" for row in rows)
        (folder / f"threads_{number}.jsonl").write_text(text)
    return folder


def hang(run):
    [finding] = run.findings.filter(code="hang").to_dicts()
    return finding


def test_the_odd_rank_of_4096_is_named_first(tmp_path):
    waiting = [thread(rank, "mpi", "cg.c:40", call="MPI_Allreduce") for rank in range(4096)]
    waiting[2077] = thread(2077, "file_lock", "io.c:7")
    looks = (look(waiting[at : at + 64], ranks=4096) for at in range(0, 4096, 64))
    run = profview.load(recording(tmp_path, *looks))
    assert run.threads.select("ranks", "processes", "source").rows() == [
        ("2077", 1, "io.c:7"),
        ("0-2076, 2078-4095", 4095, "cg.c:40"),
    ]
    found = hang(run)
    assert (run.ending, found["node"], found["sources"]) == ("hang", 2077, ["io.c:7", "cg.c:40"])
    assert "Rank 2077 waits for a file's lock at io.c:7. Ranks 0-2076," in found["message"]


MPI = [thread(0, "mpi", "a.c:1"), thread(1, "mpi", "a.c:2")]
LOCK = [thread(None, "lock", "a.c:1")]
CASES = {
    "deadlock": ([look(MPI, ranks=2)], "high"),
    "short deadlock": ([look(MPI, quiet=5, age=8, ranks=2)], "medium"),
    "too short": ([look(LOCK, quiet=3, age=4)], None),
    "a minute of a long job": ([look(LOCK, age=36_000)], None),
    "an hour of a long job": ([look(LOCK, quiet=3600, age=360_000)], "high"),
    "paused as long before": ([look(LOCK, pause=45)], None),
    "a short sleep": ([look([thread(None, "pausing", "a.c:1")])], None),
    "a long sleep": ([look([thread(None, "sleep", "a.c:1")])], "low"),
    "another host works": ([look(MPI[:1], ranks=2), look(MPI[1:], quiet=0, ranks=2)], None),
    "ranks without a recorder": ([look(MPI, ranks=4)], None),
    "the same for an hour": ([look(MPI, quiet=3600, age=4000, ranks=4)], "low"),
    "ranks that left at once": ([look(MPI, ranks=4, has_all_ranks=True)], "high"),
    "only a launcher": ([look([thread(None, "launcher", "a.c:1")])], None),
    "a kernel": ([look([thread(None, "gpu", "a.c:1")])], None),
    "no debugger": ([look(LOCK, lacks=["no_debugger"])], "low"),
}


@pytest.mark.parametrize(("looks", "confidence"), CASES.values(), ids=CASES)
def test_verdict(tmp_path, looks, confidence):
    run = profview.load(recording(tmp_path, *looks))
    assert run.ending == ("hang" if confidence else "stopped")
    assert run.findings.filter(code="hang")["confidence"].to_list() == [confidence] * bool(
        confidence
    )


@pytest.mark.parametrize(("code", "ending"), [(0, "finished"), (-11, "crash"), (-9, "hang")])
def test_a_hang_never_hides_that_the_job_finished_or_crashed(tmp_path, code, ending):
    assert profview.load(recording(tmp_path, look(LOCK), code=code)).ending == ending


def test_a_rank_that_left_early_is_the_cause(tmp_path):
    left = look(
        MPI[1:], quiet=0, rank=1, ranks=2, time_ns=NOW - 51 * SECOND, ended_ns=NOW - 50 * SECOND
    )
    found = hang(profview.load(recording(tmp_path, look(MPI[:1], rank=0, ranks=2), left)))
    assert (found["node"], found["source"]) == (1, "a.c:1")
    assert "its last 50 s. Rank 1 has ended. Rank 0 waits" in found["message"]


def test_a_stuck_task_comes_before_the_line_that_waits_for_it(tmp_path):
    threads = [
        thread(None, "legion", "a.py:13"),
        thread(None, "polling", "a.py:9", thread=7, task="load"),
    ]
    run = profview.load(recording(tmp_path / "run", look(threads)))
    assert (hang(run)["task"], hang(run)["sources"]) == ("load", ["a.py:9", "a.py:13"])
    assert "Stack of task load" in run._repr_html_()


def test_export_keeps_the_threads(tmp_path):
    folder = recording(tmp_path / "run", look(MPI, ranks=2))
    command = [sys.executable, "-m", "profview", "export", folder, "-o", tmp_path / "stored"]
    subprocess.run(command, check=True, capture_output=True)
    stored = profview.load(tmp_path / "stored")
    assert stored.ending == "hang"
    assert stored.threads.equals(profview.load(folder).threads)


def test_a_spoiled_row_loses_only_itself(tmp_path):
    run = profview.load(recording(tmp_path, look([{"pid": "x"}, *LOCK])))
    assert run.threads["source"].to_list() == ["a.c:1"]
    assert "skipped_line" in run.diagnostics["code"]
