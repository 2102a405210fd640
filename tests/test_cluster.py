"""Work on a real Dask cluster of processes, on loopback."""

import gc
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import dask
import polars as pl
import psutil
import pytest
from conftest import COMMAND, RING, assert_same, contents, strict_json
from distributed import Client, LocalCluster
from logwriter import SAMPLES
from test_separate_runtimes import rank

import profview
from profview.dask import workers
from profview.storage.convert import convert

pytestmark = pytest.mark.slow

HEAT = SAMPLES / "legate2507-heat-2n"


LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def client():
    with (
        # Some time after a worker's death, the cluster closes it for good if it is down again then.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client


def stamps(folder):
    return {
        path.parent.name[:8]: path.stat().st_mtime_ns for path in folder.glob("nodes/*/log.json")
    }


def test_results_equal_the_local_ones(client, cli, tmp_path):
    assert_same(
        profview.load(HEAT, client=client, shared_folder=tmp_path / "a"), profview.load(HEAT)
    )
    done = cli(RING, "--json", "--scheduler", client.scheduler.address)
    assert strict_json(done.stdout) == profview.load(RING).summary()
    assert not list(tmp_path.rglob("*.parquet"))


def test_call_stacks_equal_the_local_ones(client, tmp_path):
    recording = Path(__file__).parent / "cases/stacks"
    run, local = (
        profview.load(recording, client=client, shared_folder=tmp_path),
        profview.load(recording),
    )
    for name in ("stacks", "functions", "api_functions", "findings"):
        assert run.table(name).equals(local.table(name))


def test_workers_read_the_logs_and_reports_name_them_as_given(client, monkeypatch, tmp_path):
    monkeypatch.chdir(SAMPLES)
    paths = [HEAT.name, "rmm/rmm-leak.dev0.csv"]
    monkeypatch.setattr(workers, "_work", counting_reads(tmp_path / "reads"))
    run = profview.load(paths, client=client, shared_folder=tmp_path)
    assert run.files.equals(profview.load(paths).files)
    read = sum(map(int, (tmp_path / "reads").read_text().split()))
    assert read >= sum(map(os.path.getsize, run.files["path"]))


def counting_reads(counts):
    """The workers' task, which also notes in the file `counts` how many bytes it reads."""
    work = workers._work

    def counting(task, **where):
        before = psutil.Process().io_counters().read_chars
        result = work(task, **where)
        if b"ReadFile" in task:
            with counts.open("a") as out:
                print(psutil.Process().io_counters().read_chars - before, file=out)
        return result

    return counting


def test_long_results_wait_in_the_shared_folder(client, monkeypatch, tmp_path):
    run, sent = profview.load(HEAT, client=client, shared_folder=tmp_path), []
    gather = workers.Workers._results

    def noting(self, tasks):
        sent.extend(results := gather(self, tasks))
        return results

    def stored():
        return sum(path.stat().st_size for path in tmp_path.glob(".profview-work-*/*"))

    monkeypatch.setattr(workers.Workers, "_results", noting)
    before, bins = stored(), 20_000
    assert run.channel_throughput(bins).equals(profview.load(HEAT).channel_throughput(bins))
    # Each of the 2 nodes has 8 bytes for each bin, and sends only where those are.
    assert [len(result) < 100 for result in sent] == [True, True]
    assert stored() - before > 2 * 8 * bins


def test_a_pipe_is_read_by_the_driver(client, tmp_path):
    reader, writer = os.pipe()
    os.write(writer, b"PID RSS\n7 100\n")
    os.close(writer)
    run = profview.load(f"/dev/fd/{reader}", client=client, shared_folder=tmp_path)
    os.close(reader)
    assert run.memories["peak_bytes"].item() == 100 * 1024


def test_an_export_is_safe_and_its_flags_stay_its_own(client, cli, ring, tmp_path):
    cluster = ["--scheduler", client.scheduler.address]
    cli("export", RING, "-o", "out", "--nodes", "1", *cluster)
    cli("export", RING, "-o", "out", *cluster, code=2)
    cli("export", "typo.prof", "-o", "out", "-f", *cluster, code=2)
    assert profview.load(tmp_path / "out").nodes["node"].to_list() == [1]
    assert_same(profview.load(RING, client=client, shared_folder=tmp_path / "out"), ring)


def test_a_second_run_skips_finished_nodes(client, cli, ring, tmp_path):
    export = ["export", RING, "-o", "out", "--scheduler", client.scheduler.address]
    cli(*export)
    before = stamps(tmp_path / "out")
    shutil.rmtree(next(tmp_path.glob("out/nodes/legate_2*")))
    next(tmp_path.glob("out/nodes/legate_3*/Task.parquet")).write_text("damaged")
    cli(*export)
    redone = {name for name, stamp in stamps(tmp_path / "out").items() if stamp != before[name]}
    assert redone == {"legate_2", "legate_3"}
    assert_same(profview.load(tmp_path / "out"), ring)
    assert os.listdir(tmp_path) == ["out"]
    cli("export", HEAT, "-o", "out", "-f")
    assert len(list(tmp_path.glob("out/nodes/*"))) == 3


def test_a_worker_that_is_killed_in_mid_export_loses_nothing(client, cli, tmp_path):
    """One log is a pipe, so that its worker is known to be converting it when it dies."""
    shutil.copy(HEAT / "legate_0.prof", tmp_path)
    pipe, killed = tmp_path / "legate_1.prof", []
    os.mkfifo(pipe)

    def sabotage():
        with pipe.open("wb"):
            for pid in client.run(os.getpid).values():
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
            os.replace(shutil.copy(HEAT / pipe.name, tmp_path / "whole"), pipe)
            time.sleep(0.5)

    threading.Thread(target=sabotage, daemon=True).start()
    cluster = ["--scheduler", client.scheduler.address]
    cli("export", tmp_path / "legate_0.prof", pipe, "-o", "out", *cluster)
    assert len(killed) == 2
    assert_same(profview.load(tmp_path / "out"), profview.load(tmp_path / "*.prof"))
    assert len(os.listdir(tmp_path / "out" / "nodes")) == 2


def everything(run, folder):
    """What a run writes, and the tables that take arguments."""
    profile = run._tables.with_events()
    for name, write in [("site", profile.write_timeline), ("tables", profile.write_tables)]:
        (folder / name).mkdir(parents=True)
        write(folder / name)
    fullest = run.memories.sort("peak_bytes")["id"][-1]
    frames = [
        run.statistics_by("source"),
        run.holders(by="region"),
        run.processor_utilization(),
        run.channel_throughput(),
        pl.DataFrame(profile.heat(4, 9)),
        pl.DataFrame(profile.holders_over_time("source", fullest, 9, 3)),
    ]
    return contents(folder / "site"), contents(folder / "tables"), [f.rows() for f in frames]


@pytest.mark.parametrize("sample", [HEAT, SAMPLES / "legate2507-oom-flushed-1n"])
def test_the_site_the_export_and_every_question_equal_the_local_ones(client, tmp_path, sample):
    run = profview.load(sample, align_clocks=True, client=client, shared_folder=tmp_path / "shared")
    local = profview.load(sample, align_clocks=True)
    assert everything(run, tmp_path / "a") == everything(local, tmp_path / "b")
    assert_same(run, local)


def test_a_worker_that_is_killed_in_any_phase_loses_nothing(client, monkeypatch, tmp_path):
    """It dies with its files written and its answer unsent, once in each phase."""
    phases = [
        "ReadFile",
        "LookupRequest",
        "LookupResponse",
        "FirstPass",
        "SecondPass",
        "Tiles",
        "Encode",
    ]
    work, deaths = workers._work, tmp_path / "deaths"
    deaths.mkdir()

    def dying(task, **where):
        result = work(task, **where)
        for phase in phases:
            if phase.encode() in task and not (deaths / phase).exists():
                (deaths / phase).touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return result

    def is_starting(nanny):
        return nanny.process and nanny.process.status.name == "starting"

    def once_restarted(self, tasks):
        # Dask gives up for good on a worker that dies before its nanny has seen it start.
        deadline = time.monotonic() + 120
        while len(client.nthreads()) < 2 or any(map(is_starting, [*nannies.values()])):
            assert time.monotonic() < deadline, "the workers did not come back"
            time.sleep(0.05)
        return results(self, tasks)

    results, nannies = workers.Workers._results, client.cluster.workers
    monkeypatch.setattr(workers, "_work", dying)
    monkeypatch.setattr(workers.Workers, "_results", once_restarted)
    run = profview.load(RING, client=client, shared_folder=tmp_path / "shared")
    local = profview.load(RING)
    assert everything(run, tmp_path / "a") == everything(local, tmp_path / "b")
    assert run.summary() == local.summary()
    assert sorted(os.listdir(deaths)) == sorted(phases)


def test_a_run_outlives_its_client_and_then_removes_its_working_files(client, tmp_path):
    with Client(client.scheduler.address, set_as_default=False) as own:
        run = profview.load(HEAT, client=own, shared_folder=tmp_path)
    assert_same(run, profview.load(HEAT))
    assert len(list(tmp_path.glob(".profview-work-*"))) == 1
    del run
    gc.collect()
    assert list(tmp_path.glob(".profview-work-*")) == []


def test_working_files_that_are_gone_are_an_error_and_no_empty_table(client, tmp_path):
    run = profview.load(HEAT, client=client, shared_folder=tmp_path)
    for path in tmp_path.glob(".profview-work-*/*"):
        path.unlink()
    with pytest.raises(profview.OutputError, match="working file"):
        run.table("tasks")
    run = profview.load(HEAT, client=client, shared_folder=tmp_path / "other")
    shutil.rmtree(tmp_path / "other")
    with pytest.raises(profview.OutputError, match="are gone"):
        run.table("tasks")


def test_a_file_that_could_not_be_read_is_converted_again(client, cli, tmp_path):
    export = ["export", HEAT, "-o", "out", "--scheduler", client.scheduler.address]
    cli(*export)
    (stored,) = tmp_path.glob("out/nodes/legate_1*")
    # What a worker stores when it cannot open its file.
    failed = tmp_path / "failed"
    convert(str(tmp_path / "absent"), str(HEAT / "legate_1.prof"), failed)
    shutil.rmtree(stored)
    failed.rename(stored)
    assert "unreadable" in profview.load(tmp_path / "out").files["status"]
    cli(*export)
    assert_same(profview.load(tmp_path / "out"), profview.load(HEAT))


def test_a_scheduler_that_dies_is_named(tmp_path):
    """It has no worker, so the work is known to be waiting when it stops."""
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        own = Client(cluster.scheduler_address, timeout=2, set_as_default=False)
        command = [*COMMAND, RING, "--scheduler", cluster.scheduler_address]
        child = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        while not cluster.scheduler.tasks and child.poll() is None:
            time.sleep(0.05)
    said = child.communicate(timeout=120)[1]
    assert (child.returncode, len(said.splitlines())) == (2, 2), said
    assert "no worker yet" in said
    assert "scheduler is gone" in said
    with pytest.raises(profview.UsageError, match="scheduler is gone"):
        profview.load(RING, client=own, shared_folder=tmp_path / "out")
    own.close()


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:port", "odd://127.0.0.1:1"])
def test_a_malformed_address_is_one_line(cli, address):
    assert len(cli(RING, "--scheduler", address, code=2).stderr.splitlines()) == 1


def test_the_program_beside_the_logs_is_found(client, tmp_path):
    sample = SAMPLES / "legate2606-smooth-slow-1n"
    run = profview.load(sample, client=client, shared_folder=tmp_path)
    assert "field = field * 1.01" in run.lines["text"]
    assert run.lines.equals(profview.load(sample).lines)


def test_an_export_may_be_its_own_shared_folder(client, cli, ring, tmp_path):
    cli("export", RING, "-o", "a", "--shared-folder", "a", "--scheduler", client.scheduler.address)
    assert os.listdir(tmp_path) == ["a"]
    assert_same(profview.load(tmp_path / "a"), ring)


def test_workers_read_samples_with_the_given_columns(client, write, tmp_path):
    paths = write(b"7 100 900\n7 200 900\n7 300 900\n")
    for columns, peak in [("pid,rss,vsz", 300), ("pid,vsz,rss", 900)]:
        run = profview.load(paths, columns=columns, client=client, shared_folder=tmp_path / "a")
        assert run.memories["peak_bytes"].item() == peak * 1024


def test_chosen_steps_equal_the_local_ones(client, tmp_path):
    run = profview.load(HEAT, steps="5-9", client=client, shared_folder=tmp_path)
    assert run.steps["step"].to_list() == [5, 6, 7, 8, 9]
    assert_same(run, profview.load(HEAT, steps="5-9"))


def test_separate_runtimes_are_joined_as_they_are_locally(client, write, tmp_path):
    paths = write(rank(0), rank(1, began=10**9))
    assert_same(profview.load(paths, client=client, shared_folder=tmp_path), profview.load(paths))
