"""Each shipped objective must move its own measure the way it claims, on new rows."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import confusion_matrix

from codesearch import ECOCSearch

FOLDER = Path(__file__).parents[2] / "objectives"


def compare(name, measure, X, y):
    """The measure under the file's objective, over that under the default one."""
    module, totals = runpy.run_path(str(FOLDER / name)), np.zeros(2)
    for seed in range(2):
        for side, objective in enumerate((module["objective"], "stability")):
            search = ECOCSearch(
                "linear",
                objective=objective,
                C=1,
                refit=False,
                decoder="loss-weighted",
                max_evaluations=1000,
                random_state=seed,
            )
            model = search.fit(X[::2], y[::2]).best_estimator_
            totals[side] += measure(
                module, model, confusion_matrix(y[1::2], model.predict(X[1::2]))
            )
    return totals[0] / totals[1]


@pytest.fixture(scope="module")
def unbalanced(blobs):
    X, y = blobs(8, 600, spread=1.2)
    kept = (y > 2) | (np.random.default_rng(0).random(len(y)) < 0.2)
    return X[kept], y[kept]


def test_cost_sensitive_lowers_the_cost(unbalanced):
    def cost(module, model, confusion):
        return (confusion * module["cost_table"](confusion.sum(axis=1))).sum()

    assert compare("cost_sensitive.py", cost, *unbalanced) < 0.95


def test_worst_class_raises_the_lowest_recall(unbalanced):
    def worst_miss(module, model, confusion):
        return 1 - (np.diagonal(confusion) / confusion.sum(axis=1)).min()

    assert compare("worst_class.py", worst_miss, *unbalanced) < 0.95


def test_hierarchy_shortens_the_mistakes(blobs):
    X, y = blobs(8, 300, spread=0.4)
    names = np.array([("fungus/" if c < 2 else "plant/") * 5 + str(c) for c in range(8)])

    def path_length(module, model, confusion):
        return (confusion * module["path_lengths"](tuple(model.classes_))).sum()

    assert compare("hierarchy.py", path_length, X, names[y]) < 0.97


def test_prediction_budget_makes_the_model_cheaper():
    X, y = load_digits(return_X_y=True)
    assert compare("prediction_budget.py", lambda _, model, __: model.cost_, X[:700], y[:700]) < 0.5


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.name)
def test_each_is_short_and_runs_from_the_command_line(path, cli, files, no_pictures):
    assert len(path.read_text().splitlines()) < 40
    line = f"optimize --data train.npz --C 2 --gamma 0.3 --evaluations 30 --objective '{path}'"
    assert "Your objective chose it" in " ".join(cli(f"{line} --out run").stdout.split())
    assert "Chosen by your objective" in cli("show run").stdout
