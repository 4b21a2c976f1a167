"""The manual and the examples."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from sklearn.datasets import load_digits

import codesearch

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if BLOCK.search(page.read_text("utf-8"))]
# The service runs until it is stopped, and has its own test.
SCRIPTS = sorted(set(ROOT.glob("examples/*.py")) - {ROOT / "examples/web_service.py"})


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


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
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


def test_the_manual_is_short():
    pages = (page for page in ROOT.glob("docs/*.md") if page.name != "benchmarks.md")
    assert sum(len(page.read_text("utf-8").split()) for page in pages) <= 17_000
