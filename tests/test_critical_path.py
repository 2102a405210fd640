"""The critical path, on written runs whose path is known and on real ones."""

import os
import threading

import pytest
from conftest import RING, strict_json
from logwriter import MIB, SAMPLES, UTILITY, Log

import profview


def stretches(run):
    return run.critical_path["kind", "start_ns", "stop_ns", "source", "guess"].rows()


def pipeline(defined=True):
    """`main` launches `slow` and `quick`; a copy needs both; `last` needs the copy."""
    log = Log()
    cpus = [log.processor(index) for index in range(3)]
    main = log.task(cpus[0], 10, 100, op_id=log.operation("main"))

    def launch(name, cpu, start, stop, **values):
        return log.task(
            cpus[cpu], start, stop, op_id=log.operation(name), creator=main["fevent"], **values
        )

    slow, quick = launch("slow", 1, 30, 500, create=20, ready=20), launch("quick", 2, 40, 200)
    both = log.event()
    log.add(
        "EventMergerInfo",
        result=both if defined else log.event(),
        fevent=main["fevent"],
        performed=45,
        pre0=quick["fevent"],
        pre1=slow["fevent"],
    )
    copy = log.copy(
        8, 510, 600, op_id=log.operation("copy"), create=50, creator=main["fevent"], critical=both
    )
    launch("last", 2, 700, 900, create=60, ready=600, critical=copy["fevent"])
    return log


def test_the_path_follows_the_later_precondition(load):
    run = load(pipeline())
    assert stretches(run) == [
        ("start_up", 0, 10, None, False),
        ("task", 10, 20, "main", False),
        ("processor_wait", 20, 30, "slow", False),
        ("task", 30, 500, "slow", False),
        ("runtime", 500, 510, "copy", False),
        ("copy", 510, 600, "copy", False),
        ("processor_wait", 600, 700, "last", False),
        ("task", 700, 900, "last", False),
    ]
    assert run.critical_path_totals["source", "duration_ns", "task_ns"].row(0) == ("slow", 480, 470)
    assert stretches(load(pipeline(), start_ns=400, stop_ns=550))[0] == (
        "task",
        400,
        500,
        "slow",
        False,
    )


def test_at_an_undefined_event_it_goes_on_through_the_creator(load):
    assert stretches(load(pipeline(defined=False)))[1:3] == [
        ("task", 10, 50, "main", False),
        ("unknown", 50, 510, "copy", True),
    ]


def test_a_wait_leads_through_a_trigger_and_a_wait_for_memory(load):
    log = Log()
    user, ready, main_event = log.event(), log.event(), log.event()
    log.task(
        log.processor(),
        0,
        1000,
        waits=[(100, 800, 900, user)],
        op_id=log.operation("main"),
        fevent=main_event,
    )
    uid = log.instance(
        log.memory(), MIB, 400, 2000, create=60, creator=main_event, op_id=log.operation("big")
    )
    log.add("InstanceReadyInfo", result=ready, inst_uid=uid, performed=60)
    meta = log.task(
        log.processor(1, UTILITY), 400, 850, record="MetaInfo", create=70, critical=ready, op_id=0
    )
    log.add("EventTriggerInfo", result=user, fevent=meta["fevent"], performed=800)
    assert [row[:4] for row in stretches(load(log))] == [
        ("task", 0, 60, "main"),
        ("memory_wait", 60, 400, "big"),
        ("runtime", 400, 800, None),
        ("processor_wait", 800, 900, "main"),
        ("task", 900, 1000, "main"),
    ]


@pytest.mark.parametrize("closes", [False, True])
def test_a_long_chain_or_a_cycle_of_events(load, closes):
    log = Log()
    cpu, events = log.processor(), [log.event() for _ in range(20_000)]
    first = log.task(cpu, 0, 100)
    for before, result in zip(
        [events[-1] if closes else first["fevent"], *events], events, strict=False
    ):
        log.add("EventTriggerInfo", result=result, precondition=before, performed=5)
    log.task(cpu, 100, 200, create=10, critical=events[-1])
    path = load(log).critical_path
    assert (path["duration_ns"].sum(), path["guess"].any()) == (200, closes)


@pytest.mark.parametrize(
    "name",
    [
        "legate2503-mixed-1n",
        "legate2507-heat-2n",
        "legate2606-leak-1n",
        "legion2603-circuit-gpu-4n",
        "legion2603-ring-4n",
    ],
)
def test_a_real_path_is_whole(cli, name):
    found = strict_json(cli("critical-path", SAMPLES / name, "--json").stdout)
    starts, stops = ([row[key] for row in found["stretches"]] for key in ("start_ns", "stop_ns"))
    assert starts == [0, *stops[:-1]]
    assert stops[-1] == found["length_ns"] == sum(row["duration_ns"] for row in found["totals"])
    assert sum(row["unknown_ns"] for row in found["totals"]) < 0.6 * found["length_ns"]
    run = profview.load(SAMPLES / name)
    assert run.critical_path.rows(named=True) == found["stretches"]
    assert found["length_ns"] == pytest.approx(run.meta_tasks["stop_ns"].max(), rel=0.02)


def test_a_legate_program_whose_path_is_known():
    path = profview.load(SAMPLES / "legate2507-chain-1n").critical_path.filter(kind="task")
    assert path.filter(name="slow")["item"].n_unique() == 5
    assert path.filter(name="slow")["duration_ns"].sum() >= 10**9
    assert "quick" not in path["name"]


def test_an_old_log_says_not_recorded(cli, ring):
    assert "not recorded" in cli("critical-path", RING, code=2).stderr
    with pytest.raises(profview.NotRecordedError):
        ring.plot.critical_path()


def test_a_pipe_must_name_the_table(tmp_path):
    def piped(name, **options):
        os.mkfifo(tmp_path / name)
        threading.Thread(
            target=(tmp_path / name).write_bytes, args=[bytes(pipeline())], daemon=True
        ).start()
        return profview.load(tmp_path / name, **options)

    assert len(piped("a", tables=["critical_path"]).critical_path) == 8
    with pytest.raises(profview.UsageError, match="is a pipe"):
        piped("b").table("critical_path")


def test_the_command_and_its_page(cli, visit, tmp_path):
    assert (
        "leak.py:11"
        in cli("critical-path", SAMPLES / "legate2606-leak-1n", "-o", "path.html").stdout
    )
    page = visit(tmp_path / "path.html")
    page.wait_for_selector(".barlayer .trace")
    assert "waiting for a processor" in page.inner_text(".figure >> nth=0")
