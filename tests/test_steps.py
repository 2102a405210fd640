"""The steps of a program's loop. The shapes of loops are tested in Rust, beside their algorithm."""

import json
import os
from pathlib import Path

import pytest
from conftest import case, corpus, strict_json
from logwriter import SAMPLES, Log

import profview
from profview.errors import UsageError

MS = 10**6
SORTING = Path(__file__).parent / "rules" / "slow_steps" / "bad"


class Program:
    """One node of a plain Legion program, whose tasks run one after another."""

    def __init__(self, node=0, nodes=1):
        self.log, self.now, self.tasks = Log(node, nodes), MS, {}
        self.processor = self.log.processor()
        self.log.add("OpDesc", kind=1, name="Task")
        self.top = self.log.operation(kind=1)

    def run(self, name, milliseconds=10, source=None):
        if name not in self.tasks:
            self.tasks[name] = len(self.tasks) + 1
            self.log.add("TaskKind", task_id=self.tasks[name], name=name)
        op = self.log.operation(source, parent_id=self.top, kind=1)
        stop = self.now + milliseconds * MS
        self.log.task(self.processor, self.now, stop, op_id=op, task_id=self.tasks[name])
        self.now = stop

    def __bytes__(self):
        return bytes(self.log)


def stencil(steps=20, flux=lambda step: 10, extra=lambda program, step: None, **where):
    program = Program(**where)
    program.run("init", 500)
    for step in range(steps):
        program.run("flux", flux(step))
        program.run("update")
        extra(program, step)
    return program


def with_checkpoints(program, step):
    if step % 5 == 3:
        program.run("checkpoint", 100)


def test_steps_are_counted_and_timed_without_set_up(both):
    run = both(stencil(flux=lambda step: 10 if step else 300))
    assert run.steps["duration_ns"].to_list() == [310 * MS] + [20 * MS] * 19
    assert run.steps["warm_up"].to_list() == [True] + [False] * 19
    steps = run.summary()["steps"]
    assert (steps["count"], steps["median_ns"], steps["slow"]) == (20, 20 * MS, [])
    assert (steps["start_ns"], steps["stop_ns"]) == (501 * MS, 1191 * MS)
    assert "warm_up" not in run.findings["code"]


def test_a_program_without_a_loop_has_no_steps(load):
    program = Program()
    for name in "abcabd":
        program.run(name, 100)
    run = load(program)
    assert run.summary()["steps"] is None
    assert run.steps.is_empty()
    with pytest.raises(UsageError, match="no loop was found"):
        load(program, steps=1)


def test_a_step_ends_with_its_last_node(load):
    nodes = [stencil(node=0, nodes=2), stencil(flux=lambda step: 15, node=1, nodes=2)]
    assert set(load(*nodes).steps["duration_ns"]) == {25 * MS}


def test_slow_steps_name_what_they_did(load):
    run = load(stencil(extra=with_checkpoints))
    assert run.steps.filter(slow=True).select("step", "task").rows() == [
        (step, "checkpoint") for step in (3, 8, 13, 18)
    ]
    (finding,) = run.findings.filter(code="slow_steps").to_dicts()
    assert (finding["task"], finding["count"], finding["cost_ns"]) == ("checkpoint", 4, 400 * MS)


def test_a_longer_inner_loop_makes_a_step_slow(load):
    def solve(program, step):
        for _ in range(40 if step == 11 else 5):
            program.run("sweep", 4)
            program.run("residual", 1)
        program.run("correct")

    run = load(stencil(extra=solve))
    assert run.summary()["steps"]["slow"] == [11]
    assert (
        "80 launches where a usual step has 10"
        in run.findings.filter(code="slow_steps")["message"][0]
    )


def test_steps_that_are_long_at_random_are_not_slow(load):
    def cheap_output(program, step):
        if step % 10 == 7:
            program.run("monitor", 1)

    run = load(stencil(60, lambda step: 150 if step in (7, 9, 22, 23, 41) else 10, cheap_output))
    assert run.summary()["steps"]["slow"] == []


def test_steps_that_are_long_at_a_period_are_slow(load):
    run = load(stencil(40, lambda step: 90 if step % 8 == 4 else 10))
    assert run.summary()["steps"]["slow"] == [4, 12, 20, 28, 36]
    assert run.findings.filter(code="slow_steps")["task"].to_list() == ["flux"]


def test_numbered_provenance_marks_the_steps(load):
    program = Program()
    for step in range(6):
        for _ in range(10):
            program.run("flux", source=f"step {step}")
            program.run("update", source=f"step {step}")
    assert load(program).steps["launches"].to_list() == [20] * 6


def test_a_cut_log_has_the_steps_that_it_holds(load):
    program = stencil()
    program.log.finished = False
    data = bytes(program)
    assert load(data[:-20]).summary()["steps"]["count"] in (19, 20)


@pytest.mark.parametrize("chosen", ["3-8", " 3 - 8", range(3, 9)])
def test_chosen_steps_are_the_window(load, chosen):
    run = load(stencil(extra=with_checkpoints), steps=chosen)
    assert run.steps["step"].to_list() == [3, 4, 5, 6, 7, 8]
    assert run.duration_ns == 320 * MS
    assert dict(run.task_totals.select("name", "count").rows())["checkpoint"] == 2


@pytest.mark.parametrize(
    ("chosen", "says"),
    [("20-", "the run has 20, from 0 to 19"), ("5-3", "write it as"), ("-1", "write it as")],
)
def test_steps_that_do_not_exist_are_refused(cli, write, chosen, says):
    done = cli(*write(stencil()), f"--steps={chosen}", code=2)
    assert says in " ".join(done.stderr.split())


def test_an_export_keeps_the_chosen_steps(cli, tmp_path):
    cli("export", SORTING, "--steps", "10-", "-o", tmp_path / "stored")
    summary = strict_json(cli(tmp_path / "stored", "--json").stdout)
    assert (summary["steps"]["first"], summary["steps"]["count"]) == (10, 10)


@pytest.mark.parametrize("logs", [SORTING, SAMPLES / "legate2606-smooth-slow-1n"])
def test_the_parts_of_the_steps_add_up(logs):
    run = profview.load(logs)
    parts = run.wall_time["steps_ns"]
    assert parts.min() >= 0
    assert parts.sum() == run.steps.filter(warm_up=False)["duration_ns"].sum()


def test_the_plot_marks_slow_steps_however_few_its_bars(load):
    run = load(stencil(extra=with_checkpoints))
    bars = {trace.name: list(trace.y) for trace in run.plot.steps(bins=10).data[:-1]}
    assert bars == {"step": [20] * 6, "slow step": [120] * 4}


def test_a_real_gpu_run_is_judged_by_its_loop(cli):
    said = " ".join(cli(corpus("public-cunumeric-gpu-2n"), "--details").stdout.split())
    assert "loop ran 10 steps" in said
    assert "the GPUs were 20% busy" in said


def _cases():
    folder = Path(os.environ.get("PROFVIEW_CASES", os.devnull))
    truths = (path for name in ("legion", "gpu") for path in folder.glob(f"{name}/*/truth.json"))
    known = (path for path in truths if "steps" in json.loads(path.read_text("utf-8")))
    return sorted(str(path.parent.relative_to(folder)) for path in known)


@pytest.mark.parametrize("name", _cases())
def test_case_has_its_steps(name):
    truth = json.loads((case(name) / "truth.json").read_text("utf-8"))
    steps = profview.load([case(name) / path for path in truth["args"]]).summary()["steps"]
    assert {key: steps[key] for key in truth["steps"]} == truth["steps"]
