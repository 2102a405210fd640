"""Rewrites a statement of the program as a finding advises, so that the advice can show the edit.

The core names each edit in `rules/edits.rs`. An edit is given only where the new statement
computes the same as the old one.
"""

import ast
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

# A higher power is little faster as a product.
MAX_EXPONENT = 8
LIBRARIES = ("cupynumeric", "cunumeric")


class Statement(NamedTuple):
    """A simple statement, or the expression that heads a compound one."""

    node: ast.AST
    library: str
    """What the file calls cuPyNumeric."""
    counters: frozenset[str] = frozenset()
    """The variables of the loops over a `range` around it, which are Python numbers."""


Replace = Callable[[ast.AST, Statement], ast.expr | None]


def _replaced(statement: Statement, replace: Replace) -> ast.AST | None:
    """A copy of the statement with its expressions replaced, innermost first, if any is."""
    found = False

    class Replacer(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            nonlocal found
            new = replace(self.generic_visit(node), statement)
            found |= new is not None
            return new or node

    text = ast.unparse(statement.node)
    is_expression = isinstance(statement.node, ast.expr)
    copy = Replacer().visit(ast.parse(text, mode="eval" if is_expression else "exec"))
    return copy if found else None


def _expression(template: str, *parts: ast.expr | str) -> ast.expr:
    texts = [part if isinstance(part, str) else f"({ast.unparse(part)})" for part in parts]
    return ast.parse(template.format(*texts), mode="eval").body


def _called(node: ast.AST) -> str | None:
    """The last word of the function that `node` calls."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


def _number(node: ast.expr) -> float | None:
    """The value of a number, or of a sum or quotient of numbers such as `-3 / 2`."""
    match node:
        case ast.Constant(value=int() | float() as value) if abs(value) < 1e6:
            return float(value)
        case ast.UnaryOp(op=ast.USub(), operand=operand) if (inner := _number(operand)) is not None:
            return -inner
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            top, bottom = _number(left), _number(right)
            return top / bottom if top is not None and bottom else None
    return None


def _is_cheap(node: ast.expr) -> bool:
    """Whether it launches nothing, so that it may be written twice."""
    match node:
        case ast.Attribute(value=value):
            return _is_cheap(value)
        case ast.Subscript(value=value, slice=index):
            parts = index.elts if isinstance(index, ast.Tuple) else [index]
            return _is_cheap(value) and all(
                isinstance(it, ast.Slice | ast.Constant) for it in parts
            )
    return isinstance(node, ast.Name)


def _power(node: ast.AST, statement: Statement) -> ast.expr | None:
    match node:
        case ast.BinOp(left=base, op=ast.Pow(), right=exponent):
            pass
        case ast.Call(args=[base, exponent], keywords=[]) if _called(node) == "power":
            pass
        case _:
            return None
    value = _number(exponent)
    if value is None and _number(base) == 2:
        return _expression("{1}.exp2({0})", exponent, statement.library)
    if not value or abs(value) > MAX_EXPONENT or (2 * value) % 1 or _number(base) is not None:
        return None
    whole, has_root = divmod(abs(value), 1)
    if _is_cheap(base):
        factors = ["{0}"] * int(whole) + ["{1}.sqrt({0})"] * bool(has_root)
        product = " * ".join(factors)
    elif abs(value) in (0.5, 1, 2, 4):
        # An expression must be computed only once.
        forms = {
            0.5: "{1}.sqrt({0})",
            1: "{0}",
            2: "{1}.square({0})",
            4: "{1}.square({1}.square({0}))",
        }
        product = forms[abs(value)]
    else:
        factors = ["_x"] * int(whole) + ["{1}.sqrt(_x)"] * bool(has_root)
        product = " * ".join(["(_x := {0})", *factors[1:]])
    if value == 1:
        return None
    return _expression(product if value > 0 else f"1 / ({product})", base, statement.library)


def power(statement: Statement) -> ast.AST | None:
    """`x * x` for `x**2`, and `sqrt(x)` for `x**0.5`."""
    match statement.node:
        case ast.AugAssign(target=array, op=ast.Pow(), value=exponent) if _number(exponent) == 2:
            return ast.AugAssign(array, ast.Mult(), array) if _is_cheap(array) else None
    return _replaced(statement, _power)


def masked_assignment(statement: Statement) -> ast.AST | None:
    """`a[...] = where(m, b + 1, a)` for `a[m] = b[m] + 1`."""
    match statement.node:
        case ast.Assign(targets=[ast.Subscript(value=array, slice=mask)], value=value):
            pass
        case ast.AugAssign(target=ast.Subscript(value=array, slice=mask) as old, op=op, value=part):
            value = ast.BinOp(old, op, part)
        case _:
            return None
    # The core has seen that the index is a mask of the array's own shape.
    if not _is_cheap(array) or not isinstance(
        mask, ast.Name | ast.Compare | ast.UnaryOp | ast.BinOp
    ):
        return None

    def whole(node: ast.AST, _: Statement) -> ast.expr | None:
        is_selection = isinstance(node, ast.Subscript) and ast.dump(node.slice) == ast.dump(mask)
        return node.value if isinstance(node, ast.Subscript) and is_selection else None

    selected = Statement(value, statement.library)
    new = _replaced(selected, whole)
    if not isinstance(new, ast.Expression) or any(map(_reduces, ast.walk(value))):
        return None
    # A power of the whole array would cost more than the indexing did.
    simpler = power(Statement(new.body, statement.library))
    body = simpler.body if isinstance(simpler, ast.Expression) else new.body
    call = _expression("{}.where({}, {}, {})", statement.library, mask, body, array)
    return ast.parse(f"{ast.unparse(array)}[...] = {ast.unparse(call)}")


def _reduces(node: ast.AST) -> bool:
    """Whether it calls anything that is not known to work element by element."""
    known = {
        "abs",
        "sqrt",
        "exp",
        "log",
        "sin",
        "cos",
        "tanh",
        "square",
        "maximum",
        "minimum",
        "power",
    }
    return isinstance(node, ast.Call) and _called(node) not in known


def int_index(statement: Statement) -> ast.AST | None:
    """`a[int(i), :]` for `a[i, :]`, if only one index can be the array."""

    def indexes(node: ast.AST) -> list[ast.expr]:
        if not isinstance(node, ast.Subscript):
            return []
        return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]

    def may_be_array(index: ast.expr) -> bool:
        return not isinstance(index, ast.Slice) and any(
            isinstance(part, ast.Name) and part.id not in statement.counters
            for part in ast.walk(index)
        )

    found = [index for node in ast.walk(statement.node) for index in indexes(node)]
    if len({ast.dump(index) for index in found if may_be_array(index)}) != 1:
        return None

    def convert(node: ast.AST, _: Statement) -> ast.expr | None:
        if not isinstance(node, ast.Subscript):
            return None
        old = indexes(node)
        new = [_expression("int({})", it) if may_be_array(it) else it for it in old]
        index = ast.Tuple(new, ast.Load()) if isinstance(node.slice, ast.Tuple) else new[0]
        return ast.Subscript(node.value, index, node.ctx) if new != old else None

    return _replaced(statement, convert)


def _copy_attached(node: ast.AST, statement: Statement) -> ast.expr | None:
    is_call = isinstance(node, ast.Call) and _called(node) in ("asarray", "array")
    if (
        is_call
        and isinstance(node, ast.Call)
        and ast.unparse(node).startswith(f"{statement.library}.")
    ):
        return _expression("{}.copy()", node)
    return None


def _copy_read(node: ast.AST, statement: Statement) -> ast.expr | None:
    match node:
        case ast.Call(
            func=ast.Attribute(value=ast.Name(id=module), attr="asarray" | "array"), args=[array]
        ) if module != statement.library:
            return ast.Call(node.func, [_expression("{}.copy()", array)], node.keywords)
        case ast.Call(
            func=ast.Attribute(value=array, attr="tolist" | "__array__" as method), args=[]
        ):
            return _expression("{}.copy().{}()", array, method)
    return None


def _drop_copy(node: ast.AST, statement: Statement) -> ast.expr | None:
    match node:
        case ast.Call(func=ast.Attribute(value=array, attr="copy"), args=[], keywords=[]):
            return array
        case ast.Call(
            func=ast.Attribute(value=ast.Name(id=statement.library), attr="copy"), args=[array]
        ):
            return array
    return None


def find_import(statement: Statement) -> ast.AST | None:
    """The statement itself, if it is an import."""
    return statement.node if isinstance(statement.node, ast.Import | ast.ImportFrom) else None


EDITS: dict[str, Callable[[Statement], ast.AST | None]] = {
    "whole_power": power,
    "power": power,
    "masked_assignment": masked_assignment,
    "int_index": int_index,
    "copy_attached": lambda statement: _replaced(statement, _copy_attached),
    "copy_read": lambda statement: _replaced(statement, _copy_read),
    "drop_copy": lambda statement: _replaced(statement, _drop_copy),
    "find_import": find_import,
}


def _library(tree: ast.Module) -> str:
    """The name under which a file imports cuPyNumeric, or else NumPy, which may stand for it."""
    imports = [name for it in ast.walk(tree) if isinstance(it, ast.Import) for name in it.names]
    for wanted in (LIBRARIES, ("numpy",)):
        if names := [name.asname or name.name for name in imports if name.name in wanted]:
            return names[0]
    return "np"


def _counters(tree: ast.Module, number: int) -> frozenset[str]:
    """The variables of the loops over a `range` that a line is in."""
    return frozenset(
        loop.target.id
        for loop in ast.walk(tree)
        if isinstance(loop, ast.For)
        and isinstance(loop.target, ast.Name)
        and _called(loop.iter) == "range"
        and loop.lineno <= number <= (loop.end_lineno or 0)
    )


def _statements_at(tree: ast.Module, number: int) -> Iterator[ast.AST]:
    """The statements on a line. Of an `if` or a loop, that is only its own expression."""
    for statement in ast.walk(tree):
        if isinstance(statement, ast.stmt):
            header = getattr(statement, "test", None) or getattr(statement, "iter", None)
            is_compound = hasattr(statement, "body") or isinstance(statement, ast.Match)
            node = header if is_compound else statement
            if node and node.lineno <= number <= (node.end_lineno or 0):
                yield node


class Editor:
    """Rewrites statements, and parses each file only once."""

    def __init__(self) -> None:
        self._trees: dict[int, ast.Module | None] = {}

    def rewrite(self, edit: str, lines: Sequence[str], number: int) -> str | None:
        """The statement at a line of a file after an edit.

        It is empty if the edit does not apply, and None if the file is not Python that we can read.
        """
        try:
            if id(lines) not in self._trees:
                self._trees[id(lines)] = None
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    self._trees[id(lines)] = ast.parse("\n".join(lines))
            if (tree := self._trees[id(lines)]) is None:
                return None
            context = _library(tree), _counters(tree, number)
            edited = (EDITS[edit](Statement(it, *context)) for it in _statements_at(tree, number))
            return next(map(ast.unparse, filter(None, edited)), "")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
