"""Steps from the loops that the recorder states. Real Python runs, around a stand-in for Legate."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_launch_stacks import Scope
from test_steps import Program

from profview.record.hook._profview_hook.launch_stacks import LaunchStacks

HELPERS = """
from contextlib import nullcontext
from itertools import product
def solve(turns):
    for _ in range(turns):
        launch()
        launch()
def step():
    launch()
    launch()
def output(t):
    if t % 4:
        return
    launch()
def frames():
    launch()
    for t in range(12):
        step()
        yield t
def cycle(depth):
    launch()
    if depth:
        cycle(depth - 1)
    launch()
def train():
    for epoch in range(12):
        for batch in range(3):
            [launch() for _ in range(epoch % 2 + 1)]
def tree(depth):
    for _ in range(1 + (depth == 1)):
        launch()
        if depth:
            tree(depth - 1)
def either(t):
    if t % 2:
        launch()
    else:
        step()
def batches():
    for i in range(16):
        launch()
        if i % 4 < 3:
            yield i
def integrate():
    for t in range(12):
        for stage in range(3):
            launch()
        yield t
"""
# Each program has 12 steps.
PROGRAMS = {
    "a call that launches twice": "for t in range(12):\n launch(2)",
    "epochs that end with one read": "for t in range(12):\n solve(10)\n launch()",
    "output at a period": "for t in range(12):\n step()\n output(t)",
    "a long loop in two steps": "for t in range(12):\n if t % 10 == 0: solve(90)\n step()",
    "a branch on data": "for t in range(12):\n launch()\n if t in (0, 1, 3, 6, 11): step()",
    "a comprehension": "for t in range(12):\n launch()\n [launch() for _ in range(20)]",
    "a built-in that repeats": "for t in range(12):\n solve(2)\n list(map(launch, [1] * 5))",
    "a loop that turns once": "for _ in range(1):\n launch()\n solve(2)\n solve(12)",
    "two inner loops": "for t in range(12):\n solve(1 + t % 3)\n solve(4)",
    "a helper of set-up": "step()\nfor t in range(12):\n step()\nstep()",
    "only a helper with a loop": "for t in range(12):\n solve(1 + t % 3)\n output(t)",
    "one call of such a helper": "for _ in range(1):\n solve(12)",
    "a generator": "for t in frames():\n output(t)",
    "a recursion": "for t in range(12):\n cycle(4)",
    "while and continue": "t = 0\nwhile t < 12:\n t += 1\n step()\n if t % 3: continue\n solve(5)",
    "break": "for t in range(99):\n launch()\n if t == 11: break\n solve(3)",
    "with": "with nullcontext():\n launch()\nfor t in range(12):\n with nullcontext(): step()",
    "a handler": "for t in range(12):\n launch()\n try: 1 / (t % 4)\n except Exception: step()",
    "only an inner loop": "for t in range(12):\n for i in range(10): step()\n output(t)",
    "only an inner loop, in a function": "train()",
    "only an inner loop, in a while loop": "t = 0\nwhile t < 6:\n for i in 'ab': step()\n t += 0.5",
    "only an inner loop, in a generator": "for t in integrate(): pass",
    "pairs that share a value": "for a, b in product('ab', range(6)):\n for i in 'abc': step()",
    "a recursion in a loop": "for t in range(12):\n tree(2)",
    "elif": "for t in range(12):\n if t % 3 == 0: launch()\n elif t % 2: step()\n else: step()",
    "branches in turn": "for t in range(12):\n either(t + 1)",
    "a call that Python optimizes": "for t in range(12):\n sum(launch() or 0 for _ in range(3))",
    "a generator that filters": "for t in batches():\n step()",
}


def provenances(source):
    """Run this on a thread of its own, whose stack has none of pytest's loops."""
    texts = []
    sys.settrace(None)

    def launch(count=1):
        texts.extend([Scope.current] * count)

    wrapped = LaunchStacks(Scope).wrap(launch, lambda _: "launch")
    exec(compile(HELPERS + source, __file__, "exec"), {"launch": wrapped})
    return texts


def steps(load, source):
    program = Program()
    with ThreadPoolExecutor() as thread:
        for text in thread.submit(provenances, source).result():
            program.run("task", source=text)
    return load(program).summary()["steps"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_step_is_a_turn_of_the_outermost_loop(load, name):
    assert steps(load, PROGRAMS[name])["count"] == 12


@pytest.mark.parametrize(
    "source",
    [
        "step()\nstep()\nstep()\nstep()",
        "for _ in range(12):\n for _ in range(10): step()",
    ],
)
def test_there_are_no_steps_where_the_launches_do_not_show_each_turn(load, source):
    assert steps(load, source) is None


def test_reading_a_loops_variable_keeps_no_array_and_changes_no_locals():
    provenances("""
import weakref
def frees():
    for t in range(3):
        array = set()
        reference = weakref.ref(array)
        for i in range(2):
            launch()
        del array
        assert reference() is None
def keeps(size):
    options = locals()
    for t in range(3):
        for i in range(2):
            launch()
    assert options == {"size": size}
frees()
keeps(8)
""")


def test_a_tracer_sees_what_it_would_without_the_recorder():
    def traced(launch):
        lines = []

        def trace(frame, event, _):
            lines.append((frame.f_lineno, event))
            return trace

        def program():
            for _ in range(3):
                launch()

        earlier = sys.gettrace()
        sys.settrace(lambda frame, *_: trace if frame.f_code is program.__code__ else None)
        try:
            program()
        finally:
            sys.settrace(earlier)
        return lines

    assert traced(LaunchStacks(Scope).wrap(int, lambda _: "launch")) == traced(int) != []
