"""The lines that fill, read and trim a variable. A comment on a line says what is expected."""

import ast
import re
import textwrap

import pytest

from profview.record import variable_uses
from profview.record.program_source import Program
from profview.record.variable_roles import Variable

FRAMES = Variable("frames", "list", None, "a.py", None)
CASES = {
    "only its length and one item are used": (
        FRAMES,
        """
        frames = []  # unread
        frames.append(first)
        for step in steps:
            frames.append(u)  # fill
        print(len(frames), frames[-1].mean(), sum(it.nbytes for it in frames))
        """,
    ),
    "read whole, and trimmed": (
        FRAMES,
        """
        for step in steps:
            frames += [u]  # fill
            frames.remove(done)  # trim
        save(stack(frames))  # read
        """,
    ),
    "an item by a variable index may be any": (
        FRAMES,
        """
        for step in steps:
            frames[step] = frames[step - lag]  # fill
        """,
    ),
    "a local variable of the same name is another": (
        FRAMES,
        """
        def other():  # unread
            frames = []
            frames.append(1)
            return stack(frames)
        def keep(u):
            frames.append(u)  # fill
        """,
    ),
    "it is returned in a tuple, and read under another name": (
        Variable("frames", "list", None, "a.py", "run"),
        """
        def run():
            frames = []
            for step in steps:
                frames.append(u)  # fill
            return u, frames
        def main():
            last, movie = run()
            save(stack(movie))  # read
            show(last)
        main()
        """,
    ),
    "it is returned in a dict, of which another item is read": (
        Variable("frames", "list", None, "a.py", "run"),
        """
        def run():
            frames = []
            for step in steps:
                frames.append(u)  # fill
            return {"last": u, "frames": frames}
        result = run()
        show(result["last"], len(result["frames"]))
        """,
    ),
    "a function that nothing calls reads nothing, unless a library may call it": (
        FRAMES,
        """
        class Writer(Thread):
            def run(self):
                save(stack(frames))  # read
        def result():
            return stack(frames)
        for step in steps:
            frames.append(u)  # fill
        """,
    ),
    "pyplot's figures": (
        Variable("Gcf.figs", "figures", None, None, None),
        """
        overview = plt.figure()
        for step in steps:
            fig, ax = plt.subplots()  # fill
            ax.figure.savefig(name)
        """,
    ),
    "a helper fills its argument": (
        FRAMES,
        """
        def keep(store, u):
            store.append(u)
        while True:  # unread
            keep(frames, u)  # fill
        """,
    ),
    "an attribute, beside a number and another class's": (
        Variable("solver.history[...]", "list", "Solver", "a.py", None),
        """
        class Plot:
            def draw(self):
                self.history.append(line)
        class Solver:
            def __init__(self):
                self.history["u"].append(start)
            def step(self):
                self.history["loss"].append(float(loss))
                self.history["u"].append(u)  # fill
        """,
    ),
    "a library's attribute": (
        Variable("log.handlers[...].buffer", "list", "Handler", "a.py", None),
        """
        log.setLevel(1)
        for step in steps:
            log.debug("%s", u)  # fill
        """,
    ),
    "a library's call": (
        Variable("solve_ivp()", "call", None, "a.py", "main"),
        """
        from scipy.integrate import solve_ivp
        warm_up = solve_ivp(rhs, (0, 1), u)
        def main():
            solution = solve_ivp(rhs, (0, 60), u)  # fill
        """,
    ),
    "a lambda": (
        Variable("seen", "list", None, "a.py", None),
        """
        seen.append(first)  # unread
        layer.register_forward_hook(lambda _, inputs, output: seen.append(output))  # fill
        """,
    ),
    "an object that is saved whole": (
        Variable("run.iterates", "list", "Run", "a.py", None),
        """
        class Run:
            def __call__(self, u):
                self.iterates.append(u)  # fill
            def save(self, file):
                pickle.dump(self, file)  # read
        class Settings:
            def save(self, file):
                pickle.dump(self, file)
        run.save(file)
        json.dump(options, file)
        """,
    ),
    "an attribute that is got by its name": (
        Variable("self.trace[...]", "list", "Sampler", "a.py", "Sampler.sample"),
        """
        for step in steps:
            sampler.trace[name].append(u)  # fill
        def summary(attribute="trace"):
            return [mean(draws) for draws in getattr(sampler, attribute).values()]  # read
        print(summary(), getattr(sampler, "seed", 0))
        print(len(getattr(sampler, "trace")))
        """,
    ),
    "a dataclass takes it, and its field is read": (
        Variable("frames", "list", None, "a.py", "run"),
        """
        @dataclass
        class Result:
            last: float
            movie: list
        def run():
            frames = []
            for step in steps:
                frames.append(u)  # fill
            return Result(u, frames)
        save(stack(run().movie))  # read
        """,
    ),
    "the lists of numbers beside it are read": (
        Variable("history[...]", "list", None, "a.py", None, (), [0]),
        """
        history = {"loss": [], "u": []}  # unread
        for step in steps:
            history["loss"].append(loss)
            history["u"].append(u)  # fill
        plot(history["loss"])
        """,
    ),
    "a library's model is used after the loop": (
        Variable("model.estimators_", "list", "Forest", "a.py", None),
        """
        model.set_params(depth=3)
        for step in steps:
            model.fit(x, y)  # fill
        print(model.score(x, y))  # read
        """,
    ),
    "a library's object is filled and used in other functions": (
        Variable("graph", "object", None, "a.py", None),
        """
        def grow(): graph.add_edges_from(edges)  # fill
        def report(): print(components(graph))  # read
        for step in steps:
            grow()
        report()
        """,
    ),
    "a library's object is only closed after the loop": (
        Variable("stack", "object", None, "a.py", None),
        """
        for step in steps:
            stack.enter_context(granule)  # fill
        stack.close()
        """,
    ),
    "a buffer is handed to its writer, and read after the loop": (
        Variable("buffer", "object", None, "a.py", None),
        """
        writer = csv.writer(buffer)
        for step in steps:
            writer.writerow(row)
        file.write(buffer.getvalue())  # read
        """,
    ),
    "a buffer is only handed to its writer": (
        Variable("buffer", "object", None, "a.py", None),
        """
        handler = StreamHandler(buffer)
        for step in steps:
            log.info(row)
        print(buffer.tell())
        """,
    ),
    "a library's mapping": (
        Variable("interp.TABLE.data", "dict", "WeakKeyDictionary", "a.py", None),
        """
        def table(mesh):
            if mesh not in TABLE:
                TABLE[mesh] = Table(mesh)  # fill
            return TABLE[mesh]
        """,
    ),
    "a chain is followed back": (
        Variable("state.previous", "chain", "State", "a.py", None),
        """
        class State: ...
        while state:
            total += state.u
            state = state.previous  # read
        while state.previous:
            state = state.previous
        for step in steps:
            tail.previous = State(tail.u)  # fill
            tail = tail.previous
        """,
    ),
    "a chain gets a new head": (
        Variable("total.parents", "chain", "Tensor", "a.py", None),
        """
        class Tensor:
            def __add__(self, other): return Tensor(self, other)
            def __neg__(self): return Tensor(self)
            def backward(self):
                for parent in self.parents: parent.backward()
        for step in steps:
            total = total + loss  # fill
        """,
    ),
    "a chain is run from its head after the loop": (
        Variable("total.parents", "chain", "Tensor", "a.py", None),
        """
        class Tensor:
            def backward(self):
                for parent in self.parents: parent.backward()  # read
        for step in steps:
            total = total + loss  # fill
        total.backward()
        """,
    ),
    "one of a library's methods is named after the attribute": (
        Variable("log.filters", "list", "Logger", "a.py", None),
        """
        for step in steps:
            log.addFilter(run.stamp)  # fill
            log.info(step)
        """,
    ),
    "no line fills it, and one sets it": (
        FRAMES,
        """
        frames = [pool.submit(work, it) for it in steps]  # make
        for done in as_completed(frames): use(done.result())
        """,
    ),
    "objects that no variable leads to": (
        Variable("Run()", "class", None, None, None),
        """
        first = Run()
        for step in steps:
            Run().go()  # fill
        """,
    ),
    "objects that hand a library their method": (
        Variable("Run()", "class", None, None, None),
        """
        class Run:
            def __init__(self):
                atexit.register(self.close)  # fill
                show(self.grid)
            def close(self): ...
        for step in steps:
            Run().go()
        """,
    ),
    "a cache": (
        Variable("kernel", "cache", None, "a.py", None),
        """
        @functools.cache  # fill
        def kernel(t): ...
        """,
    ),
}


def uses(variable, text):
    program = Program()
    program.add("a.py", ast.parse(textwrap.dedent(text)))
    return [*variable_uses.uses(program, variable)]


@pytest.mark.parametrize("name", CASES)
def test_uses(name):
    variable, text = CASES[name]
    marks = [(re.search(r"# (\w+)$", line), at) for at, line in enumerate(text.split("\n"), 1)]
    expected = {(mark[1], None if mark[1] == "unread" else at) for mark, at in marks if mark}
    assert {
        (role, stack[-1][1] if stack else None) for role, stack in uses(variable, text)
    } == expected


@pytest.mark.parametrize(
    ("line", "numbers", "is_read"),
    [
        ("mean(frames[burn_in:])", [], True),
        ("stack(frames[::10])", [], True),
        ("stack(frames + [u])", [], True),
        ("mean(frames[-10:])", [], False),
        ("mean(frames[n - 10:])", [], False),
        ("mean(frames[:3])", [], False),
        ("for i in range(n - 1, -1, -1): use(frames[i])", [], True),
        ("sum(frames[n - j] * w[j] for j in range(n))", [], True),
        ("sum(frames[n - j] * w[j] for j in range(order))", [], False),
        ("sum(frames[-j] * w[j] for j in range(3))", [], False),
        ("sum(frames[j] for j in range(n - 3, n))", [], False),
        ("for i in range(n): keep(); use(frames[i])", [], False),
        ("for i in range(3): use(frames[-1 - i])", [], False),
        ("list(frames.values())[-1]", [], False),
        ("for it in as_completed(frames): use(frames[it])", [], False),
        ("next(reversed(frames))", [], False),
        ("stack(list(frames.values()))", [], True),
        ("for times, fields in zip(*frames): use(fields)", [0], True),
        ("for it in frames: it *= 2", [], True),
        ("[it.loss for it in frames]", [], True),
        ("[it.loss for it in frames]", ["loss"], False),
        ("[it.field.max() for it in frames]", ["loss"], True),
        ("[it.energy() for it in frames]", ["loss"], True),
        ("for i, it in enumerate(frames): use(i, it.loss)", ["loss"], False),
        ("for t, it in zip(times, frames): use(t, it)", ["loss"], True),
        ("for key, it in frames.items(): use(key, it.loss)", ["loss"], False),
        ("min(frames, key=lambda it: it.loss)", ["loss"], False),
        ("min(frames, key=lambda it: norm(it.field))", ["loss"], True),
        ("for it in sorted(frames, key=lambda it: it.field[0]): use(it.loss)", ["loss"], True),
        ("for *rest, t in frames: use(rest)", [0], True),
        ("for t, u in frames: use(t)", [0], False),
        ("for t, u in frames: use(u)", [0], True),
        ("[it[0] for it in frames]", [0], False),
        ("[it['t'] for it in frames]", [0], False),
        ("[it['u'] for it in frames]", [0], True),
        ("[it['other'] for it in frames]", [0], True),
    ],
)
def test_a_read_needs_the_arrays_of_all_items(line, numbers, is_read):
    text = f"def keep(): frames.append({{'t': t, 'u': u}})\n{line}"
    assert ("read" in dict(uses(FRAMES._replace(numbers_in_items=numbers), text))) == is_read


@pytest.mark.parametrize(
    ("line", "is_bound"),
    [
        ("if len(frames) > most: frames.pop(0)", True),
        ("frames = frames[-8:]", True),
        ("del frames[:-most]", True),
        ("frames.pop(step - lag, None)", True),
        ("if step % 500 == 0: frames.clear()", True),
        ("if step % 500 == 0: frames = []", True),
        ("keep(frames)\ndef keep(x):\n x.append(u)\n if len(x) > 8: x.pop(0)", True),
        ("if len(others) > most: frames.pop(0)", False),
        ("if is_done: del frames[step]", False),
    ],
)
def test_a_trim_is_a_bound_if_it_keeps_only_so_many_items(line, is_bound):
    roles = {role for role, _ in uses(FRAMES, f"for step in steps:\n frames.append(u)\n {line}")}
    assert ("trim" in roles, "bound" in roles) == (True, is_bound)


@pytest.mark.parametrize(("key", "is_bound"), [("step % 64", True), ("'u%d' % step", False)])
def test_keys_that_come_round_again_are_a_bound(key, is_bound):
    roles = {role for role, _ in uses(FRAMES, f"for step in steps: frames[{key}] = u")}
    assert ("bound" in roles) == is_bound


@pytest.mark.parametrize(
    ("line", "is_unread"),
    [
        ("frames = deque()", True),
        ("frames = results.setdefault('u', [])", False),
        ("frames = results['u'] = []", False),
        ("for key, frames in results.items(): pass", False),
        ("from a import frames as movie", False),
        ("def show(frames=frames): pass", False),
        ("save(**globals())", False),
        ("kernel = frames.setdefault(key, make(key))", False),
    ],
)
def test_a_variable_that_may_have_another_name_is_not_surely_unread(line, is_unread):
    found = dict(uses(FRAMES, f"{line}\nfor step in steps: frames.append(u)"))
    assert ("unread" in found) == is_unread


def test_a_search_ends_at_its_deadline():
    program = Program()
    program.add("a.py", ast.parse("for step in steps: frames.append(u)"))
    program.deadline = 0
    with pytest.raises(TimeoutError):
        [*variable_uses.uses(program, FRAMES)]


def test_a_stack_goes_on_while_a_function_has_one_caller():
    text = """
        def keep(): frames.append(u)
        def step(): keep()
        step(), step()
    """
    assert uses(FRAMES, text)[0] == ("fill", [("a.py", 3, "step"), ("a.py", 2, "keep")])
