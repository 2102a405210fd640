"""`scaling`, on written runs whose losses are known."""

import pytest
from conftest import strict_json
from launches import FLUX, MS, UPDATE, Loop
from logwriter import MIB, SAMPLES

import profview


@pytest.fixture
def written(tmp_path):
    """Writes a run in which each worker runs flux, and then one of them runs update."""

    def written(workers, flux, update, data=0):
        loop, last = Loop(workers), None
        for start in range(10, 10 + 10 * (flux + update), flux + update):
            launch = loop.log.operation(kind=1, parent_id=loop.op)
            loop.log.add("MultiTask", op_id=launch, task_id=FLUX)
            for worker in range(workers):
                point = loop.launch(FLUX, worker, start, start + flux, after=last)
                loop.log.add("SliceOwner", parent_id=launch, op_id=point["op_id"])
            last = loop.launch(UPDATE, 0, start + flux, start + flux + update, after=point)
        if data:
            loop.log.instance(loop.log.memory(), data * MIB, 0, loop.end * MS)
        path = tmp_path / f"{workers}-{flux}.prof"
        path.write_bytes(bytes(loop.finished()))
        return path

    return written


def test_a_serial_task_limits_strong_scaling(written):
    result = profview.scaling(written(4, 20, 20), written(1, 80, 20), written(2, 40, 20))
    assert result.mode == "strong"
    assert result.runs["processors", "step_ns"].rows() == [
        (1, 100 * MS),
        (2, 60 * MS),
        (4, 40 * MS),
    ]
    assert result.runs["efficiency"].to_list() == pytest.approx([1, 100 / 120, 100 / 160])
    last = result.parts.filter(run=result.runs["run"][-1])
    assert last["state", "name", "place", "excess_ns"].row(0) == (
        "idle",
        "task",
        "app.cc:20",
        15 * MS,
    )
    assert (last["step_ns"].sum(), last["excess_ns"].sum()) == (40 * MS, 15 * MS)


def test_work_that_grows_with_the_machine_is_weak_scaling(written):
    runs = [written(1, 40, 1, data=2), written(4, 49, 1, data=8)]
    result = profview.scaling(runs)
    assert result.mode == "weak"
    assert result.runs["speedup", "efficiency"].row(1) == pytest.approx((4 * 0.82, 0.82))
    assert result.parts.filter(run=str(runs[1]))["name", "excess_ns"].row(0) == ("flux", 9 * MS)
    chosen = profview.scaling(runs, mode="strong")
    assert chosen.runs["speedup"][1] == pytest.approx(0.82)
    assert "The runs look weak" in chosen.reason


def test_tasks_that_slow_down_on_the_same_data_are_strong_scaling(written):
    result = profview.scaling(written(1, 40, 1, data=8), written(4, 30, 1, data=8))
    assert result.mode == "strong"
    assert "the data is 1.00x as large" in result.reason


def test_the_command_prints_and_plots_what_python_gives(cli, written, tmp_path):
    runs = [written(1, 80, 20), written(4, 20, 20)]
    result = profview.scaling(*runs)
    found = strict_json(cli("scaling", *runs, "--json").stdout)
    assert (found["runs"], found["parts"]) == (result.runs.to_dicts(), result.parts.to_dicts())
    text = cli("scaling", *runs, "-o", "scaling.html").stdout
    assert "On 4 CPUs the efficiency is 62%" in text
    assert "idle for other tasks (app.cc:20), by 15 ms" in text
    assert "perfect strong scaling" in (tmp_path / "scaling.html").read_text()
    assert list(result.plot().data[1].y) == [100, 40]
    assert sum(bar.x[bar.y.index(1)] for bar in result.plot_parts().data) == pytest.approx(1.6)


def test_runs_that_cannot_be_compared_are_refused(written):
    run = written(2, 40, 20)
    for words, runs, options in [
        ("two or more", [run], {}),
        ("given twice", [run, run], {}),
        ("every run has 2 processors", [run, written(2, 30, 20)], {}),
        ("--by processors", [run, written(4, 20, 20)], {"by": "nodes"}),
        ("strong or weak", [run, run], {"mode": "linear"}),
        ("no task in common", [run, SAMPLES / "legate2606-smooth-slow-1n"], {}),
        ("is incomplete", [run, SAMPLES / "legate2507-oom-1n"], {}),
        ("too little work", [run, SAMPLES / "ps"], {}),
    ]:
        with pytest.raises(profview.UsageError, match=words):
            profview.scaling(*runs, **options)
