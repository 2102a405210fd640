"""Why processors are idle, in logs whose times are known exactly."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logwriter import SAMPLES, Log

import profview

MS = 10**6
STEPS = 12
TASK, TRACE = 1, 2
MAPPING, REPLAY = 1, 2
MAP_TASK = 1
READ, WRITE, READ_WRITE = 1, 2, 7
UTILITY = 3
NAMES = ["main", "flux", "update", "solve"]


class Node:
    """One node of a program with 4 CPUs, whose launches each wait for the one before."""

    def __init__(self, node=0, nodes=1, source=None):
        self.log, self.now, self.source = Log(node, nodes), MS, source
        self.cpus = [self.log.processor(index) for index in range(1, 5)]
        self.utility = self.log.processor(5, UTILITY)
        self.instance = self.log.instance(self.log.memory(), 1024, 1, 10**6 * MS)
        self.log.add("OpDesc", kind=TASK, name="Task")
        self.log.add("OpDesc", kind=TRACE, name="Trace Recurrent")
        self.log.add("MetaDesc", kind=MAPPING, name="Deferred Task Mapping")
        self.log.add("MetaDesc", kind=REPLAY, name="Deferred Replay Physical Trace")
        self.log.add("MapperCallDesc", kind=MAP_TASK, name="map_task")
        for number, name in enumerate(NAMES):
            self.log.add("TaskKind", task_id=number, name=name)
        self.top = self.log.operation(kind=TASK)

    def launch(self, name, times, *, cpus=None, single=False, uses=(), turns=False, **mapping):
        """Runs a point of so many ms on each processor, side by side or in `turns`."""
        task_id, start, stop = NAMES.index(name), self.now, self.now
        launch = None if single else self.operation()
        if launch:
            self.log.add("MultiTask", op_id=launch, task_id=task_id)
        ops = [self.operation() for _ in times]
        start, created = self.map(ops, **mapping) if mapping else (start, {"create": 1})
        for op, cpu, time in zip(ops, cpus or range(4), times, strict=False):
            if launch:
                self.log.add("SliceOwner", parent_id=launch, op_id=op)
            begin = stop if turns else start
            end = begin + int(time * MS)
            task = self.log.task(self.cpus[cpu], begin, end, op_id=op, task_id=task_id, **created)
            for field, mode in uses:
                self.log.use(task, self.instance, field=field, mode=mode)
            stop = max(stop, end)
        self.now = stop

    def operation(self, kind=TASK):
        return self.log.operation(self.source, parent_id=self.top, kind=kind)

    def map(self, ops, runtime, mapper=0.01, kind=MAPPING):
        """A meta task of so many ms, which calls the mapper for each of `ops` unless it replays."""
        each = int(mapper * MS) * (kind == MAPPING)
        stop = self.now + int(runtime * MS) + each * len(ops)
        meta = self.log.task(self.utility, self.now, stop, record="MetaInfo", lg_id=kind, create=1)
        for at, op in enumerate(ops * (kind == MAPPING)):
            times = {"start": self.now + at * each, "stop": self.now + (at + 1) * each}
            self.log.add("MapperCallInfo", kind=MAP_TASK, op_id=op, fevent=meta["fevent"], **times)
        return stop, {"create": stop, "creator": meta["fevent"]}


def program(step, **options):
    node = Node(**options)
    for _ in range(STEPS):
        step(node)
    return node.log


def shares(run):
    """The share of the processors' time for each cause and task, to 1%."""
    sums = run.idle.group_by("cause", "task").agg(pl.col("share").sum().round(2))
    return {(cause, task): share for cause, task, share in sums.iter_rows() if share}


def found(run):
    """Each finding's code, its task, and its cost for each step in ms."""
    rows = run.findings.select("code", "task", "cost_ns").iter_rows()
    return [(code, task, round(cost / STEPS / MS)) for code, task, cost in rows]


def factors(run):
    row = run.efficiency.select("load_balance", "serialization", "transfer").row(0)
    return [round(factor, 2) for factor in row]


def test_a_long_point_is_an_imbalance(load):
    run = load(
        program(lambda n: (n.launch("flux", [10, 10, 50, 10]), n.launch("update", [10] * 4)))
    )
    assert shares(run) == {("imbalance", "flux"): 0.5}
    assert factors(run) == [0.5, 1, 1]
    assert found(run) == [("imbalance", "flux", 30)]
    assert "node 0 CPU 2 runs it 2.5 times as long" in run.findings["message"].item()


def test_points_that_queue_on_one_processor_cost_all_the_waiting(load):
    def step(node):
        start = node.now
        node.launch("flux", [10] * 4, cpus=[0] * 4, turns=True)
        for cpu in (1, 2, 3, 0):
            node.now = start + (cpu + 1 if cpu else 4) * 10 * MS
            node.launch("update", [9], cpus=[cpu], single=True)
        node.launch("solve", [10] * 4)

    assert found(load(program(step)))[0] == ("imbalance", "flux", 30)


def test_single_launches_side_by_side_are_no_finding(load):
    def step(node):
        node.launch("flux", [30] * 4, single=True, uses=[(1, READ_WRITE)])
        node.launch("update", [10] * 4, single=True)

    run = load(program(step))
    assert (shares(run), found(run), factors(run)) == ({}, [], [1, 1, 1])


def test_writes_that_overlap_take_turns(load):
    def step(node):
        node.launch("flux", [10] * 4, single=True, uses=[(7, READ_WRITE)], turns=True)
        node.launch("update", [10] * 4)

    run = load(program(step))
    assert factors(run) == [1, 0.4, 1]
    assert found(run) == [("serialized", "flux", 30)]
    assert "overlapping parts of field 7" in run.findings["message"].item()


@pytest.mark.parametrize(("mode", "is_found"), [(READ_WRITE, True), (WRITE, False)])
def test_only_a_privilege_that_may_be_too_wide_is_blamed(load, mode, is_found):
    def step(node):
        node.launch("flux", [20] * 2, uses=[(1, READ), (2, WRITE)])
        node.launch("update", [20] * 2, cpus=[2, 3], uses=[(1, mode), (3, WRITE)])

    assert found(load(program(step))) == [("serialized", "update", 20)] * is_found


@pytest.mark.parametrize(("source", "words"), [(None, "IndexTaskLauncher"), ("a.rg:3", "__demand")])
def test_a_serial_task_on_another_node_is_named_in_the_programs_language(load, source, words):
    def step(node):
        node.launch("flux", [10] * 4)
        if node.log.node:
            node.now += 40 * MS
        else:
            node.launch("solve", [40], single=True)
        node.launch("update", [10] * 4)

    run = load(*(program(step, node=node, nodes=2, source=source) for node in range(2)))
    assert shares(run) == {("task", "solve"): 0.58}
    assert found(run) == [("serial_task", "solve", 35)]
    assert words in run.findings["advice"].item()


def test_of_many_nodes_the_slow_one_is_found_though_few_are_looked_at(load):
    def step(node):
        node.launch("flux", [40 if node.log.node == 37 else 10] * 4)
        node.now += 0 if node.log.node == 37 else 30 * MS
        node.launch("update", [10] * 4)

    run = load(*(program(step, node=node, nodes=40) for node in range(40)))
    assert found(run) == [("imbalance", "flux", pytest.approx(29, abs=1))]
    assert "node 37 CPU" in run.findings["message"].item()
    assert shares(run) == {("imbalance", "flux"): pytest.approx(0.585, abs=0.006)}


def test_whole_pieces_that_cross_in_each_step_are_data_movement(load):
    def step(node):
        node.launch("flux", [10] * 4)
        copy = node.log.copy(2**20, node.now, node.now + 20 * MS, create=1)
        node.now = copy["stop"]
        node.launch("update", [10] * 4)
        copy["op_id"] = node.log.of("TaskInfo")[-1]["op_id"]

    assert found(load(program(step))) == [("data_movement", "update", 20)]


def test_a_wait_in_which_no_node_runs_anything_is_the_networks(load):
    def step(node):
        node.launch("flux", [10] * 4)
        node.now += 20 * MS
        node.launch("update", [10] * 4)

    run = load(*(program(step, node=node, nodes=2) for node in range(2)))
    assert (shares(run), factors(run)) == ({("network", "update"): 0.5}, [1, 1, 0.5])


def test_a_slow_mapper_call_is_not_also_the_runtimes(load):
    def step(node):
        node.launch("flux", [10] * 4)
        node.launch("update", [10] * 4, runtime=0, mapper=5)

    run = load(program(step))
    assert found(run) == [("slow_mapper", "update", 20)]
    assert "`map_task` for `update` takes 5 ms each time" in run.findings["message"].item()


@pytest.mark.parametrize(
    ("is_traced", "kind", "single", "advised"),
    [
        (False, MAPPING, True, {"index launch", "begin_trace", "memoize"}),
        (False, MAPPING, False, {"begin_trace", "memoize"}),
        (True, MAPPING, False, {"memoize"}),
        (True, REPLAY, False, {"1 ms of work"}),
    ],
)
def test_the_runtime_gets_only_the_advice_that_is_missing(load, is_traced, kind, single, advised):
    def step(node):
        if is_traced:
            node.operation(TRACE)
        for name in ("flux", "update"):
            node.launch(name, [0.5] * 4, single=single, runtime=4, kind=kind)

    finding = load(program(step)).findings.row(0, named=True)
    remedies = {"index launch", "begin_trace", "memoize", "1 ms of work"}
    assert finding["code"] == "runtime_bound"
    assert {remedy for remedy in remedies if remedy in finding["advice"]} == advised
    assert ("replaying traces" if kind == REPLAY else "mapping") in finding["message"]


def test_a_long_run_is_judged_from_a_sample_at_its_full_cost(load):
    node = Node()
    for _ in range(2000):
        node.launch("flux", [1, 1, 5, 1])
        node.launch("update", [1] * 4)
    run = load(node.log)
    assert run.findings["cost_ns"].item() == pytest.approx(2000 * 3 * MS, rel=0.01)
    assert (
        run.table("typical_efficiency")["duration_ns"].item() < run.efficiency["duration_ns"].item()
    )


def assert_parts_add_up(run):
    idle = dict(run.idle.group_by("kind").agg(pl.col("duration_ns").sum()).iter_rows())
    assert len(run.efficiency)
    for row in run.efficiency.iter_rows(named=True):
        assert row["busy_ns"] + idle.get(row["kind"], 0) == row["processors"] * row["duration_ns"]
        product = row["load_balance"] * row["serialization"] * row["transfer"]
        assert product == pytest.approx(row["efficiency"])


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.lists(st.integers(20, 60), min_size=1, max_size=4), st.booleans()),
        min_size=1,
        max_size=3,
    )
)
def test_the_parts_add_up_and_no_moment_is_in_two_findings(write, launches):
    def step(node):
        for name, (times, turns) in zip(NAMES[1:], launches, strict=False):
            node.launch(name, times, single=turns, turns=turns, uses=[(1, READ_WRITE)])

    run = profview.load(write(program(step)))
    assert_parts_add_up(run)
    saved, time = run.findings["cost_ns"].sum(), run.steps["duration_ns"]
    assert saved <= 1.01 * (1 - run.efficiency["efficiency"].item()) * time.median() * len(time)


@pytest.mark.parametrize("sample", ["legion2309-ring-4n", "legion2603-circuit-gpu-4n"])
def test_a_real_run_adds_up_with_or_without_an_event_graph(sample):
    run = profview.load(SAMPLES / sample)
    assert_parts_add_up(run)
    assert run.idle.filter(cause="unknown")["share"].sum() < 0.02
    assert run.plot.idle().data
