"""Finds the lines that fill, read and trim a variable, in the syntax trees of the program's files.

A sample says that `solver.history` grows, but not where. So this looks at each place that spells
the end of that name, `.history`, and at its role there. The program does not spell what lies inside
a library's object. That is filled by the calls of the object, as `log.debug(...)` fills
`log.handlers[...].buffer`, and read by what uses the object after the loop, as `model.score(...)`
reads `model.estimators_`. Where no line fits, none is given.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from profview.record.program_source import Frame, Program, is_name, last_name
from profview.record.variable_roles import BOUND, FILL, MAKE, READ, TRIM, UNREAD, Roles, Variable

# These read all attributes of an object without naming any.
_SAVING = ("dump", "dumps", "save", "savez", "savez_compressed", "savemat", "asdict", "astuple")
# These end the use of a library's object, or need only its size or a few items.
_ENDING = re.compile(
    r"close|shutdown|join|stop|terminate|clear|cl[af]|release|dispose|destroy|disconnect"
    r"|len|print|empty|full|tell|head|tail|number_of_\w+|\w*size"
)
# These can read a variable without naming it.
_BY_TEXT = ("locals", "globals", "vars", "eval", "exec")
_MAX_FILLS = 4

Use = tuple[str, list[Frame]]


def uses(program: Program, variable: Variable) -> Iterator[Use]:
    """What the program does with a variable, each with the stack of its line."""
    last = _names(variable)[-1]
    match variable.kind:
        case "cache":
            functions = program.functions[last]
            decorators = functions[0].decorator_list[-1:] if len(functions) == 1 else []
            return ((FILL, [program.frame(it)]) for it in decorators)
        case "call":
            caller = variable.file, variable.function or "<module>"
            named = {program.frame(it): it for it in program.places[last]}
            calls = [it for frame, it in named.items() if frame[::2] == caller]
            return _fills(program, calls if len(calls) == 1 else [])
        case "figures":
            return _fills(
                program,
                filter(program.repeats, program.calls("figure") + program.calls("subplots")),
            )
        case "class":
            return _fills(
                program,
                _registrations(program, last) or filter(program.repeats, program.calls(last)),
            )
    return _uses_by_name(program, variable)


def _names(variable: Variable) -> list[str]:
    return re.findall(r"[^.[\]()]+", variable.name)


def _fills(program: Program, places: Iterable[ast.expr]) -> Iterator[Use]:
    lines = {program.frame(place): place for place in places}
    return ((FILL, program.stack(lines[frame])) for frame in sorted(lines)[:_MAX_FILLS])


def _uses_by_name(program: Program, variable: Variable) -> Iterator[Use]:
    names = _names(variable)
    places = _places(program, variable, names[-1])
    is_librarys = bool(variable.owner) and not program.classes[variable.owner or ""]
    # The program knows `table.data` as `table`, and the private parts of `graph` as `graph`.
    objects = places if variable.kind == "object" else []
    if is_librarys and not re.search(r"\]\.[^.]+(\[\.{3}\])*$", variable.name):
        objects = program.places[names[-2]]
    judge = Roles(program, variable, [*places, *objects])
    roles = {place: judge.of(place) for place in places}
    roles |= {it: role for it in objects if (role := judge.of(it)) in (FILL, TRIM)}
    fills = [place for place in roles if roles[place] == FILL and program.repeats(place)]
    is_direct = bool(fills)
    if variable.kind == "chain":
        heads = [
            it for it in program.places[names[0]] if judge.of(it) == FILL and program.loops(it)
        ]
        fills = _links(program, variable.owner or "", places, heads)
    calls = _repeated_calls(program, objects or program.places[names[0]] * (len(names) > 1))
    # Of several calls, `addHandler` is the one that fills `handlers`.
    stem = names[-1].strip("_s").lower()
    named = [it for it in calls if stem in last_name(program.parents[it]).lower()] or calls
    if not fills and len({*map(program.frame, named)}) == 1:
        fills = named
    elsewhere = {place: judge.of(place) for place in program.aliases(places)}
    roles |= {place: role for place, role in elsewhere.items() if role == TRIM}
    reads = [place for place, role in elsewhere.items() if role == READ]
    if variable.kind == "object":
        # A library that is handed an object may as well write to it.
        handed = {it for it in reads if isinstance(program.parents[it], ast.Call | ast.keyword)}
        reads, roles = [*{*reads} - handed], roles | dict.fromkeys(handed)
    if variable.kind == "chain":
        # A loop over one link's tuple reads the whole chain only if it is run on the head.
        is_run = any(_uses_after(program, program.places[names[0]], fills))
        reads, roles = [*reads * is_run, *_walks_back(program, names[-1])], dict.fromkeys(roles)
    else:
        reads += _uses_after(program, objects, [*fills, *calls])
    reads += _reads_by_text(program, judge, names[-1]) if variable.owner else ()
    reads += _saves(program, variable.owner, names[0]) if variable.owner else ()
    roles |= {place: None if program.is_unused(place) else READ for place in reads}

    yield from _fills(program, [it for it in fills if not judge.adds_number(it)] or fills)
    stores = [it for it in places if isinstance(getattr(it, "ctx", None), ast.Store)]
    if not fills and len(stores) == 1:
        yield MAKE, program.stack(stores[0])
    bounds = [place for place in roles if judge.is_bound(place, roles[place])]
    for role in (READ, TRIM, BOUND):
        found = bounds if role == BOUND else [place for place in roles if roles[place] == role]
        yield from ((role, [frame]) for frame in sorted(map(program.frame, found))[-1:])
    if is_direct and {*roles.values()} <= {FILL, UNREAD} and _are_all(program, variable, [*roles]):
        yield UNREAD, []


def _are_all(program: Program, variable: Variable, places: list[ast.expr]) -> bool:
    """Whether a variable's items can be reached only at these places, and in no fill of them.

    An attribute can be read without its name, as by `pickle`, and a global as an attribute.
    """
    name = _names(variable)[-1]
    if variable.owner or not program.is_whole or name in program.renamed:
        return False
    others = () if variable.function else {*program.places[name]} - {*places}
    looked_up = (it for it in places if last_name(program.parents[it]) == "setdefault")
    return not (
        any(map(program.calls, _BY_TEXT))
        or any(isinstance(it, ast.Attribute) and not program.class_of(it) for it in others)
        or any(not isinstance(program.statement(it), ast.Expr) for it in looked_up)
    )


def _places(program: Program, variable: Variable, name: str) -> list[ast.expr]:
    """Those of a name that mean this variable."""
    places = program.places[name]
    if variable.owner:
        attributes: list[ast.expr] = [place for place in places if isinstance(place, ast.Attribute)]
        own = [it for it in attributes if program.class_of(it) in (None, variable.owner)]  # type: ignore[arg-type]
        # The method that fills it may be a base class's.
        return own if FILL in map(Roles(program, variable, []).of, own) else attributes
    function = (variable.function or "").rpartition(".")[2]
    found: list[ast.expr] = []
    for place in places:
        if isinstance(place, ast.Attribute):
            module = Path(variable.file or "").stem
            found += [place] * (not function and last_name(place.value) == module)
            continue
        binding = getattr(program.binding(place), "name", "")
        if binding == function and not (function and program.frame(place)[0] != variable.file):
            found.append(place)
    return found


def _method_call(program: Program, place: ast.expr) -> ast.Call | None:
    """The call of an object, or of one of its methods."""
    while isinstance(outer := program.parents[place], ast.Attribute):
        place = outer
    return program.call_of(place)


def _repeated_calls(program: Program, objects: list[ast.expr]) -> list[ast.expr]:
    calls = [it for it in objects if _method_call(program, it) and program.repeats(it)]
    return [place for place in calls if program.loops(place)] or calls


def _uses_after(
    program: Program, objects: list[ast.expr], fills: list[ast.expr]
) -> Iterator[ast.expr]:
    """The calls that get a library's object, or are its own, after the loops that fill that."""
    leading = program.leading_to(fills)
    loops = {loop for place in leading for loop in program.loops(place)}

    def is_after(use: ast.expr) -> bool:
        # If no line is known to fill it, any loop may.
        body = [*program.scopes(use), [*program.outwards(use)][-1]][0]
        any_loop = (it for it in ast.walk(body) if isinstance(it, ast.For | ast.While))
        earlier: Iterable[ast.expr | ast.stmt] = leading or any_loop
        ends = [it.end_lineno or 0 for it in earlier if program.scopes(it) == program.scopes(use)]
        return use.lineno > (max if leading else min)(ends, default=use.lineno)

    for place in {*program.aliases(objects)} - {*fills}:
        call = _method_call(program, place) or program.parents[place]
        if isinstance(call, ast.Call) and not _ENDING.fullmatch(last_name(call.func)):
            leads = (
                it for it in program.leading_to([place]) if loops.isdisjoint(program.loops(it))
            )
            yield from [place] * any(map(is_after, leads))


def _reads_by_text(program: Program, judge: Roles, name: str) -> Iterator[ast.expr]:
    """The calls of `getattr` that may get an attribute, and do not only fill or measure it."""
    for call in program.calls("getattr") if program.texts[name] else ():
        fixed = {it.value for it in call.args[1:2] if isinstance(it, ast.Constant)}
        if fixed <= {name} and judge.of(call) not in (FILL, TRIM, UNREAD):
            yield call


def _saves(program: Program, owner: str, root: str) -> Iterator[ast.expr]:
    """The calls that save an attribute's whole object."""
    for call in (call for name in _SAVING for call in program.calls(name)):
        is_own = any(scope.name == owner for scope in program.scopes(call))
        names = {root} - {"self"} | ({"self"} if is_own else set())
        if any(is_name(it, name) for it in call.args for name in names):
            yield call


def _links(
    program: Program, owner: str, places: list[ast.expr], heads: list[ast.expr]
) -> list[ast.expr]:
    """The lines that set a chain's link, the one that makes its objects, or those of new heads."""
    stores = [it for it in places if isinstance(getattr(it, "ctx", None), ast.Store)]
    made: list[ast.expr] = [*filter(program.repeats, program.calls(owner))]
    return [*filter(program.repeats, stores)] or (made if len(made) == 1 else heads)


def _walks_back(program: Program, link: str) -> Iterator[ast.expr]:
    """Each `node = node.previous` in a loop that uses the nodes, and adds none to the chain."""
    for place in program.places[link]:
        name, loops = last_name(getattr(place, "value", place)), program.loops(place)
        targets = getattr(program.statement(place), "targets", [])
        if not (loops and any(is_name(it, name) for target in targets for it in ast.walk(target))):
            continue
        uses = [program.parents[it] for it in ast.walk(loops[0]) if is_name(it, name)]
        links = [it for it in uses if last_name(it) == link]
        needs = (
            it
            for it in uses
            if isinstance(it, ast.Attribute | ast.Call | ast.Yield) and it not in links
        )
        if any(needs) and not any(isinstance(getattr(it, "ctx", None), ast.Store) for it in links):
            yield place


def _registrations(program: Program, name: str) -> list[ast.expr]:
    """Where a class hands a library one of its methods, as in `atexit.register(self.close)`."""
    calls = (
        it for own in program.classes[name] for it in ast.walk(own) if isinstance(it, ast.Call)
    )
    return [
        call
        for call in calls
        for it in (*call.args, *(keyword.value for keyword in call.keywords))
        if isinstance(it, ast.Attribute)
        and program.class_of(it) == name
        and any(not method.decorator_list for method in program.functions[it.attr])
        and isinstance(program.parents[call], ast.Expr)
    ]
