"""The syntax trees of a program's files: where each name is spelled, and what leads there."""

import ast
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise

Function = ast.FunctionDef | ast.AsyncFunctionDef
Frame = tuple[str, int, str]
_LOOPS = (
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.ListComp,
    ast.DictComp,
    ast.SetComp,
    ast.GeneratorExp,
)
# Any other decorator may hand its function to a library.
_PLAIN_DECORATORS = ("property", "staticmethod", "classmethod")
_MAX_CALLERS, _MAX_ALIASES = 8, 200


class Program:
    """Some files, with each node's parent and the places of each name."""

    def __init__(self) -> None:
        self.is_whole = True
        """False if a file is missing, which might read any variable."""
        self.deadline = math.inf
        """At this CPU time of the thread, a search ends with a `TimeoutError`."""
        self.renamed: set[str] = set()
        """What is imported under another name."""
        self._locals = cache(_locals)
        self.parents: dict[ast.AST, ast.AST] = {}
        self.places = defaultdict[str, list[ast.expr]](list)
        self.texts = defaultdict[str, list[ast.expr]](list)
        self.functions = defaultdict[str, list[Function]](list)
        self.classes = defaultdict[str, list[ast.ClassDef]](list)
        self._files: dict[ast.AST, str] = {}

    def add(self, file: str, tree: ast.Module) -> None:
        """Take in one more file."""
        self._files[tree] = file
        for node in ast.walk(tree):
            self.parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
            if isinstance(node, ast.Name | ast.Attribute):
                self.places[last_name(node)].append(node)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.texts[node.value].append(node)
            elif isinstance(node, Function):
                self.functions[node.name].append(node)
            elif isinstance(node, ast.ClassDef):
                self.classes[node.name].append(node)
            elif isinstance(node, ast.alias) and node.asname:
                self.renamed.add(node.name)

    def outwards(self, node: ast.AST) -> Iterator[ast.AST]:
        """All that is around a node, the innermost first."""
        if time.thread_time() > self.deadline:
            raise TimeoutError
        while node in self.parents:
            yield (node := self.parents[node])

    def scopes(self, node: ast.AST) -> list[Function | ast.ClassDef]:
        """The functions and classes around a node, the innermost first. Its header is outside."""
        scopes, inner = [], node
        for outer in self.outwards(node):
            if isinstance(outer, Function | ast.ClassDef) and isinstance(inner, ast.stmt):
                scopes.append(outer)
            inner = outer
        return scopes

    def statement(self, node: ast.AST) -> ast.stmt:
        """The innermost one around an expression."""
        return next(it for it in self.outwards(node) if isinstance(it, ast.stmt))

    def frame(self, node: ast.expr) -> Frame:
        """Its file, line and function."""
        function = ".".join(scope.name for scope in reversed(self.scopes(node)))
        return self._files[[*self.outwards(node)][-1]], node.lineno, function or "<module>"

    def stack(self, node: ast.expr) -> list[Frame]:
        """A line with its callers, for as long as each function has only one."""
        frames = [self.frame(node)]
        while len(frames) < _MAX_CALLERS and (scopes := self.scopes(node)):
            callers = self.places[scopes[0].name]
            if len(callers) != 1 or len(self.functions[scopes[0].name]) != 1:
                break
            if (frame := self.frame(node := callers[0])) in frames:
                break
            frames.insert(0, frame)
        return frames

    def call_of(self, place: ast.AST) -> ast.Call | None:
        """The call whose function it is."""
        call = self.parents[place]
        return call if isinstance(call, ast.Call) and call.func is place else None

    def calls(self, name: str) -> list[ast.Call]:
        """Those of any function, method or class of this name."""
        return [*filter(None, map(self.call_of, self.places[name]))]

    def binding(self, place: ast.expr) -> Function | ast.ClassDef | None:
        """The function in which a name is local. None for a global or an attribute."""
        scopes = self.scopes(place) if isinstance(place, ast.Name) else []
        return next((it for it in scopes if last_name(place) in self._locals(it)), None)

    def class_of(self, attribute: ast.Attribute) -> str | None:
        """The class in which it is an attribute of `self`."""
        if isinstance(attribute.value, ast.Name) and attribute.value.id in ("self", "cls"):
            classes = (it for it in self.scopes(attribute) if isinstance(it, ast.ClassDef))
            return next((it.name for it in classes), "")
        return None

    def is_unused(self, place: ast.expr) -> bool:
        """Whether it is in a function that no line names, and that no library would call."""
        scopes = self.scopes(place)
        if not (scopes and isinstance(function := scopes[0], Function) and self.is_whole):
            return False
        may_override = any(getattr(scope, "bases", None) for scope in scopes[1:2])
        is_plain = all(last_name(it) in _PLAIN_DECORATORS for it in function.decorator_list)
        is_special = not is_plain or function.name.endswith("__")
        return not (self.places[function.name] or may_override or is_special)

    def loops(self, node: ast.AST) -> list[ast.AST]:
        """The loops that repeat a node, the innermost first. A `for` does not repeat its range."""
        outer = [node, *self.outwards(node)]
        once = {
            self.parents[it] if isinstance(it, ast.comprehension) else it
            for inner, it in pairwise(outer)
            if getattr(it, "iter", None) is inner
        }
        return [it for it in outer[1:] if isinstance(it, _LOOPS) and it not in once]

    def repeats(self, node: ast.AST) -> bool:
        """Whether it can run more than once for one variable."""
        is_own = isinstance(node, ast.Attribute) and is_name(node.value, "self")
        if self.loops(node) or any(isinstance(it, ast.Lambda) for it in self.outwards(node)):
            return True
        return any(it.name != "__init__" or not is_own for it in self.scopes(node)[:1])

    def leading_to(self, places: Iterable[ast.expr]) -> list[ast.expr]:
        """The places, those that name their functions, those that name these, and so on."""
        found, names = [*places], set[str]()
        for place in found:
            scopes = self.scopes(place)
            own = scopes[: 2 if scopes and scopes[0].name.endswith("__") else 1]
            for name in {scope.name for scope in own} - names:
                names.add(name)
                found += self.places[name]
        return found

    def aliases(self, places: list[ast.expr]) -> Iterator[ast.expr]:
        """The expressions through which a variable goes on, under its own and other names.

        After `return u, frames` and `last, movie = run()`, those are the uses of `movie`. While it
        is inside a tuple, a dict or an object, its index, key or attribute there is carried along.
        """
        found: list[tuple[ast.expr, object]] = [(place, None) for place in places]
        known = {*found}
        for node, key in found:
            if len(found) < len(places) + _MAX_ALIASES:
                found += (new := [it for it in self._passed_to(node, key) if it not in known])
                known.update(new)
            if key is None or not isinstance(self.parents[node], ast.Subscript):
                yield node

    def _passed_to(self, node: ast.expr, key: object) -> Iterator[tuple[ast.expr, object]]:
        match outer := self.parents[node]:
            case ast.Subscript(slice=ast.Constant(value)) if key is not None and value == key:
                yield outer, None
            case ast.Tuple(ctx=ast.Load()) if key is None:
                yield outer, outer.elts.index(node)
            case ast.Dict() if key is None and node in outer.values:
                yield outer, getattr(outer.keys[outer.values.index(node)], "value", "")
            case ast.Return() if len(self.functions[name := self.scopes(node)[0].name]) == 1:
                yield from ((call, key) for call in self.calls(name))
            case ast.Assign(targets=[target]) if outer.value is node:
                if (
                    isinstance(target, ast.Tuple)
                    and type(key) is int
                    and 0 <= key < len(target.elts)
                ):
                    target, key = target.elts[key], None
                if isinstance(target, ast.Name | ast.Attribute):
                    same = self.places[last_name(target)]
                    yield from (
                        (it, key) for it in same if self.binding(it) is self.binding(target)
                    )
            case ast.Call() | ast.keyword() if key is None:
                yield from ((it, None) for it in self._received(node))

    def _received(self, argument: ast.expr) -> list[ast.expr]:
        """The places of the parameter or field that gets an argument, in the program's own code."""
        outer = self.parents[argument]
        call = self.parents[outer] if isinstance(outer, ast.keyword) else outer
        if not isinstance(call, ast.Call) or call.func is argument:
            return []
        function, names = self.callee(call)
        given = (
            outer.arg
            if isinstance(outer, ast.keyword)
            else dict(zip(call.args, names, strict=False)).get(argument)
        )
        if function:
            return [it for it in ast.walk(function) if isinstance(it, ast.Name) and it.id == given]
        return [
            it
            for it in self.places[given or ""]
            if isinstance(it, ast.Attribute) and given in names
        ]

    def callee(self, call: ast.Call) -> tuple[Function | None, list[str]]:
        """The program's one function of that name, and its parameters. A dataclass has fields."""
        name = last_name(call.func)
        functions, members = self.functions[name], []
        if len(self.classes[name]) == 1:
            members = self.classes[name][0].body
            functions = [it for it in members if isinstance(it, Function) and it.name == "__init__"]
        if len(functions) != 1:
            return None, [last_name(it.target) for it in members if isinstance(it, ast.AnnAssign)]
        names = [it.arg for it in functions[0].args.args if it.arg not in ("self", "cls")]
        return functions[0], names


def last_name(node: ast.AST) -> str:
    """`history` of `solver.history`."""
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def is_name(node: ast.AST, name: str | None) -> bool:
    """Whether it is just that name."""
    return isinstance(node, ast.Name) and node.id == name


def _locals(scope: Function | ast.ClassDef) -> set[str]:
    """The local variables of a function."""
    names, outer = set[str](), set[str]()
    waiting = [*ast.iter_child_nodes(scope)] if isinstance(scope, Function) else []
    while waiting:
        match node := waiting.pop():
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.Global() | ast.Nonlocal():
                outer.update(node.names)
        waiting += [] if isinstance(node, Function) else ast.iter_child_nodes(node)
    return names - outer
