"""`what-if`, on written runs whose answer can be worked out, and on real ones."""

import json

import pytest
from conftest import RING, case, strict_json
from launches import FLUX, MS, UPDATE, Loop
from logwriter import SAMPLES

import profview

READ, WRITE = 1, 7


def chain(steps=10):
    """Each step is 30 ms of flux, and then 10 ms of update on the other processor."""
    loop, last = Loop(), None
    for start in range(10, 10 + 40 * steps, 40):
        flux = loop.launch(FLUX, 0, start, start + 30, after=last)
        last = loop.launch(UPDATE, 1, start + 30, start + 40, after=flux)
    return loop.finished()


def ratio(run, **change):
    row = run.what_if(**change).row(0, named=True)
    assert row["reason"] is None
    return pytest.approx(row["predicted_ns"] / row["measured_ns"], abs=0.02)


def reason(run, **change):
    row = run.what_if(**change).row(0, named=True)
    assert row["predicted_ns"] is None
    return row["reason"]


def test_a_task_in_a_chain_saves_its_own_time(load):
    run = load(chain())
    assert ratio(run, faster={"flux": 2}) == 25 / 40
    assert ratio(run, faster={"/home/me/app.cc:10": 3, "update": 2}) == 15 / 40
    assert ratio(run, faster={"update": 0.5}) == 50 / 40
    assert ratio(run, processors="2x") == 1
    assert run.what_if()["change"][:2].to_list() == ["app.cc:10 2x faster", "app.cc:20 2x faster"]


def test_a_task_gains_only_until_the_one_beside_it_is_longer(load):
    loop, last = Loop(), [None, None]
    for start in range(10, 310, 30):
        both = loop.log.event()
        if last[0]:
            ends = {"pre0": last[0]["fevent"], "pre1": last[1]["fevent"]}
            loop.log.add("EventMergerInfo", result=both, fevent=loop.event, performed=0, **ends)
        values = {"critical": both if last[0] else 0}
        last = [loop.launch(FLUX, 0, start, start + 30, **values)]
        last += [loop.launch(UPDATE, 1, start, start + 24, **values)]
    run = load(loop.finished())
    assert ratio(run, faster={"flux": 10}) == 24 / 30
    assert run.what_if(faster={"flux": 10})["limit"].item() == "app.cc:20"


def blocking(shares_data):
    """Each step waits for 30 ms of tasks, and then runs 10 ms of its own code.

    Each step has a processor of its own, and no task names the step before.
    """
    loop = Loop(workers=10)
    instance = loop.log.instance(loop.log.memory(), 8, 0, 500 * MS)
    for step, start in enumerate(range(10, 410, 40)):
        flux = loop.launch(FLUX, step, start + 1, start + 20, create=start)
        update = loop.launch(UPDATE, step, start + 20, start + 30, create=start, after=flux)
        loop.log.use(flux, instance, mode=READ)
        loop.log.use(update, instance, mode=WRITE if shares_data else READ)
        loop.wait(start + 1, update)
    return loop.finished()


def test_without_waits_a_step_still_follows_the_one_that_wrote_its_data(load):
    assert ratio(load(blocking(shares_data=True)), without="waits") == 300 / 390
    # The program's 11 ms a step are then all that holds the steps up.
    assert ratio(load(blocking(shares_data=False)), without="waits") == (9 * 11 + 29) / 390


def test_a_late_point_needs_the_future_that_the_early_ones_waited_for(load):
    """The program issues the last point only after 90 ms, when the future is already there."""
    loop = Loop(workers=4)
    future, launch = loop.launch(UPDATE, 3, 10, 90), loop.log.operation()
    points = [loop.launch(FLUX, worker, 90, 100, after=future) for worker in (0, 1)]
    for point in [*points, loop.launch(FLUX, 2, 95, 195, create=95)]:
        loop.log.add("SliceOwner", parent_id=launch, op_id=point["op_id"])
    assert ratio(load(loop.finished()), faster={"own_code": 100}) == 180 / 185


def test_own_code_can_be_made_faster(load):
    assert ratio(load(blocking(shares_data=True)), faster={"own_code": 2}) == 345 / 390


def test_more_processors_help_where_tasks_queue(load):
    loop = Loop(workers=1)
    for start in range(10, 410, 20):
        loop.launch(FLUX, 0, start, start + 20, ready=10)
    assert ratio(load(loop.finished()), processors="4x") == 1 / 4


@pytest.mark.parametrize(("workers", "expected"), [(2, 0.55), (3, 1)])
def test_tasks_change_processor_only_if_none_was_idle_while_they_waited(load, workers, expected):
    loop = Loop(workers)
    for start in range(10, 410, 20):
        loop.launch(FLUX, 0, start, start + 20, ready=10)
        loop.launch(UPDATE, 1, start, start + 20, ready=10)
    if workers == 3:
        loop.launch(FLUX, 2, 10, 30)
    # The top-level task keeps its own processor busy throughout.
    assert ratio(load(loop.finished()), faster={"flux": 10}) == expected


def test_a_slow_mapper_call_can_be_left_out(load):
    loop, last = Loop(), None
    for start in range(10, 410, 40):
        times = (loop.utility, start * MS, (start + 30) * MS)
        values = {"create": 0, "creator": loop.event, "critical": last["fevent"] if last else 0}
        meta = loop.log.task(*times, record="MetaInfo", **values)
        call = {"start": times[1], "stop": times[2] - MS, "proc_id": loop.utility}
        loop.log.add("MapperCallInfo", fevent=meta["fevent"], **call)
        last = loop.launch(
            FLUX, 0, start + 30, start + 40, create=start + 30, creator=meta["fevent"]
        )
    run = load(loop.finished())
    assert ratio(run, without="mapper") == (10 * 10 + 9) / 370
    assert ratio(run, without="runtime") == 100 / 370


def test_there_is_no_figure_if_the_run_waited_for_something_unlogged(load):
    loop = Loop()
    for start in range(10, 410, 40):
        loop.launch(FLUX, 0, start, start + 10, critical=loop.log.event())
    assert "off by more than 10%" in reason(load(loop.finished()), faster={"flux": 2})


def test_there_is_no_figure_that_mostly_consists_of_the_runtime(load):
    loop, last = Loop(), None
    for start in range(10, 410, 40):
        last = loop.launch(FLUX, 0, start, start + 25, after=last)
    run = load(loop.finished())
    assert ratio(run, faster={"flux": 1.25}) == 335 / 385
    assert "Legion's overhead would then be" in reason(run, faster={"flux": 5})


def test_a_cycle_is_named(load):
    loop = Loop()
    later = loop.log.event()
    flux = loop.launch(FLUX, 0, 10, 200)
    update = loop.launch(UPDATE, 1, 200, 300, after=flux, critical=later)
    loop.launch(FLUX, 0, 300, 400, after=update, fevent=later)
    assert "has a cycle" in reason(load(loop.finished()))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([RING], "no event graph"),
        ([SAMPLES / "legate2507-oom-flushed-1n"], "cut short"),
        ([SAMPLES / "legate2507-heat-2n", "--nodes", "0"], "Only 1 of 2 were read"),
        ([SAMPLES / "ps"], "needs Legion's profile"),
    ],
)
def test_logs_that_cannot_be_replayed_say_why(cli, arguments, words):
    assert words in " ".join(cli("what-if", *arguments, code=2).stderr.split())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"faster": {"flx": 2}}, "the nearest: flux"),
        ({"faster": {"app.cc:19": 2}}, "the nearest: app.cc:20, app.cc:10"),
        ({"faster": {"flux": 0}}, "above 0"),
        ({"faster": {"flux": float("nan")}}, "above 0"),
        ({"faster": "flux"}, "a dict"),
        ({"without": "copies"}, "waits, mapper or runtime"),
        ({"processors": 16}, "whole multiple"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused(load, change, words):
    with pytest.raises(profview.UsageError, match=words):
        load(chain()).what_if(**change)


def test_the_command_agrees_with_python(cli, write):
    logs = write(chain())
    found = strict_json(cli("what-if", *logs, "--faster", "flux=2x", "--json").stdout)
    assert found["changes"] == profview.load(logs).what_if(faster={"flux": 2}).to_dicts()
    assert (found["measured_ns"], found["predicted_ns"]) == (400 * MS, 250 * MS)
    assert "250 ms instead of 400 ms" in cli("what-if", *logs, "--faster", "flux=2").stdout
    assert "as in flux=2" in cli("what-if", *logs, "--faster", "flux", code=2).stderr


@pytest.mark.parametrize(
    "name", ["legate2507-heat-2n", "legate2606-smooth-slow-1n", "legion2603-circuit-gpu-4n"]
)
def test_real_runs_replay_as_they_were_logged(name):
    assert abs(profview.load(SAMPLES / name).what_if(without="mapper")["replay_error"].item()) < 0.1


@pytest.mark.parametrize(
    "name",
    ["healthy-a", "inline-a-slow", "serial-a-slow", "slowmap-a-slow", "wide-a-mended"],
)
def test_cases_are_within_10_percent_of_their_reruns(cli, name):
    folder = case(f"legion/{name}")
    for trial in json.loads((folder / "truth.json").read_text())["what_if"]:
        found = strict_json(cli("what-if", folder / "prof_0.gz", *trial["args"], "--json").stdout)
        assert found["predicted_ns"] / found["measured_ns"] == pytest.approx(trial["ratio"], 0.1)
