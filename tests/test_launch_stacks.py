"""The recorder's wrapper of cuPyNumeric's calls, around stand-ins for Legate and the library."""

import functools
import gc
import json
import sys
import threading
import traceback
import types
import weakref

import numpy as np
import pytest

from profview.record.hook._profview_hook import launch_stacks, lines, places
from profview.record.hook._profview_hook.stacks import Frame

LIBRARY = """
import types
class ndarray:
    def __init__(self, ndim=1):
        base = types.SimpleNamespace(ndim=ndim, has_scalar_storage=not ndim)
        self._thunk = types.SimpleNamespace(base=base)
    def __mul__(self, other): return launch()
    def __getitem__(self, key): return launch()
    def __setitem__(self, key, value): launch()
def sin(array, **options): return launch()
def square(array): return array * array
def fail(): raise ValueError("no")
def untracked(array): return sin(array)
"""


class Scope:
    """As Legate's."""

    current = ""

    def __init__(self, provenance):
        self.own = provenance

    def __enter__(self):
        self.outer, Scope.current = Scope.current, self.own or Scope.current

    def __exit__(self, *_):
        Scope.current = self.outer

    @staticmethod
    def provenance():
        return Scope.current


@pytest.fixture
def cn():
    """A library whose `launches` has the provenance of each launch."""
    stacks, module = launch_stacks.LaunchStacks(Scope), types.ModuleType("cupynumeric.module")
    module.launches = []

    def launch():
        module.launches.append(Scope.current)
        return module.ndarray()

    module.launch = launch
    exec(compile(LIBRARY, "/opt/site/cupynumeric/module.py", "exec"), vars(module))
    for owner, names in (
        (module, ("sin", "square", "fail")),
        (module.ndarray, ("__mul__", "__getitem__", "__setitem__")),
    ):
        for name in names:
            setattr(owner, name, stacks.track(getattr(owner, name), lambda function: function))
    return module


def fields(cn, key):
    return [json.loads(text)[1].get(key) for text in cn.launches]


def functions(cn):
    return [[function.rpartition(".")[2] for *_, function in it] for it in fields(cn, "stack")]


def test_a_launch_has_the_programs_frames_and_the_outermost_function(cn):
    def helper():
        return [cn.square(array) for array in [cn.ndarray()]], sys._getframe().f_lineno

    _, line = helper()
    human, machine = json.loads(*cn.launches)
    assert (human, machine["line"], machine["call"]) == (f"{__file__}:{line}", line, "square")
    assert [function[-8:] for function in functions(cn)[0]] == ["function", "helper"]


def test_a_name_that_the_program_gives_is_kept(cn):
    with Scope('the "solve"'):
        cn.sin(cn.ndarray())
        assert Scope.provenance() == 'the "solve"'
    human, machine = json.loads(*cn.launches)
    assert (human, machine["scope"], machine["file"]) == ('the "solve"', 'the "solve"', __file__)


GRID = object()
STEPS = {
    "a constant": (lambda cn, grid, step: cn.sin(grid * 40.0, dtype=np.float32), False),
    "a fixed view": (lambda cn, grid, step: cn.sin(grid[1:-1, ::2]), False),
    "a NumPy scalar": (lambda cn, grid, step: grid * np.float64(2), False),
    "the step": (lambda cn, grid, step: cn.sin(grid * step), True),
    "a keyword": (lambda cn, grid, step: cn.sin(grid, axis=step), True),
    "a moving view": (lambda cn, grid, step: cn.sin(grid[step : step + 5]), True),
    "equal hashes": (lambda cn, grid, step: grid * (-1 - step % 2), True),
    "equal values": (lambda cn, grid, step: grid * (1, 1.0, True)[step], True),
    "a NumPy array": (lambda cn, grid, step: grid * np.ones(3), True),
    "an unknown object": (lambda cn, grid, step: grid * GRID, True),
    "a new array": (lambda cn, grid, step: cn.sin(cn.ndarray()), True),
    "a future": (lambda cn, grid, step: grid * cn.future, True),
    "an array that is written": (
        lambda cn, grid, step: grid.__setitem__(0, step) or grid * 2,
        True,
    ),
    "a function that is not tracked": (lambda cn, grid, step: cn.untracked(grid), True),
    "code that is compiled anew": (
        lambda cn, grid, step: eval(compile(f"grid * {step}", __file__, "eval")),
        True,
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_call_says_whether_its_arguments_have_changed(cn, name):
    (run, has_changed), grid, cn.future, last = STEPS[name], cn.ndarray(), cn.ndarray(0), []
    for step in range(3):
        run(cn, grid, step)
        last.append(fields(cn, "changed")[-1])
    assert last[1:] == [has_changed] * 2


def test_no_value_is_recorded_and_none_of_the_programs_methods_runs(cn):
    class Touchy(float):
        def __eq__(self, other):
            raise AssertionError

        __hash__ = __len__ = __iter__ = __bool__ = __eq__

    for value in (Touchy(1), Touchy(1), 918273645, "secret"):
        cn.ndarray() * value
    assert not any("918273645" in text or "secret" in text for text in cn.launches)


def test_an_index_that_is_an_array_of_no_dimensions_is_noted(cn):
    for index in (3, cn.ndarray(), cn.ndarray(0), (1, cn.ndarray(0))):
        cn.ndarray()[index]
    assert fields(cn, "scalar_index") == [None, None, True, True]


def test_no_array_outlives_its_frame(cn):
    def helper():
        local, argument = cn.ndarray(), cn.ndarray()
        return [weakref.ref(array) for array in (local, argument, cn.sin(argument))]

    gc.disable()
    try:
        assert [reference() for reference in helper()] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.skipif(sys.version_info < (3, 11), reason="an older Python keeps the frame")
def test_a_traceback_has_no_frame_of_the_recorders(cn):
    with pytest.raises(ValueError, match="no") as caught:
        cn.fail()
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][1:] == ["fail"]
    cn.sin(cn.ndarray())
    assert fields(cn, "call") == ["sin"]


def test_another_thread_is_left_alone(cn):
    thread = threading.Thread(target=cn.sin, args=[cn.ndarray()])
    thread.start()
    thread.join()
    assert cn.launches == [""]


def test_recursion_is_one_stack_at_any_depth(cn):
    def descend(depth):
        return descend(depth - 1) if depth else cn.sin(cn.ndarray())

    for depth in (0, 1, 20, 600):
        descend(depth)
    assert [stack[-2:] for stack in functions(cn)] == [
        ["test_recursion_is_one_stack_at_any_depth", "descend"]
    ] * 3 + [["descend"]]


def test_too_many_stacks_or_names_leave_each_launch_its_line(cn, monkeypatch):
    monkeypatch.setattr(launch_stacks, "MAX_STACKS", 8)

    def launch():
        cn.sin(cn.ndarray())

    for line in range(100):
        exec(compile("\n" * line + "launch()", __file__, "exec"))
    assert len(set(cn.launches)) == 9
    assert len(set(fields(cn, "line"))) == 1
    assert (functions(cn)[-1], fields(cn, "changed")[-1]) == (["launch"], True)
    for step in range(100):
        with Scope(f"step {step}"):
            launch()
    assert cn.launches[-1] == "step 99"


def test_an_installed_package_is_the_program_if_nothing_else_is():
    site = "/env/lib/python3.11/site-packages"
    files = [f"{site}/cupynumeric/runtime.py", f"{site}/grids/mesh.py", f"{site}/swe/main.py"]
    for outermost, expected in (
        (__file__, [__file__]),
        ("/usr/lib/python3.11/runpy.py", files[2:]),
    ):
        found = places.Places("/")
        found.find_program([*files, outermost])
        place = found.of(Frame(file, "f", 1) for file in [*files, outermost])
        assert [frame.file for frame in place.stack] == expected


def test_a_sampled_stack_is_written_once_and_says_when_the_library_ran(tmp_path):
    (tmp_path / "state").mkdir()
    samples = lines.LineSamples(tmp_path, "/", 0)
    own = functools.partial(Frame, __file__)
    library = Frame("/site-packages/cupynumeric/linalg/linalg.py", "norm", 5)
    first, second = (own("f", 2), own("<module>", 9)), (library, own("f", 3), own("<module>", 9))
    for time, stack in enumerate([first, first, second, first]):
        samples.add(time, stack)
    rows = samples.take_rows(0, tmp_path).decode().splitlines()
    assert [row.split(",")[:3] for row in rows] == [
        ["0", "1", "2"],
        ["2", "2", "1"],
        ["3", "3", "1"],
    ]
    assert ["linalg.norm" in row for row in rows] == [False, True, False]
    assert rows[2].endswith(f"{__file__}:2,0,")
