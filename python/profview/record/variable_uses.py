"""Finds the lines that fill, read and trim a variable, in the syntax trees of the program's files.

A sample says that `solver.history` grows, but not where. So this looks at each place that spells
the end of that name, `.history`, and at what the statement does with it. `self.history.append(u)`
fills it, `numpy.stack(solver.history)` reads all of it, and `len(solver.history)` needs none of its
items. A variable inside a library's object is filled by the calls of that object, as
`log.debug(...)` fills `log.handlers[...].buffer`. Where no line fits, none is given.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FILL, READ, TRIM, BOUND, UNREAD = "fill", "read", "trim", "bound", "unread"
_ADDING = {
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault"),
    *("put", "put_nowait", "heappush", "insort"),
}
_REMOVING = {"pop", "popleft", "popitem", "remove", "discard", "clear", "heappop", "cache_clear"}
# These need no more of a container, or of an array, than its size.
_SIZING = {"len", "type", "id", "isinstance", "bool", "getsizeof"}
_SIZES = {"nbytes", "shape", "size", "ndim", "dtype", "numel", "cache_info"}
# These take a whole container, and are no sign that all of it is needed at once.
_NOT_READING = {"print", "as_completed", "wait"}
# These read all attributes of an object without naming any.
_SAVING = {"dump", "dumps", "save", "savez", "savez_compressed", "savemat", "asdict", "astuple"}
_NUMBERS = {"float", "int", "len", "item", "time", "perf_counter", "round"}
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.DictComp, ast.GeneratorExp)
_MAX_FILLS, _MAX_CALLERS, _MAX_ALIASES = 4, 8, 200

Frame = tuple[str, int, str]


class Variable(NamedTuple):
    """As the hook describes it."""

    name: str
    kind: str
    owner: str | None
    """The class that has the last attribute of its name."""
    file: str | None
    function: str | None


class Program:
    """The syntax trees of some files, with each node's parent and the places of each name."""

    def __init__(self) -> None:
        self.is_whole = True
        """False if a file is missing, which might read any variable."""
        self._parents: dict[ast.AST, ast.AST] = {}
        self._files: dict[ast.AST, str] = {}
        self._places = defaultdict[str, list[ast.expr]](list)
        self._texts: set[str] = set()
        self._functions = defaultdict[str, list[_Function]](list)

    def add(self, file: str, tree: ast.Module) -> None:
        """Take in one more file."""
        self._files[tree] = file
        for node in ast.walk(tree):
            self._parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
            if isinstance(node, ast.Name | ast.Attribute):
                self._places[_last_name(node)].append(node)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._texts.add(node.value)
            elif isinstance(node, _Function):
                self._functions[node.name].append(node)

    def uses(self, variable: Variable) -> Iterator[tuple[str, list[Frame]]]:
        """What the program does with a variable, each with the stack of its line."""
        root, *_, last = re.findall(r"\w+", variable.name) * 2
        places = self._places_of(variable, last)
        if variable.kind == "cache":
            functions = self._functions[last]
            fills = [it for each in functions for it in each.decorator_list if len(functions) == 1]
            yield from ((FILL, [self._frame(decorator)]) for decorator in fills[-1:])
            return
        if variable.kind == "call":
            caller = variable.file, variable.function or "<module>"
            named = {self._frame(it): it for it in self._places[last]}
            calls = [it for frame, it in named.items() if frame[::2] == caller]
            yield from ((FILL, self._stack(it)) for it in calls if len(calls) == 1)
            return
        if variable.kind == "figures":
            made = [*self._places["figure"], *self._places["subplots"]]
            made = [it for it in made if getattr(self._parents[it], "func", None) is it]
            yield from (
                (FILL, self._stack(it)) for it in [*filter(self._repeats, made)][:_MAX_FILLS]
            )
            return
        is_nested = variable.name.endswith("]")
        roles = {place: self._role(place, is_nested) for place in places}
        later = (it for it in self._aliases(places) if self._role(it, is_nested) == READ)
        roles |= dict.fromkeys([*later, *self._unnamed_reads(variable, root, last)], READ)
        roles |= {it: None for it, role in roles.items() if role == READ and self._is_unused(it)}
        fills = [place for place in places if roles[place] == FILL and self._repeats(place)]
        is_direct = bool(fills)
        if not is_direct and root != last:
            fills = self._calls_of(root)
        fills = [place for place in fills if not self._adds_number(place)] or fills
        lines = {self._frame(place): place for place in fills}
        yield from ((FILL, self._stack(lines[frame])) for frame in sorted(lines)[:_MAX_FILLS])
        for role in (READ, TRIM):
            frames = sorted(self._frame(place) for place in roles if roles[place] == role)
            yield from ((role, [frame]) for frame in frames[-1:])
        bounds = (place for place in places if self._bounds(place, roles[place]))
        yield from ((BOUND, [frame]) for frame in sorted(map(self._frame, bounds))[-1:])
        # An attribute can be read without its name, as by `pickle`, and a global as an attribute.
        others = (it for it in self._places[last] if it not in roles and not variable.function)
        is_plain = is_direct and self.is_whole and not variable.owner
        is_plain &= not any(
            isinstance(it, ast.Attribute) and not self._class_of(it) for it in others
        )
        if is_plain and {*roles.values()} <= {FILL, UNREAD}:
            yield UNREAD, []

    def _outwards(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _scopes(self, node: ast.AST) -> list[_Function | ast.ClassDef]:
        """The functions and classes around a node, the innermost first. A decorator is outside."""
        scopes, inner = [], node
        for outer in self._outwards(node):
            if isinstance(outer, _Function | ast.ClassDef) and inner not in outer.decorator_list:
                scopes.append(outer)
            inner = outer
        return scopes

    def _frame(self, node: ast.expr) -> Frame:
        function = ".".join(scope.name for scope in reversed(self._scopes(node)))
        return self._files[[*self._outwards(node)][-1]], node.lineno, function or "<module>"

    def _places_of(self, variable: Variable, name: str) -> list[ast.expr]:
        places = self._places[name]
        if variable.owner:
            attributes = [place for place in places if isinstance(place, ast.Attribute)]
            own = [it for it in attributes if self._class_of(it) in (None, variable.owner)]
            # The method that fills it may be a base class's.
            return [*(own if any(self._role(it, True) == FILL for it in own) else attributes)]
        function = (variable.function or "").rpartition(".")[2]
        found: list[ast.expr] = []
        for place in places:
            if isinstance(place, ast.Attribute):
                module = Path(variable.file or "").stem
                found += [place] * (not function and _last_name(place.value) == module)
                continue
            binding = getattr(self._binding(place), "name", "")
            if binding == function and not (function and self._frame(place)[0] != variable.file):
                found.append(place)
        return found

    def _unnamed_reads(self, variable: Variable, root: str, last: str) -> Iterator[ast.expr]:
        """The calls that save an attribute's whole object, or get the attribute by a text."""
        for name in (*_SAVING, "getattr") if variable.owner else ():
            for place in self._places[name]:
                call = self._parents[place]
                if not (isinstance(call, ast.Call) and call.func is place):
                    continue
                if name == "getattr":
                    fixed = {it.value for it in call.args[1:2] if isinstance(it, ast.Constant)}
                    reads = fixed <= {last} and last in self._texts
                    reads &= self._role(call, variable.name.endswith("]")) not in (
                        FILL,
                        TRIM,
                        UNREAD,
                    )
                else:
                    classes = [it.name for it in self._scopes(call)]
                    names = {root} - {"self"} | ({"self"} if variable.owner in classes else set())
                    reads = any(isinstance(it, ast.Name) and it.id in names for it in call.args)
                if reads:
                    yield call

    def _aliases(self, places: list[ast.expr]) -> Iterator[ast.expr]:
        """The expressions through which a variable goes on under other names.

        After `return u, frames` and `last, movie = run()`, those are the uses of `movie`. While it
        is inside a tuple or a dict, its index or key there is carried along.
        """
        found: list[tuple[ast.expr, object]] = [(place, None) for place in places]
        for node, key in found:
            if len(found) < len(places) + _MAX_ALIASES:
                found += [it for it in self._passed_to(node, key) if it not in found]
            if key is None or not isinstance(self._parents[node], ast.Subscript):
                yield node

    def _passed_to(self, node: ast.expr, key: object) -> Iterator[tuple[ast.expr, object]]:
        match outer := self._parents[node]:
            case ast.Subscript(slice=ast.Constant(value)) if key is not None and value == key:
                yield outer, None
            case ast.Tuple(ctx=ast.Load()) if key is None:
                yield outer, outer.elts.index(node)
            case ast.Dict() if key is None and node in outer.values:
                yield outer, getattr(outer.keys[outer.values.index(node)], "value", "")
            case ast.Return() if len(self._functions[name := self._scopes(node)[0].name]) == 1:
                callers = ((self._parents[it], it) for it in self._places[name])
                yield from (
                    (it, key) for it, by in callers if isinstance(it, ast.Call) and it.func is by
                )
            case ast.Assign(targets=[target]) if outer.value is node:
                if isinstance(target, ast.Tuple) and key in range(len(target.elts)):
                    target, key = target.elts[key], None  # type: ignore[call-overload]
                if isinstance(target, ast.Name | ast.Attribute):
                    same = self._places[_last_name(target)]
                    yield from (
                        (it, key) for it in same if self._binding(it) is self._binding(target)
                    )

    def _binding(self, place: ast.expr) -> _Function | ast.ClassDef | None:
        """The function in which a name is local. None for a global or an attribute."""
        scopes = self._scopes(place) if isinstance(place, ast.Name) else []
        return next((it for it in scopes if _binds(it, _last_name(place))), None)

    def _is_unused(self, place: ast.expr) -> bool:
        """Whether it is in a function that no line names, and that no library would call."""
        scopes = self._scopes(place)
        if not (scopes and isinstance(function := scopes[0], _Function) and self.is_whole):
            return False
        may_override = any(getattr(scope, "bases", None) for scope in scopes[1:2])
        is_special = function.decorator_list or function.name.endswith("__")
        return not (self._places[function.name] or may_override or is_special)

    def _class_of(self, attribute: ast.Attribute) -> str | None:
        """The class in which it is an attribute of `self`."""
        if isinstance(attribute.value, ast.Name) and attribute.value.id in ("self", "cls"):
            classes = (it for it in self._scopes(attribute) if isinstance(it, ast.ClassDef))
            return next((it.name for it in classes), "")
        return None

    def _role(self, place: ast.expr, is_nested: bool, depth: int = 0) -> str | None:
        """FILL, READ or TRIM; UNREAD if it needs at most one item; None if that is not clear."""
        node, outer = place, self._parents[place]
        if isinstance(getattr(place, "ctx", None), ast.Store):
            return _role_of_assignment(place, outer)
        while isinstance(outer, ast.Subscript) and outer.value is node:
            if not isinstance(outer.ctx, ast.Load):
                return FILL if isinstance(outer.ctx, ast.Store) else TRIM
            node, outer = outer, self._parents[outer]
        if isinstance(outer, ast.Attribute):
            if outer.attr in _ADDING | _REMOVING:
                return FILL if outer.attr in _ADDING else TRIM
            if outer.attr in ("values", "items") and node is place:
                node = place = self._parents[outer]  # type: ignore[assignment]
                outer = self._parents[node]
            elif outer.attr in _SIZES:
                return UNREAD
        if node is not place and not is_nested:
            return UNREAD if isinstance(node, ast.Subscript) and _is_number(node.slice) else None
        if isinstance(outer, ast.For | ast.comprehension) and outer.iter is node:
            return self._role_of_loop(outer)
        if isinstance(outer, ast.keyword | ast.Starred):
            node, outer = outer, self._parents[outer]  # type: ignore[assignment]
        if isinstance(outer, ast.Call) and outer.func is not node:
            return self._role_of_argument(node, outer, depth)
        return None

    def _role_of_loop(self, loop: ast.For | ast.comprehension) -> str:
        names = {it.id for it in ast.walk(loop.target) if isinstance(it, ast.Name)}
        body = ast.walk(loop if isinstance(loop, ast.For) else self._parents[loop])
        items = (it for it in body if isinstance(it, ast.Name) and it.id in names)
        return UNREAD if all(self._role(it, False, 1) == UNREAD for it in items) else READ

    def _role_of_argument(self, argument: ast.AST, call: ast.Call, depth: int) -> str | None:
        name = _last_name(call.func)
        if name in _SIZING:
            return UNREAD
        if name in ("heappush", "insort", "heappop"):
            return FILL if name in _ADDING else TRIM
        functions = self._functions[name]
        if len(functions) != 1:
            return None if name in _NOT_READING or name in _ADDING else READ
        parameters = [it.arg for it in functions[0].args.args if it.arg not in ("self", "cls")]
        given = dict(zip(call.args, parameters, strict=False))
        parameter = argument.arg if isinstance(argument, ast.keyword) else given.get(argument)  # type: ignore[call-overload]
        inside = (it for it in ast.walk(functions[0]) if _is_name(it, parameter) and depth < 2)
        roles = {self._role(it, False, depth + 1) for it in inside}  # type: ignore[arg-type]
        return next((role for role in (FILL, TRIM, READ) if role in roles), None)

    def _bounds(self, place: ast.expr, role: str | None) -> bool:
        """Whether a line keeps only so many items in a variable, whenever it is reached.

        A trim does under a test of the length, as `if len(x) > 8: x.pop(0)` has, or if it keeps the
        last items, removes the one of so many steps ago, or empties the variable in a loop. A fill
        does if it reuses its keys, as `x[step % 8] = u` does.
        """
        name = re.escape(_last_name(place))
        outer = [*self._outwards(place)]
        if role != TRIM:
            key = getattr(outer[0], "slice", None)
            is_stored = role == FILL and isinstance(getattr(outer[0], "ctx", None), ast.Store)
            return is_stored and bool(key and re.fullmatch(r"[\w.]+ % [\w.]+", ast.unparse(key)))
        tests = (ast.unparse(it.test) for it in outer if isinstance(it, ast.If | ast.While))
        if any(re.search(rf"len\([\w.]*\b{name}\) (>|==)", test) for test in tests):
            return True
        text = ast.unparse(next(it for it in outer if isinstance(it, ast.stmt)))
        by_age = rf"\b{name}(\[-[\w.]+:\]|\[:-[\w.]+\]|(\[|\.pop\()[\w.]+ - [\w.]+[],)])"
        return bool(re.search(by_age, text)) or (".clear()" in text and self._in_loop(place))

    def _in_loop(self, node: ast.AST) -> bool:
        return any(isinstance(outer, _LOOPS) for outer in self._outwards(node))

    def _repeats(self, node: ast.AST) -> bool:
        """Whether it can run more than once for one variable."""
        is_own = isinstance(node, ast.Attribute) and _is_name(node.value, "self")
        functions = (it.name for it in self._scopes(node)[:1])
        if any(isinstance(outer, (*_LOOPS, ast.Lambda)) for outer in self._outwards(node)):
            return True
        return any(name != "__init__" or not is_own for name in functions)

    def _adds_number(self, place: ast.expr) -> bool:
        """Whether it only adds a number, as `history["loss"].append(float(loss))` does."""
        statement = next(it for it in self._outwards(place) if isinstance(it, ast.stmt))
        value = getattr(statement, "value", None)
        if isinstance(value, ast.Call) and _last_name(value.func) in _ADDING and value.args:
            value = value.args[-1]
        return _is_number(value) or (
            isinstance(value, ast.Call) and _last_name(value.func) in _NUMBERS
        )

    def _calls_of(self, name: str) -> list[ast.expr]:
        """The one repeated line that calls an object, or one of its methods."""
        calls = []
        for place in self._places[name]:
            node, outer = place, self._parents[place]
            while isinstance(outer, ast.Attribute):
                node, outer = outer, self._parents[outer]
            if isinstance(outer, ast.Call) and outer.func is node and self._repeats(place):
                calls.append(place)
        calls = [place for place in calls if self._in_loop(place)] or calls
        return calls if len({self._frame(place) for place in calls}) == 1 else []

    def _stack(self, node: ast.expr) -> list[Frame]:
        """A line with its callers, for as long as each function has only one."""
        frames = [self._frame(node)]
        while len(frames) < _MAX_CALLERS and (scopes := self._scopes(node)):
            callers = self._places[scopes[0].name]
            if len(callers) != 1 or len(self._functions[scopes[0].name]) != 1:
                break
            if (frame := self._frame(node := callers[0])) in frames:
                break
            frames.insert(0, frame)
        return frames


def _last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _is_name(node: ast.AST, name: str | None) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _is_number(node: ast.AST | None) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _binds(scope: _Function | ast.ClassDef, name: str) -> bool:
    """Whether `name` is a local variable of a function."""
    if isinstance(scope, ast.ClassDef):
        return False
    nodes, waiting = [], [*ast.iter_child_nodes(scope)]
    while waiting:
        nodes.append(node := waiting.pop())
        waiting += [] if isinstance(node, _Function) else ast.iter_child_nodes(node)
    if any(isinstance(it, ast.Global | ast.Nonlocal) and name in it.names for it in nodes):
        return False
    return any(
        (isinstance(it, ast.arg) and it.arg == name)
        or (isinstance(it, ast.Name) and it.id == name and isinstance(it.ctx, ast.Store))
        for it in nodes
    )


def _role_of_assignment(target: ast.expr, statement: ast.AST) -> str:
    """`x += ...` and `x = stack([x, ...])` fill it, and `x = x[-8:]` trims it."""
    if isinstance(statement, ast.AugAssign):
        return FILL
    value, name = getattr(statement, "value", None), _last_name(target)
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or value is None:
        return UNREAD
    if isinstance(value, ast.Subscript) and _last_name(value.value) == name:
        return TRIM
    if not any(_last_name(node) == name for node in ast.walk(value)):
        return UNREAD
    return TRIM if isinstance(value, ast.ListComp | ast.DictComp) else FILL
