"""The parts of the wall time, on written logs whose parts are known. Times are in milliseconds."""

from hypothesis import given
from hypothesis import strategies as st
from logwriter import MIB
from loops import TASK, TICK, Program

PARTS = ("start_up", "warm_up", "tasks", "copies", "runtime", "own_code", "shutdown")


class Node(Program):
    """A node whose log ends at `end`, and whose work happens when the test says."""

    def __init__(self, end, **options):
        super().__init__(**options)
        self.processors = [self.processor, self.log.processor(1)]
        self.log.instance(self.memory, MIB, 0, end * TICK)

    def launch(self, line):
        return self.log.operation(f"app.py:{line}", parent_id=self.top, kind=TASK)

    def task(self, line, start, stop, processor=0):
        """Each line launches a task of its own kind."""
        where, op = self.processors[processor], self.launch(line)
        self.log.task(where, start * TICK, stop * TICK, op_id=op, task_id=line)

    def copy(self, line, start, stop):
        ends = {"src": self.memory, "dst": self.memory}
        self.log.copy(MIB, start * TICK, stop * TICK, ends, op_id=self.launch(line))


def parts(run):
    assert tuple(run.wall_time["part"]) == PARTS
    return {part: ns / TICK for part, ns in run.wall_time["part", "duration_ns"].rows() if ns}


def test_each_moment_goes_to_one_part_and_one_line(load):
    node = Node(end=1000)
    node.task(5, 530, 570)
    node.task(6, 574, 594)  # The runtime takes 4 to start it.
    node.task(7, 584, 594, processor=1)
    node.copy(8, 594, 600)
    run = load(node)
    expected = {"start_up": 530, "tasks": 60, "copies": 6, "runtime": 4, "shutdown": 400}
    assert parts(run) == expected
    # Lines 6 and 7 share the 10 in which both ran, and the wait before line 6 is its own.
    costs = {source: ns / TICK for source, ns in run.lines["source", "cost_ns"].rows()}
    assert costs == {"app.py:5": 40, "app.py:6": 4 + 10 + 5, "app.py:7": 5, "app.py:8": 6}


def test_what_a_first_call_takes_beyond_the_later_ones_is_warm_up(load):
    node = Node(end=1000)
    for start, stop in ((30, 540), (540, 550), (550, 560), (560, 570)):
        node.task(5, start, stop)
    assert parts(load(node)) == {"start_up": 30, "warm_up": 500, "tasks": 40, "shutdown": 430}


def test_idle_time_is_the_programs_own_unless_it_is_waiting(load):
    node = Node(end=400)
    node.task(5, 20, 30)
    node.task(6, 130, 140)  # The program computed for 100 before it launched this.
    node.task(7, 200, 210)  # The program waited for 60 before it launched this.
    waits = [(130 * TICK, 200 * TICK, 200 * TICK), (200 * TICK, 210 * TICK, 210 * TICK)]
    node.log.task(node.log.processor(2), 0, 210 * TICK, waits, op_id=node.top, task_id=1)
    expected = {"start_up": 20, "tasks": 30, "own_code": 100, "runtime": 60, "shutdown": 190}
    assert parts(load(node)) == expected


def test_without_lines_the_own_code_is_the_top_level_tasks(load):
    node = Node(end=400)
    for task, (name, start) in enumerate([("solve", 20), ("check", 130)], 5):
        node.log.add("TaskKind", task_id=task, name=name)
        op = node.log.operation(parent_id=node.top, kind=TASK)
        node.log.task(node.processor, start * TICK, (start + 10) * TICK, op_id=op, task_id=task)
    node.log.add("TaskKind", task_id=1, name="main", overwrite=True)
    waits = [(130 * TICK, 140 * TICK, 140 * TICK)]
    node.log.task(node.log.processor(2), 0, 140 * TICK, waits, op_id=node.top, task_id=1)
    costs = {name: ns / TICK for name, ns in load(node).lines["source", "cost_ns"].rows()}
    assert costs == {"main": 100, "solve": 10, "check": 10}


def test_the_parts_are_those_of_the_average_node(load):
    first, second = (Node(end=100, node=node, nodes=2) for node in range(2))
    first.task(5, 10, 50)
    second.task(5, 20, 30)
    second.task(6, 40, 70)
    assert parts(load(first, second)) == {"start_up": 15, "tasks": 40, "runtime": 5, "shutdown": 40}


SPANS = st.tuples(st.integers(1, 60), st.integers(1, 20)).map(lambda at: (at[0], sum(at)))


@given(tasks=st.lists(SPANS, min_size=1, max_size=2), copies=st.lists(SPANS, max_size=4))
def test_the_parts_equal_a_count_of_milliseconds(load, tasks, copies):
    node = Node(end=100)
    for at, span in enumerate(tasks):
        node.task(10 + at, *span, processor=at)
    for at, span in enumerate(copies):
        node.copy(20 + at, *span)
    in_tasks, in_copies = ({t for span in spans for t in range(*span)} for spans in (tasks, copies))
    busy = in_tasks | in_copies
    expected = {
        "start_up": min(busy),
        "tasks": len(in_tasks),
        "copies": len(in_copies - in_tasks),
        "runtime": len(set(range(min(busy), max(busy))) - busy),
        "shutdown": 99 - max(busy),
    }
    assert parts(load(node)) == {part: time for part, time in expected.items() if time}
