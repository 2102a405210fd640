"""Whether a recorded job's threads had to wait for cores, and whose fault that was."""

import os
import subprocess
import sys
import time

import pytest
from logwriter import Log

import profview
from profview.record import cores

SECOND, ZERO = 10**9, 1_700_000_000 * 10**9


def node(processors):
    """The process with pid 1, each of whose processors runs a task from 1 to 5 s."""
    log = Log()
    log.add("ZeroTime", zero_time=ZERO)
    for index in range(processors):
        log.task(log.processor(index), SECOND, 5 * SECOND)
    return log


def samples(*processes, busy, stolen=0):
    """Each process is its cores, and how many of its threads ran and waited."""
    rows = [",".join(cores.HEADER)]
    for second in range(6):
        for pid, (allowed, ran, waited) in enumerate(processes, 1):
            times = [round(share * SECOND) for share in (ran, waited, busy, stolen)]
            first = ZERO + second * SECOND
            rows.append(",".join(map(str, [first, first + SECOND, "host", pid, allowed, *times])))
    return "".join(f"{row}\n" for row in rows).encode()


def verdict(run):
    return "shared_cores" in run.findings["code"], run.summary()["busy_host"] is not None


@pytest.mark.parametrize(
    ("processors", "evidence", "expected"),
    [
        (4, samples(("0-7", 4, 0.1), busy=4), (False, False)),
        (4, samples(("0-1", 2, 1.9), busy=2), (True, False)),
        # The runtime's own threads wait now and then.
        (2, samples(("0-1", 1.9, 0.9), busy=2), (False, False)),
        (2, samples(("0-3", 1, 1), busy=4), (False, True)),
        (4, samples(("0", 0.5, 3), busy=1), (True, True)),
        (2, samples(("0-3", 2, 0), busy=2, stolen=1), (False, True)),
        # Other programs do no harm while there are cores to spare.
        (2, samples(("0-7", 2, 0), busy=7), (False, False)),
        # The job's other processes are not other programs.
        (1, samples(("0-1", 0.5, 0.5), *[("0-1", 0.5, 0.7)] * 3, busy=2), (True, False)),
        (1, samples(("0", 0.5, 0.5), ("0-1", 1, 0), busy=1), (False, False)),
    ],
)
def test_waiting_is_laid_to_the_job_or_to_the_host(load, processors, evidence, expected):
    assert verdict(load(node(processors), evidence)) == expected


def test_the_summary_has_the_figures(cli, write):
    logs = write(node(4), samples(("2 4", 1, 3), busy=2))
    assert "was busy: others took 50% of the cores" in cli(*logs).stdout
    said = " ".join(cli(*logs, "--details").stdout.split())
    assert "Node 0 is allowed on 2 cores for 4 CPU processors. On average 4.0 threads" in said
    assert "other programs took 50% of the job's cores, and its threads waited for one 75%" in said


def test_an_export_keeps_the_evidence(cli, write, tmp_path):
    cli("export", *write(node(4), samples(("0", 1, 3), busy=1)), "-o", tmp_path / "stored")
    assert verdict(profview.load(tmp_path / "stored")) == (True, False)


def test_a_spoiled_row_loses_only_itself(load):
    run = load(
        node(4), samples(("0", 1, 3), busy=1) + b"5,4,host,1,0,x,,,\n9,10,host,1,9-0,1,1,1,1\n"
    )
    assert verdict(run) == (True, False)
    assert len(run.diagnostics) == 1


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="needs Linux's schedstat")
def test_processes_on_one_core_are_seen_to_wait():
    core = min(os.sched_getaffinity(0))
    spin = f"import os\nos.sched_setaffinity(0, [{core}])\nprint(flush=True)\nwhile True: pass"
    jobs = [
        subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) for _ in range(3)
    ]
    try:
        for job in jobs:
            job.stdout.readline()
        sampler, pids = cores.CoreSampler("host"), [job.pid for job in jobs]
        assert sampler.rows(pids) == {}
        time.sleep(0.4)
        while not (rows := sampler.rows(pids)):
            time.sleep(0.1)
    finally:
        for job in jobs:
            job.kill()
            job.communicate()
    named = [dict(zip(cores.HEADER, row, strict=True)) for row in rows.values()]
    assert {row["cores"] for row in named} == {str(core)}
    assert sum(row["waited_ns"] for row in named) > sum(row["ran_ns"] for row in named) > 0
