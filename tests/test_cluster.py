"""Conversion on a real Dask cluster of processes, on loopback."""

import os
import shutil
import signal
import subprocess
import threading
import time

import pytest
from conftest import COMMAND, RING, assert_same, strict_json
from distributed import Client, LocalCluster
from logwriter import SAMPLES

import profview
from profview.store.convert import convert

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
    assert_same(
        profview.load(RING, client=client, shared_folder=tmp_path / "a"), profview.load(RING)
    )
    with pytest.raises(profview.OutputError):
        profview.load(RING, client=client, shared_folder=tmp_path)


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


def test_a_worker_that_is_killed_in_mid_run_loses_nothing(client, tmp_path):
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
    run = profview.load(
        tmp_path / "legate_0.prof", pipe, client=client, shared_folder=tmp_path / "out"
    )
    assert len(killed) == 2
    assert_same(run, profview.load(tmp_path / "*.prof"))
    assert len(os.listdir(tmp_path / "out" / "nodes")) == 2


def test_a_file_that_could_not_be_read_is_converted_again(client, tmp_path):
    run = profview.load(HEAT, client=client, shared_folder=tmp_path / "out")
    (stored,) = tmp_path.glob("out/nodes/legate_1*")
    # What a worker stores when it cannot open its file.
    failed = tmp_path / "failed"
    convert(str(tmp_path / "absent"), str(HEAT / "legate_1.prof"), failed)
    shutil.rmtree(stored)
    failed.rename(stored)
    assert "unreadable" in profview.load(tmp_path / "out").files["status"]
    assert_same(profview.load(HEAT, client=client, shared_folder=tmp_path / "out"), run)


def test_a_scheduler_that_dies_is_named(tmp_path):
    """It has no worker, so the work is known to be waiting when it stops."""
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        own = Client(cluster.scheduler_address, timeout=2, set_as_default=False)
        command = [*COMMAND, RING, "--scheduler", cluster.scheduler_address]
        child = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        while not cluster.scheduler.tasks and child.poll() is None:
            time.sleep(0.05)
    said = child.communicate(timeout=120)[1]
    assert (child.returncode, len(said.splitlines())) == (2, 1), said
    assert "scheduler is gone" in said
    with pytest.raises(profview.UsageError, match="scheduler is gone"):
        profview.load(RING, client=own, shared_folder=tmp_path / "out")
    own.close()


def test_other_columns_convert_the_samples_again(client, write, tmp_path):
    paths = write(b"7 100 900\n7 200 900\n7 300 900\n")
    for columns, peak in [("pid,rss,vsz", 300), ("pid,vsz,rss", 900)]:
        run = profview.load(paths, columns=columns, client=client, shared_folder=tmp_path / "a")
        assert run.memories["peak_bytes"].item() == peak * 1024
