"""The manual's code, the examples, and the direction of imports."""

import ast
import re
import runpy
import sys
from pathlib import Path

import networkx as nx
import pytest
from sklearn.datasets import load_digits

import codesearch

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if BLOCK.search(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_manual_runs(page, cli, no_pictures, forked_workers):
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path(code.split()[1]).write_text(code)
        else:
            for line in code.splitlines():
                cli(line.removeprefix("codesearch "))


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_each_example_runs_and_shows_something(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = load_digits(n_class=5, return_X_y=True)  # A part of the data runs the same lines.
    monkeypatch.setattr("sklearn.datasets.load_digits", lambda **_: (X[:200], y[:200]))
    draws = "--out" in script.read_text("utf-8")
    monkeypatch.setattr(sys, "argv", [script.name, *["--out", "figure.png"] * draws])
    runpy.run_path(str(script), run_name="__main__")
    assert Path("figure.png").stat().st_size > 10_000 if draws else capsys.readouterr().out


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    for name in codesearch.__all__:
        assert getattr(codesearch, name).__doc__
        assert f"`{name}`" in reference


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
