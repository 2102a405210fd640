"""The shape of the Python package."""

import ast
import inspect
import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import profview
from profview.cli.commands import NAMES
from profview.read.options import ReadOptions


def import_graph(package):
    """The modules that each module imports: at its top, in functions or only for types."""
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in package.rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names} & paths.keys()
            elif isinstance(node, ast.ImportFrom):
                if node.level:
                    # The hook has another name inside a job, so it alone imports relatively.
                    assert "_profview_hook" in name, f"{name} has a relative import"
                    node.module = ".".join(filter(None, [name.rpartition(".")[0], node.module]))
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {
                    one if one in paths else node.module for one in inner
                } & paths.keys()
    return graph


@pytest.fixture(scope="module")
def graph():
    graph = import_graph(Path(profview.__file__).parent)
    # `app` imports a command by its name.
    for name in (*NAMES, "default"):
        graph["profview.cli.app"].add(f"profview.cli.commands.{name.replace('-', '_')}")
    return graph


def test_no_module_imports_itself_through_others(graph):
    TopologicalSorter(graph).prepare()


def test_no_folder_imports_itself_through_others(graph):
    def folder(name):
        return ".".join(name.split(".")[:2])

    folders = defaultdict(set)
    for name, imported in graph.items():
        folders[folder(name)] |= set(map(folder, imported)) - {folder(name)}
    TopologicalSorter(folders).prepare()


@pytest.mark.parametrize(
    "back", ["def f():\n    from pack import a", "if TYPE_CHECKING:\n    from pack.a import X"]
)
def test_a_hidden_cycle_is_found(tmp_path, back):
    (tmp_path / "pack").mkdir()
    for name, text in {"__init__": "", "a": "import pack.b", "b": back}.items():
        (tmp_path / "pack" / f"{name}.py").write_text(text)
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(tmp_path / "pack")).prepare()


def test_load_takes_every_choice_that_the_commands_take():
    given = set(ReadOptions._fields) - {"keeps_legions_zero", "stored_trim", "job"}
    assert given <= inspect.signature(profview.load).parameters.keys()


STAGES = [
    "model",
    "storage",
    "import",
    "link",
    "legate",
    "table",
    "finding",
    "analysis",
    "rules",
    "pipeline",
    "catalog",
    "export",
    "worker",
    "exercise",
    "lib",
]


def test_a_module_of_the_core_imports_only_from_earlier_stages():
    source = Path(__file__).parents[1] / "crates/profcore/src"
    exported = {"Profile": "analysis", "Grouping": "analysis", "Report": "pipeline"}
    imports = defaultdict(set)
    for path in source.rglob("*.rs"):
        own = path.relative_to(source).parts[0].removesuffix(".rs")
        code = re.sub(r"//.*", "", path.read_text("utf-8"))
        for names in re.findall(r"crate::(\w+|\{[^}]*\})", code):
            imports[own] |= {exported.get(name, name) for name in re.findall(r"\w+", names)}
    assert "link" in imports["analysis"]
    for own, others in imports.items():
        assert others <= set(STAGES[: STAGES.index(own) + 1]), own
