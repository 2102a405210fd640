"""The hook's samples of variables: what they name, and that the job cannot tell they are taken."""

import json
import subprocess
import textwrap
from pathlib import Path

import pytest
from recording import PYTHON
from test_record_hook import pythons

from profview.record.hook import _profview_hook as hook

MIB = 1 << 20
# `sample()` returns once the hook has taken a whole sample that began after the call.
PRELUDE = """
import numpy, os, sys, time
from samples import sample
"""
SAMPLES = """
import glob, os, sys, time
def sample():
    sys.modules["_profview_hook.variable_samples"]._BUDGET = 1
    began, deadline = time.time_ns(), time.time() + 60
    while time.time() < deadline:
        time.sleep(0.01)
        for path in glob.glob("run/variables_*"):
            with open(path) as file:
                times = file.read().split('"time_ns":')[1:]
            if times and int(times[-1].partition(",")[0]) > began:
                return
    sys.exit("no sample was taken")
"""


def run(folder, program, python=PYTHON, *, has_numpy=True, code=0, **env):
    """What a program prints under the hook, and its samples."""
    (folder / "run/state").mkdir(parents=True)
    (folder / "run/profview.json").write_text(json.dumps({"free_bytes": 1 << 30, "max_bytes": 0}))
    (folder / "job.py").write_text(PRELUDE + textwrap.dedent(program))
    (folder / "samples.py").write_text(SAMPLES)
    if not has_numpy:
        (folder / "numpy.py").touch()
    env |= {"PYTHONPATH": Path(hook.__file__).parents[1], hook.FOLDER_VARIABLE: folder / "run"}
    done = subprocess.run([python, "job.py"], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert code or not done.stderr
    assert not [*folder.glob("run/warning_*")]
    lines = [
        line for path in folder.glob("run/variables_*") for line in path.read_text().splitlines()
    ]
    return done.stdout, [*map(json.loads, lines)]


def last(samples, moment="running"):
    rows = [sample for sample in samples if sample["moment"] == moment][-1]["variables"]
    return {row["name"]: row for row in rows}


def fullest(samples):
    """For a program whose variables end before it does."""
    return last([max(samples, key=lambda it: sum(row["bytes"] for row in it["variables"]))])


def test_each_way_to_keep_arrays_gets_its_name(tmp_path):
    program = """
        import collections, functools, logging.handlers, queue
        def new(): return numpy.empty(1 << 17)
        class Solver:
            __slots__ = ("history",)
            registry = {}
        class State:
            def __init__(self, previous): self.u, self.previous = new(), previous
            def on_step(self): pass
        @functools.lru_cache(maxsize=99)
        def kernel(step): return new()
        def remember(step, memo=[]): memo.append(new())
        def capture(array): return lambda: array.shape
        def fail():
            work = new()
            raise ValueError
        log = logging.getLogger("job")
        log.addHandler(logging.handlers.BufferingHandler(99))
        def main():
            solver, state, window = Solver(), None, collections.deque(maxlen=20)
            solver.history, rows, callbacks, errors = {"u": []}, [], [], []
            outbox, hooks = queue.Queue(30), []
            for step in range(8):
                outbox.put(new())
                solver.history["u"].append((step, new()))
                Solver.registry[step] = new()
                state = State(state)
                kernel(step), remember(step), window.append(new()), log.error("%s", new())
                rows.append(new()[:4])
                callbacks.append(capture(new()))
                hooks.append(State(None).on_step)
                try: fail()
                except ValueError as error: errors.append(error)
                if step >= 5: sample()
        main()
    """
    rows = last(run(tmp_path, program)[1])
    facts = {
        name: (row["bytes"] // MIB, row["kind"], row.get("function"), row.get("through"))
        for name, row in rows.items()
        if row["arrays"] > 1
    }
    assert facts == {
        "solver.history[...]": (8, "list", "main", None),
        "Solver.registry": (8, "dict", None, None),
        "state.previous": (7, "chain", "main", None),
        "kernel": (8, "cache", None, None),
        "memo": (8, "list", "remember", None),
        "window": (8, "deque", "main", None),
        "log.handlers[...].buffer": (8, "list", None, None),
        "rows": (8, "list", "main", "view"),
        "callbacks": (8, "list", "main", "closure"),
        "hooks": (8, "list", "main", "closure"),
        "errors": (8, "list", "main", "traceback"),
        "outbox.queue": (8, "deque", "main", None),
    }
    assert [rows[name]["bound"] for name in ("window", "kernel", "outbox.queue")] == [20, 99, 30]


def test_what_is_no_array_or_lies_in_no_variable_is_counted(tmp_path):
    program = """
        import asyncio, atexit, datetime, io, polars
        class Run:
            def close(self): pass
        class Record: pass
        async def compute(): return numpy.empty(1 << 17)
        async def main():
            tasks, series, dates, records, buffer = [], [], [], [], io.BytesIO()
            for step in range(9):
                tasks.append(asyncio.ensure_future(compute()))
                await tasks[-1]
                series.append(polars.Series([step]))
                dates.append(datetime.date.today()), records.append(Record())
                buffer.write(bytes(1 << 18))
                atexit.register(Run().close)
                if step in (0, 8): await asyncio.to_thread(sample)
        asyncio.run(main())
    """
    rows = fullest(run(tmp_path, program)[1])
    assert {name: (row["bytes"] // MIB, row.get("unmeasured")) for name, row in rows.items()} == {
        "tasks": (9, None),
        "buffer": (2, None),
        "series": (0, 9),
        "Run()": (0, 8),
    }


def test_a_long_list_keeps_its_size_when_another_has_the_same_arrays(tmp_path):
    program = """
        frames = [numpy.empty(1 << 13) for _ in range(320)]
        copy = [*frames]
        sample()
    """
    [row] = last(run(tmp_path, program)[1]).values()
    assert (row["name"], row["arrays"]) == ("frames", 320)


def test_a_local_variable_is_added_up_over_the_threads(tmp_path):
    program = """
        import threading
        ready, done = threading.Barrier(4), threading.Event()
        def work():
            batch = numpy.empty(1 << 17)
            ready.wait(), done.wait()
        for _ in range(3): threading.Thread(target=work).start()
        ready.wait(), sample(), done.set()
    """
    assert fullest(run(tmp_path, program)[1])["batch"]["bytes"] == 3 * MIB


def test_a_walk_in_a_hurry_estimates_objects_and_chains(tmp_path):
    program = """
        import gc
        class Link:
            def __init__(self, previous): self.u, self.previous = numpy.empty(1 << 10), previous
        class Item:
            def __init__(self): self.u = numpy.empty(1 << 12)
        state, items = None, [Item() for _ in range(100)]
        for _ in range(1000): state = Link(state)
        for it in gc.get_objects():
            if type(it).__name__ == "_Sampler": it._hurry_until = 1000
        del it
        sample()
    """
    rows = last(run(tmp_path, program)[1])
    counts = {name: row["arrays"] for name, row in rows.items()}
    assert counts == {"items": 100, "state.previous": pytest.approx(1000, rel=0.05)}


def test_a_variable_keeps_its_name_while_another_task_runs(tmp_path):
    program = """
        import asyncio
        async def step(store): sample()
        async def main():
            frames = [numpy.empty(1 << 18)]
            await asyncio.ensure_future(step(frames))
        asyncio.run(main())
    """
    assert [*fullest(run(tmp_path, program)[1])] == ["frames"]


def test_a_note_tells_which_parts_of_each_item_are_only_numbers(tmp_path):
    program = """
        import collections, types
        def new(): return numpy.empty(1 << 17)
        Row = collections.namedtuple("Row", "time field")
        objects = [types.SimpleNamespace(loss=1.0, x=[new(), 1.0], field=new()) for _ in range(3)]
        rows = [Row(1.0, None)] + [Row(1.0, new()) for _ in range(3)]
        records = [{"loss": numpy.float64(1), "name": "a", "field": new()} for _ in range(3)]
        arrays, history = [new(), new()], {"loss": [], "field": []}
        for step in range(3):
            history["loss"].append(1.0), history["field"].extend([new()] * (step + 1))
            sample()
    """
    run(tmp_path, program)
    notes = (
        json.loads(it.read_text()) for it in (tmp_path / "run" / hook.VARIABLE_NOTES).iterdir()
    )
    found = {it["name"]: ({*it["numbers_in_items"]}, it["numbers_beside"]) for it in notes}
    expected = {
        "objects": ({"loss"}, []),
        "rows": ({0, "time"}, []),
        "records": ({0, 1}, []),
        "arrays": (set(), []),
        "history[...]": (set(), [0]),
    }
    assert found.items() >= expected.items()


@pytest.mark.parametrize(("last_step", "moment"), [("sample()", "running"), ("1 / 0", "exception")])
def test_results_that_a_library_collects_belong_to_its_call(tmp_path, last_step, moment):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "solvers.py").write_text(
        "def solve(rhs, inputs):\n"
        "    states, pair = [], [inputs[0].copy(), inputs[0].copy()]\n"
        "    for step in range(9): states.append(rhs(step))\n"
    )
    program = f"""
        sys.path.append("site-packages")
        from solvers import solve
        def rhs(step):
            if step == 8: {last_step}
            return numpy.empty(1 << 17)
        inputs = [numpy.empty(1 << 17) for _ in range(6)]
        solve(rhs, inputs)
    """
    rows = last(run(tmp_path, program, code=int(moment == "exception"))[1], moment)
    facts = {
        name: (rows[name]["bytes"] // MIB, rows[name]["kind"]) for name in ("solve()", "inputs")
    }
    assert facts == {"solve()": (8, "call"), "inputs": (6, "list")}


def test_figures_that_pyplot_keeps_are_found(tmp_path):
    program = """
        def part(name, **fields):
            made = type(name, (), {"__module__": "matplotlib.parts"})()
            vars(made).update(fields)
            return made
        def figure():
            axes = part("Axes", _children=[part("Image", _A=numpy.empty(1 << 17))])
            renderer = part("RendererAgg", width=512, height=512)
            canvas = part("Canvas", renderer=renderer, figure=part("Figure", _localaxes=[axes]))
            return part("Manager", canvas=canvas)
        helpers = sys.modules["matplotlib._pylab_helpers"] = type(sys)("helpers")
        helpers.Gcf = type("Gcf", (), {"__module__": "matplotlib"})
        helpers.Gcf.figs = {1: figure(), 2: figure()}
        sample()
    """
    row = last(run(tmp_path, program)[1])["Gcf.figs"]
    assert (row["kind"], row["items"], row["bytes"] // MIB) == ("figures", 2, 4)


@pytest.mark.parametrize("python", pythons())
def test_threads_are_sampled_while_the_main_thread_waits(tmp_path, python):
    program = """
        import threading
        def work():
            time.sleep(0.05)
            kept = bytes(2 << 20)
            sample(), sample()
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        later = bytes(2 << 20)
        sample()
    """
    samples = run(tmp_path, program, python, has_numpy=False)[1]
    names = [row["name"] for sample in samples for row in sample["variables"]]
    assert (names[:2], names[-1]) == (["kept", "kept"], "later")


@pytest.mark.parametrize("python", pythons())
def test_a_forked_worker_is_sampled_once_it_keeps_more(tmp_path, python):
    program = """
        import multiprocessing
        def work():
            kept = []
            while not os.path.exists(f"run/variables_{os.uname().nodename}_{os.getpid()}.jsonl"):
                kept.append(bytes(1 << 19))
                time.sleep(0.02)
            sample()
        worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        worker.start()
        worker.join(60)
        print(worker.pid)
    """
    printed, samples = run(tmp_path, program, python, has_numpy=False)
    assert {(it["pid"], it["variables"][0]["name"]) for it in samples} == {(int(printed), "kept")}


def test_a_child_that_is_forked_during_a_walk_has_its_collector_on(tmp_path):
    program = """
        import gc, signal
        kept, codes = [bytes(2 << 20), [[[] for _ in range(100)] for _ in range(100)]], []
        def alarm(number, frame):
            if not gc.get_threshold()[0] and not codes:
                codes.append(None)
                if not os.fork():
                    os._exit(gc.get_threshold()[0] > 0)
                codes[0] = os.waitstatus_to_exitcode(os.wait()[1])
        signal.signal(signal.SIGALRM, alarm)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        while not codes:
            sample()
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(codes)
    """
    assert run(tmp_path, program, has_numpy=False)[0] == "[1]\n"


def test_long_containers_are_estimated_and_shared_arrays_count_once(tmp_path):
    program = """
        import gc
        many = [numpy.empty(512) for _ in range(5000)]
        def rows():
            return [*numpy.empty((4096, 128))]
        views = rows()
        one_large = {key: numpy.empty(1 << 20 if key == 50 else 1) for key in range(2400)}
        mapped = numpy.memmap("file", mode="w+", shape=8 << 20)
        sample()
    """
    rows = last(run(tmp_path, program)[1])
    sizes = {name: round(row["bytes"] / MIB) for name, row in rows.items()}
    assert sizes == {"many": 20, "views": 4, "one_large": 8}


def test_garbage_is_found_while_the_collector_is_off(tmp_path):
    program = """
        import gc
        gc.disable()
        class Node:
            def __init__(self): self.me, self.u = self, numpy.empty(1 << 17)
        kept = Node()
        for _ in range(6): Node()
        sample()
    """
    rows = last(run(tmp_path, program)[1])
    assert {name: row["arrays"] for name, row in rows.items()} == {"(garbage)": 6, "kept.u": 1}


@pytest.mark.parametrize("python", pythons())
def test_no_code_of_the_programs_runs_and_no_value_is_kept(tmp_path, python):
    program = """
        calls = []
        def spy(name):
            return lambda *arguments: calls.append(name) or 1
        names = "getattr getattribute len iter repr str hash eq sizeof bool getitem contains"
        spies = {f"__{name}__": spy(name) for name in names.split()}
        spies |= {name: property(spy(name)) for name in ("__class__", "__dict__", "base", "nbytes")}
        of_classes = {name: spies[name] for name in ("__hash__", "__eq__", "__getattr__")}
        Meta, array = type("Meta", (type,), of_classes), getattr(numpy, "ndarray", int)
        bases = (object, list, dict, set, tuple, str, Exception, type(sys), array)
        odd = [Meta("Odd", (base,), spies) for base in bases]
        odd = [base.__new__(kind, *[1][: base is bases[-1]]) for kind, base in zip(odd, bases)]
        object.__setattr__(odd[0], "payload", bytes(2 << 20))
        table = {"sec" + "ret".upper(): bytes(2 << 20), 424243: "x" * (1 << 20)}
        globals()["not a name"] = bytes(2 << 20)
        calls.clear()
        sample()
        print(calls)
    """
    printed, samples = run(tmp_path, program, python, has_numpy=python == PYTHON)
    assert printed == "[]\n"
    assert {name: row["bytes"] // MIB for name, row in last(samples).items()} == {
        "odd": 2,
        "table": 3,
    }
    stored = "".join(path.read_text() for path in tmp_path.glob("run/**/*") if path.is_file())
    assert "secRET" not in stored
    assert "not a name" not in stored


@pytest.mark.parametrize("python", pythons())
def test_the_job_cannot_tell(tmp_path, python):
    program = """
        import gc, signal, threading, warnings, weakref
        warnings.simplefilter("error")
        class Block:
            def __init__(self): self.data = bytes(2 << 20)
        def main():
            block = Block()
            reference, before = weakref.ref(block), locals()
            del before["block"]
            later = 1
            sample()
            assert "later" not in before
            del block
            assert reference() is None
        def state():
            handlers = [signal.getsignal(number) for number in range(1, 32)]
            return gc.isenabled(), gc.get_threshold(), threading.active_count(), handlers
        before = state()
        main()
        kept = Block()
        gc.collect()
        gc.disable()
        sample()
        assert gc.collect() == 0
        gc.enable()
        if not os.fork():
            sys.exit()
        os.wait()
        sample()
        assert state() == before
        assert type(numpy.__loader__) is type(numpy.__spec__.loader) is type(__loader__)
    """
    _, samples = run(tmp_path, program, python, has_numpy=False)
    assert samples[0]["variables"][0]["name"] == "block.data"
    assert len({sample["pid"] for sample in samples}) == 1


@pytest.mark.parametrize("python", pythons())
def test_an_exception_of_a_signal_handler_reaches_the_program_through_a_walk(tmp_path, python):
    program = """
        import signal
        kept = [bytes(2 << 20), [[[] for _ in range(100)] for _ in range(100)]]
        sample()
        def alarm(number, frame):
            if "variable_walk" in frame.f_code.co_filename and not hits:
                hits.append(number)
                raise ValueError
        hits, deadline = [], time.time() + 60
        signal.signal(signal.SIGALRM, alarm)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        try:
            while time.time() < deadline and not hits:
                time.sleep(0.001)
        except ValueError:
            print("caught")
        signal.setitimer(signal.ITIMER_REAL, 0)
        sample()
    """
    assert run(tmp_path, program, python, has_numpy=False)[0] == "caught\n"


def test_an_exception_leaves_the_variables_of_its_frames(tmp_path):
    program = """
        def main():
            frames = [bytes(1 << 20) for _ in range(3)]
            raise MemoryError
        main()
    """
    row = last(run(tmp_path, program, has_numpy=False, code=1)[1], "exception")["frames"]
    assert (row["function"], row["items"], row["bytes"] // MIB) == ("main", 3, 3)


def test_the_samples_can_be_turned_off(tmp_path):
    program = "kept = bytes(2 << 20); print(len(os.listdir('/proc/self/task')))"
    assert run(tmp_path, program, has_numpy=False, PROFVIEW_VARIABLES="0") == ("1\n", [])
