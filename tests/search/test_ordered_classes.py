import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score, mean_absolute_error

from codesearch import ECOCClassifier, ECOCSearch, InputError, LinearSVM, design, load
from codesearch.objectives.metrics import Metric

NAMES = np.array(["low", "middle", "high", "extreme"])


@pytest.fixture
def grades():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(160, 2))
    return X, np.digitize(X[:, 0] + rng.normal(scale=0.6, size=160), [-0.8, 0, 0.8])


@pytest.mark.parametrize("seed", range(5))
def test_the_metrics_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    true, weights, positions = rng.integers(5, size=80), rng.random(80), np.arange(5.0)
    answers = np.clip(true + rng.integers(-2, 3, size=80), 0, 4)
    kappa = cohen_kappa_score(true, answers, weights="quadratic", sample_weight=weights)
    gap = mean_absolute_error(true, answers, sample_weight=weights)
    for name, expected in (("kappa", 1 - kappa), ("mae", gap)):
        losses = Metric.of(name, None, positions).row_losses(
            true, answers, positions, weights, len(positions)
        )
        assert np.average(losses, weights=weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    "ordered",
    [
        lambda y: pd.Series(pd.Categorical(NAMES[y], NAMES, ordered=True)),
        lambda y: pl.Series(NAMES[y].tolist(), dtype=pl.Enum(NAMES.tolist())),
    ],
)
def test_the_ordinal_code_follows_a_declared_order(ordered, grades):
    model = ECOCClassifier(LinearSVM(), "ordinal").fit(grades[0], ordered(grades[1]))
    rows = [model.classes_.tolist().index(name) for name in NAMES]
    assert (model.code_matrix_[rows] == design("ordinal", 4)).all()


def test_numbers_give_an_order_and_words_do_not(grades):
    X, y = grades
    search = ECOCSearch("linear", C=1, metric="mae", max_evaluations=20, refit=False)
    assert "ordinal" in {line["code"] for line in search.fit(X, 5 * y).comparison_}
    with pytest.raises(InputError, match="ordered Categorical"):
        search.fit(X, NAMES[y])


@pytest.mark.parametrize("metric", ["mae", "kappa"])
def test_the_order_flag(metric, cli, grades):
    X, y = grades
    np.savez("rows.npz", X=X, y=NAMES[y])
    line = f"optimize --data rows.npz --learner rbf --evaluations 20 --out run --metric {metric}"
    assert "['extreme']" in cli(f"{line} --order low,middle,high", 2).stderr
    cli(f"{line} --order 'low, middle,high,extreme'")
    assert "ordinal" in cli("show run").stdout
    answers = [NAMES.tolist().index(name) for name in load("run").predict(X)]
    expected = {
        "mae": mean_absolute_error(y, answers),
        "kappa": cohen_kappa_score(y, answers, weights="quadratic"),
    }
    figures = json.loads(cli("evaluate --model run --data rows.npz --json").stdout)
    assert figures[metric] == pytest.approx(expected[metric])
