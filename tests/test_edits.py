"""The edits that advice shows must compute what the statement did."""

import numpy
import pytest

from profview.edits import Editor


def rewrite(edit: str, text: str, number: int = 1) -> str | None:
    lines = ["import cupynumeric as cn", "import numpy", *text.splitlines()]
    return Editor().rewrite(edit, lines, number + 2)


def outcome(statement: str) -> numpy.ndarray:
    """What a statement leaves in `a`, with NumPy standing in for cuPyNumeric."""
    a, b = numpy.random.default_rng(1).uniform(0.5, 2.0, (2, 4, 6))
    names = {"cn": numpy, "numpy": numpy, "a": a, "b": b, "m": b > 1, "i": numpy.array(2)}
    exec(statement, names)
    return numpy.asarray(names["a"])


@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        ("power", "a = a**2 + b[:, 0:1] ** 3", "a = a * a + b[:, 0:1] * b[:, 0:1] * b[:, 0:1]"),
        ("power", "a = b / a**2", "a = b / (a * a)"),
        ("power", "a = -a**2", "a = -(a * a)"),
        ("power", "a = (a - b) ** 2", "a = cn.square(a - b)"),
        ("power", "a = (a + b) ** -1.5", "a = 1 / ((_x := (a + b)) * cn.sqrt(_x))"),
        ("power", "a = cn.power(a, 1 / 2)", "a = cn.sqrt(a)"),
        ("power", "a = (a**2 + b**2) ** 0.5", "a = cn.sqrt(a * a + b * b)"),
        ("power", "a = 2**b", "a = cn.exp2(b)"),
        ("power", "a **= 2", "a *= a"),
        ("power", "b = b + 1; a = a**-1", "a = 1 / a"),
        ("masked_assignment", "a[m] = b[m] ** 2 + 1", "a[...] = cn.where(m, b * b + 1, a)"),
        ("masked_assignment", "a[a > 1] -= b[a > 1]", "a[...] = cn.where(a > 1, a - b, a)"),
        ("int_index", "a[i, :] = 2 * b[i]", "a[int(i), :] = 2 * b[int(i)]"),
        (
            "copy_attached",
            "a = cn.asarray(numpy.asarray(b))",
            "a = cn.asarray(numpy.asarray(b)).copy()",
        ),
        ("copy_read", "a = numpy.asarray(b).max()", "a = numpy.asarray(b.copy()).max()"),
        ("drop_copy", "a = a.copy() + cn.copy(b)", "a = a + b"),
    ],
)
def test_an_edit_computes_the_same(edit: str, before: str, after: str) -> None:
    assert rewrite(edit, before) == after
    numpy.testing.assert_allclose(outcome(after), outcome(before))


@pytest.mark.parametrize(
    ("edit", "text"),
    [
        ("power", "a = a**gamma"),
        ("power", "a = a**1.7"),
        ("power", "a = a**12 + 3**2"),
        ("masked_assignment", "a[m] = b[m] - b[m].mean()"),
        ("masked_assignment", "a[m] = values"),
        ("masked_assignment", "a[:, m] = b[:, m]"),
        ("int_index", "a[i, j] = 0"),
        ("int_index", "a[i, labels[i]] = 1"),
        ("int_index", "b = a[(i + 1) % n, j]"),
        ("find_import", "mesh = build()"),
    ],
)
def test_no_edit_is_given_that_might_compute_something_else(edit: str, text: str) -> None:
    assert rewrite(edit, text) == ""


def test_the_counter_of_a_range_is_not_the_index_to_convert() -> None:
    text = "for i in range(9):\n    a[i + 1, labels[i]] = 1"
    assert rewrite("int_index", text, 2) == "a[i + 1, int(labels[i])] = 1"


def test_an_edit_is_of_the_whole_statement_and_of_a_loop_only_of_its_test() -> None:
    text = "while (a**2).max() > 1:\n    a = (b**2\n         + 1)\n    import os"
    edits = [rewrite("power", text, number) for number in (1, 2, 3, 4)]
    assert edits == ["(a * a).max() > 1", "a = b * b + 1", "a = b * b + 1", ""]
    assert rewrite("find_import", text, 4) == "import os"


@pytest.mark.parametrize("text", ["a = (", "a = '\0'", "a = " + "(" * 500 + "b" + ")" * 500])
def test_a_file_that_is_not_python_gives_no_answer(text: str) -> None:
    assert rewrite("power", text) is None
