"""The rules of structure that docs/architecture.md states."""

import ast
import re
from dataclasses import fields
from pathlib import Path

import networkx as nx
import pytest

from codesearch.exporting.kinds import EXPORTERS
from codesearch.report.wording.kinds import WORDINGS
from codesearch.storage.model_state import FORMATS
from codesearch.training.method import COMMON, STEERING
from codesearch.training.methods import METHODS
from codesearch.training.settings import Settings

ROOT = Path(__file__).parents[1]
SOURCES = sorted(ROOT.glob("codesearch/**/*.py"))
KINDS = [method.kind for method in METHODS]
# Each way in which code can ask which kind of model, plan or record it holds.
ASKS_FOR_KIND = re.compile(
    r"(isinstance\(.*|case )\b(\w+Scorer|\w+Plan|\w+Run|RunData"
    r"|BlockMatrix|IntegerBank|\w+Exporter)\b"
    r"|\.as_dense\(|scorer\.integers|\b(scorer|record)\.kind\b(?!,)|getattr\(model\.scorer"
    r"|\b(record|settings|options)\.(device|blocks)\b|\bcode is BLOCKS|\.get\(.device.\)"
)
PRIVATE_WORDS = {"question", "asker", "seat", "oddity", "oddities", "experience", "course"}
PRIVATE_WORDS |= {"lesson", "school", "pull", "pace"}


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def running_nodes(node):
    """All nodes, also inside functions, but for those that only a type checker reads."""
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from running_nodes(child)


@pytest.fixture(scope="module")
def imports():
    """Which of our modules imports which."""
    paths = {module_name(path): path for path in ROOT.glob("codesearch/**/*.py")}
    graph = nx.DiGraph()
    for module, path in paths.items():
        for node in running_nodes(ast.parse(path.read_text("utf-8"))):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                assert not getattr(node, "level", 0), f"{module} has a relative import"
                name = f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name
                target = name if name in paths else name.rpartition(".")[0]
                if target in paths:
                    graph.add_edge(module, target)
    return graph


def test_no_imports_run_in_a_circle(imports):
    assert next(nx.simple_cycles(imports), None) is None


def test_a_package_imports_only_those_above_it(imports):
    architecture = (ROOT / "docs/architecture.md").read_text("utf-8")
    order = re.findall(r"^\| `(\w+)` \|", architecture, re.MULTILINE)
    ranks = {f"codesearch.{package}": rank for rank, package in enumerate(order)}
    assert ranks.keys() == {module_name(path) for path in ROOT.glob("codesearch/*/__init__.py")}
    # The top module is imported for `__version__`, and loads its public names only when asked.
    imports = nx.restricted_view(imports, ["codesearch"], [])
    for module in imports:
        # A detour through a module at the top, such as `terms`, counts too.
        reached = {".".join(name.split(".")[:2]) for name in nx.descendants(imports, module)}
        rank = ranks.get(".".join(module.split(".")[:2]), len(order))
        assert max((ranks.get(name, 0) for name in reached), default=0) <= rank, module


def test_there_are_at_most_fourteen_packages_and_the_parts_have_their_names():
    packages = {path.parent.name for path in ROOT.glob("codesearch/*/__init__.py")}
    assert len(packages) <= 14
    assert {"codes", "search", "objectives", "learners"} <= packages


def test_at_most_ten_places_outside_its_own_folders_ask_for_a_models_kind():
    tables = ROOT / "codesearch/storage/model_state.py", ROOT / "codesearch/exporting/kinds.py"
    migrations = ROOT / "codesearch/storage/migrations.py"  # They name the kinds of old files.
    files = [*SOURCES, *ROOT.glob("codesearch/report/templates/*")]
    places = [
        f"{path.relative_to(ROOT)}: {line.strip()}"
        for path in files
        if path not in (*tables, migrations) and not {path.parent.name, path.stem} & {*KINDS}
        for line in path.read_text("utf-8").splitlines()
        if ASKS_FOR_KIND.search(line)
    ]
    assert 0 < len(places) <= 10, "\n".join(places)


@pytest.mark.parametrize("method", METHODS, ids=KINDS)
def test_a_method_lives_in_its_folder_declares_its_settings_and_is_in_each_table(method):
    assert type(method).__module__ == f"codesearch.training.{method.kind}.method"
    assert COMMON <= method.follows <= {one.name for one in fields(Settings)}
    assert method.kind in FORMATS.keys() & EXPORTERS.keys() & WORDINGS.keys()


def test_there_is_one_search_loop(imports):
    users = set(imports.predecessors("codesearch.search.loop"))
    assert users == {"codesearch.training.searching"}
    for method in (one for one in METHODS if one.follows >= STEERING):
        reached = nx.descendants(imports, type(method).__module__)
        assert "codesearch.training.searching" in reached


def test_no_name_uses_the_private_vocabulary():
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            for name in filter(
                None, (getattr(node, at, None) for at in ("id", "attr", "arg", "name"))
            ):
                words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}
                assert not {word.removesuffix("s") for word in words} & PRIVATE_WORDS, (path, name)


def test_a_file_keeps_to_one_job():
    lengths = {path.name: len(path.read_text("utf-8").splitlines()) for path in SOURCES}
    assert max(lengths.values()) <= 520, max(lengths, key=lengths.get)
