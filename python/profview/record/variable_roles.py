"""What one place in the source does with a variable: fill it, read all of it, or trim it.

`numpy.stack(results)` needs every item whole. `len(results)` and `results[-1]` do not, and nor does
`[it.loss for it in results]` if the arrays are in `it.field`. What fits none of these has no role.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from profview.record.program_source import Program, last_name

FILL, MAKE, READ, TRIM, BOUND, UNREAD = "fill", "make", "read", "trim", "bound", "unread"
_ADDING = {
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault"),
    *("put", "put_nowait", "heappush", "insort"),
}
_REMOVING = {"pop", "popleft", "popitem", "remove", "discard", "clear", "heappop", "cache_clear"}
# These need no more of a container, or of an array, than its size.
_SIZING = {"len", "type", "id", "isinstance", "bool", "getsizeof"}
_SIZES = {"nbytes", "shape", "size", "ndim", "dtype", "itemsize", "cache_info"}
_SIZES |= {"numel", "nelement", "element_size"}
# These take a whole container, and are no sign that all of it is needed at once.
_NOT_READING = {"print", "as_completed", "wait", "next"}
# These give the same items.
_COPYING = {"list", "tuple", "reversed", "sorted", "iter", "tqdm"}
_NUMBERS = {"float", "int", "len", "item", "time", "perf_counter", "round"}
_NEW = {"list", "dict", "set", "deque", "defaultdict", "OrderedDict"}
_LITERALS = ast.List | ast.Dict | ast.Set | ast.Tuple | ast.Constant | ast.ListComp | ast.DictComp
_MAX_DEPTH = 2

_Loop = ast.For | ast.AsyncFor | ast.comprehension


class Variable(NamedTuple):
    """As the hook describes it."""

    name: str
    kind: str
    owner: str | None
    """The class that has the last attribute of its name."""
    file: str | None
    function: str | None
    numbers_in_items: Sequence[int | str] = ()
    """The attributes and positions in each item that have only numbers, and not the arrays."""
    numbers_beside: Sequence[int | str] = ()
    """If it is an item of a short tuple or dict, the positions there that have only numbers."""


class Roles:
    """Tells the role of each place of one variable."""

    def __init__(self, program: Program, variable: Variable, places: list[ast.expr]) -> None:
        self._program, self._parents, self._variable = program, program.parents, variable
        # The items of `history` are the lists that are `history[...]`, whatever is in those.
        self._levels = re.split(r"\.\w", variable.name)[-1].count("[")
        self._numbers = () if self._levels else variable.numbers_in_items
        self._filling: set[ast.AST] = set()
        fills = program.leading_to(place for place in places if self.of(place) == FILL)
        self._filling = {loop for place in fills for loop in program.loops(place)}

    def of(self, place: ast.expr, depth: int = 0) -> str | None:
        """FILL, READ or TRIM; UNREAD if it needs at most one item; None if that is not clear."""
        if isinstance(getattr(place, "ctx", None), ast.Store):
            return self._role_of_assignment(place, self._parents[place])
        node, outer, keys = place, self._parents[place], []
        while isinstance(outer, ast.Subscript) and outer.value is node:
            if not isinstance(outer.ctx, ast.Load):
                return FILL if isinstance(outer.ctx, ast.Store) else TRIM
            keys.append(outer)
            node, outer = outer, self._parents[outer]
        if isinstance(outer, ast.Attribute) and outer.attr in _ADDING | _REMOVING:
            return FILL if outer.attr in _ADDING else TRIM
        # The first keys of `history[...]` only lead to the variable.
        levels = 0 if depth else self._levels
        if any(self._is_at(it, self._variable.numbers_beside) for it in keys[levels - 1 : levels]):
            return UNREAD
        for key in keys[levels:]:
            if self._takes_each(key):
                return self._role_of_items([key])
            if not _takes_most(key.slice):
                return UNREAD if _is_number(key.slice) else None
        return self._role_of_whole(node, depth)

    def _role_of_assignment(self, target: ast.expr, statement: ast.AST) -> str | None:
        """`x += ...` and `x = stack([x, ...])` fill it, and `x = x[-8:]` trims it."""
        if isinstance(statement, ast.AugAssign):
            return FILL
        value, name = getattr(statement, "value", None), last_name(target)
        if value is None or len(getattr(statement, "targets", ())) > 1:
            return None
        if isinstance(value, ast.Subscript) and last_name(value.value) == name:
            return TRIM
        if any(last_name(node) == name for node in ast.walk(value)):
            return TRIM if isinstance(value, ast.ListComp | ast.DictComp) else FILL
        # Anything but a new container may go on under its other name.
        if not (isinstance(value, _LITERALS) or last_name(getattr(value, "func", target)) in _NEW):
            return None
        is_now_and_then = isinstance(self._parents[statement], ast.If)
        return (
            TRIM if is_now_and_then and self._filling & {*self._program.loops(target)} else UNREAD
        )

    def _role_of_whole(self, node: ast.AST, depth: int) -> str | None:
        match outer := self._parents[node]:
            case ast.Attribute(attr="values" | "items" | "copy"):
                return self._role_of_whole(self._parents[outer], depth)
            case ast.Attribute():
                return UNREAD if outer.attr in _SIZES else None
            case ast.For() | ast.AsyncFor() | ast.comprehension() if outer.iter is node:
                # A loop over a dict gets only its keys.
                if self._variable.kind == "dict" and not isinstance(node, ast.Call):
                    return None
                return self._role_of_loop(outer, outer.target)
            case ast.Call() if outer.func is not node:
                return self._role_of_argument(node, outer, depth)
            case ast.Starred() if isinstance(self._parents[outer], ast.Call):
                return None if last_name(self._parents[outer].func) in _NOT_READING else READ  # type: ignore[attr-defined]
            case ast.BinOp() | ast.keyword():
                call = self._parents[outer]
                if isinstance(call, ast.Call) and call.func is not outer:
                    return self._role_of_argument(outer, call, depth)
        return None

    def _role_of_argument(self, argument: ast.AST, call: ast.Call, depth: int) -> str | None:
        name, outer = last_name(call.func), self._parents[call]
        if name in _SIZING:
            return UNREAD
        if name in ("heappush", "insort", "heappop"):
            return FILL if name in _ADDING else TRIM
        keys = [it.value for it in call.keywords if it.arg == "key"]
        if name in ("min", "max", "sorted") and any(map(self._may_read, keys)):
            return READ
        if isinstance(outer, _Loop) and name in _COPYING:
            return self._role_of_loop(outer, outer.target)
        if isinstance(outer, ast.Subscript | ast.Call) and name in _COPYING:
            return self.of(call, depth + 1)
        if isinstance(outer, _Loop) and name in ("enumerate", "zip") and argument in call.args:
            targets = getattr(outer.target, "elts", [])[
                call.args.index(argument) + (name != "zip") :
            ]
            return self._role_of_loop(outer, targets[0]) if targets else READ
        # To choose the best of many needs only that one.
        if name in ("min", "max") and keys:
            return None
        function, parameters = self._program.callee(call)
        if not function:
            return None if parameters or name in _NOT_READING | _ADDING else READ
        given: dict[ast.AST, str] = dict(zip(call.args, parameters, strict=False))
        parameter = argument.arg if isinstance(argument, ast.keyword) else given.get(argument)
        inside = (
            it for it in ast.walk(function) if isinstance(it, ast.Name) and it.id == parameter
        )
        roles = {self.of(it, depth + 1) for it in inside if depth < _MAX_DEPTH}
        return next((role for role in (FILL, TRIM, READ) if role in roles), None)

    def _may_read(self, key: ast.expr) -> bool:
        """Whether a function by which the items are ordered may need their arrays."""
        if not isinstance(key, ast.Lambda):
            return True
        return self._role_of_names(key, {it.arg for it in key.args.args}) == READ

    def _role_of_loop(self, loop: _Loop, target: ast.expr) -> str:
        """What a loop over all items does, which calls each `target`."""
        if isinstance(loop.iter, ast.Call) and last_name(loop.iter.func) == "items":
            if not (isinstance(target, ast.Tuple) and target.elts):
                return READ
            target = target.elts[-1]
        body = self._parents[loop] if isinstance(loop, ast.comprehension) else loop
        if not isinstance(target, ast.Tuple):
            return self._role_of_names(body, _names(target))
        is_starred = any(isinstance(it, ast.Starred) for it in target.elts)
        large = (it for at, it in enumerate(target.elts) if is_starred or at not in self._numbers)
        names = {name for it in large for name in _names(it)}
        return UNREAD if all(map(self._is_sizing, _loads(body, names))) else READ

    def _role_of_names(self, body: ast.AST, names: set[str]) -> str:
        return self._role_of_items(_loads(body, names))

    def _role_of_items(self, items: Iterable[ast.expr]) -> str:
        """READ if one of these uses of each item may need its arrays."""
        for item in items:
            outer = self._parents[item]
            is_key = isinstance(outer, ast.Subscript) and outer.value is item
            is_number = last_name(outer) in self._numbers or (
                is_key and self._is_at(outer, self._numbers)
            )
            if not (is_number or self._is_sizing(item)):
                return READ
        return UNREAD

    def _is_sizing(self, item: ast.expr) -> bool:
        outer = self._parents[item]
        return last_name(outer) in _SIZES or last_name(getattr(outer, "func", item)) in _SIZING

    def _is_at(self, item: ast.AST, positions: Sequence[int | str]) -> bool:
        """Whether `x[key]` is surely at one of these positions, by the literals with that key."""
        key = getattr(item, "slice", None)
        if not (positions and isinstance(key, ast.Constant)):
            return False
        if not isinstance(key.value, str):
            return key.value in positions
        literals = ((it, self._parents[it]) for it in self._program.texts[key.value])
        found = {
            it.keys.index(text)
            for text, it in literals
            if isinstance(it, ast.Dict) and text in it.keys
        }
        for call in self._program.calls("dict"):
            found |= {at for at, it in enumerate(call.keywords) if it.arg == key.value}
        return bool(found) and found <= {*positions}

    def _takes_each(self, item: ast.Subscript) -> bool:
        """Whether it is `x[i]` in a loop over all `i`, other than the loop that fills `x`."""
        index = _names(item.slice)
        outer = (it for it in self._program.loops(item) if it not in self._filling)
        loops = (loop for it in outer for loop in getattr(it, "generators", [it]))
        loop = next(
            (it for it in loops if isinstance(it, _Loop) and index & _names(it.target)), None
        )
        if not loop or isinstance(item.slice, ast.Slice) or ast.unparse(item.slice).startswith("-"):
            return False
        # `x[n - j]` in `range(order)`, and `x[j]` in `range(n - 3, n)`, are only the last few.
        is_few = re.search(
            r"^[(\[]|range\([^,]+ - [^,]+, [^,]+\)|max\(|as_completed\(", ast.unparse(loop.iter)
        )
        return index <= _names(loop.target) | _names(loop.iter) and not is_few

    def is_bound(self, place: ast.expr, role: str | None) -> bool:
        """Whether a line keeps only so many items in a variable, whenever it is reached.

        A trim does under a test of the length, as `if len(x) > 8: x.pop(0)` has, or if it keeps the
        last items, removes the one of so many steps ago, or empties the variable in a loop. A fill
        does if it reuses its keys, as `x[step % 8] = u` does.
        """
        name = re.escape(last_name(place))
        outer = [*self._program.outwards(place)]
        if role != TRIM:
            key = getattr(outer[0], "slice", None)
            is_stored = role == FILL and isinstance(getattr(outer[0], "ctx", None), ast.Store)
            return is_stored and bool(key and re.fullmatch(r"[\w.]+ % [\w.]+", ast.unparse(key)))
        tests = (ast.unparse(it.test) for it in outer if isinstance(it, ast.If | ast.While))
        if any(re.search(rf"len\([\w.]*\b{name}\) (>|==)", test) for test in tests):
            return True
        text = ast.unparse(self._program.statement(place))
        empties = re.search(rf"\b{name}(\.clear\(\)| = (\[\]|{{}}|\w+\(\))$)", text)
        by_age = rf"\b{name}(\[-[\w.]+:\]|\[:-[\w.]+\]|(\[|\.pop\()[\w.]+ - [\w.]+[],)])"
        return bool(re.search(by_age, text) or (empties and self._program.loops(place)))

    def adds_number(self, place: ast.expr) -> bool:
        """Whether it only adds a number, as `history["loss"].append(float(loss))` does."""
        value, key = getattr(self._program.statement(place), "value", None), self._parents[place]
        if self._is_at(key, self._variable.numbers_beside):
            return True
        if isinstance(value, ast.Call) and last_name(value.func) in _ADDING and value.args:
            value = value.args[-1]
        return _is_number(value) or (
            isinstance(value, ast.Call) and last_name(value.func) in _NUMBERS
        )


def _names(node: ast.AST) -> set[str]:
    return {it.id for it in ast.walk(node) if isinstance(it, ast.Name)}


def _loads(body: ast.AST, names: set[str]) -> Iterator[ast.Name]:
    """The places that use one of these names, as `x *= 2` does too."""
    for node in ast.walk(body):
        is_used = isinstance(node, ast.AugAssign) or isinstance(
            getattr(node, "ctx", None), ast.Load
        )
        place = getattr(node, "target", node)
        if is_used and isinstance(place, ast.Name) and place.id in names:
            yield place


def _is_number(node: ast.AST | None) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _takes_most(key: ast.expr) -> bool:
    """Whether it is a slice such as `[burn_in:]` or `[:-1]`, and not the first or last few."""
    if not isinstance(key, ast.Slice):
        return False
    from_end = key.lower and re.match(r"-|.* - ", ast.unparse(key.lower))
    return not from_end and (not key.upper or isinstance(key.upper, ast.UnaryOp))
