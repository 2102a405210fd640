"""The lines that fill, read and trim a variable. A comment on a line says what is expected."""

import ast
import re
import textwrap

import pytest

from profview.record.variable_uses import Program, Variable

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
    return [*program.uses(variable)]


@pytest.mark.parametrize("name", CASES)
def test_uses(name):
    variable, text = CASES[name]
    marks = [(re.search(r"# (\w+)$", line), at) for at, line in enumerate(text.split("\n"), 1)]
    expected = {(mark[1], None if mark[1] == "unread" else at) for mark, at in marks if mark}
    assert {
        (role, stack[-1][1] if stack else None) for role, stack in uses(variable, text)
    } == expected


@pytest.mark.parametrize(
    ("line", "is_bound"),
    [
        ("if len(frames) > most: frames.pop(0)", True),
        ("frames = frames[-8:]", True),
        ("del frames[:-most]", True),
        ("frames.pop(step - lag, None)", True),
        ("if step % 500 == 0: frames.clear()", True),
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


def test_a_stack_goes_on_while_a_function_has_one_caller():
    text = """
        def keep(): frames.append(u)
        def step(): keep()
        step(), step()
    """
    assert uses(FRAMES, text)[0] == ("fill", [("a.py", 3, "step"), ("a.py", 2, "keep")])
