"""A user's own measure chooses the model."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, get_scorer, make_scorer, recall_score

from codesearch import ECOCSearch, InputError, load
from codesearch.model.answers import ShortlistAnswers
from codesearch.objectives.metrics import mean_and_error
from codesearch.objectives.own_metric import OwnMetric


def dear_misses(y_true, y_pred):
    return np.mean((y_true != y_pred) * np.where(y_true == "a", 10, 1))


@pytest.fixture(scope="module")
def rows(blobs):
    X, y = blobs(4, rows=900, spread=0.9)
    y = np.array(list("abcd"))[y]
    return X[:700], y[:700], X[700:], y[700:]


@pytest.mark.parametrize("given", [accuracy_score, "accuracy", get_scorer("accuracy")])
def test_the_figure_and_its_error_are_those_of_the_built_in_metric(given):
    rng, found = np.random.default_rng(0), []
    for _ in range(10):
        classes = rng.integers(3, size=500)
        answers = np.where(rng.random(500) < 0.2, (classes + 1) % 3, classes)
        losses = OwnMetric(given, np.arange(3)).row_losses(
            classes,
            lambda some, own=answers: ShortlistAnswers(
                own[some, None], np.tile([1.0, 0], (len(some), 1)), 3
            ),
            np.ones(500),
            None,
        )
        found.append(
            np.divide(*(mean_and_error(one, np.ones(500)) for one in (losses, answers != classes)))
        )
    assert np.array(found)[:, 0] == pytest.approx(1)
    assert np.mean(found, axis=0)[1] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "settings", [{}, {"learner": "ridge"}, {"learner": "linear", "max_size": 500}]
)
def test_the_model_leans_as_the_metric_wants(rows, settings):
    X, y, X_test, y_test = rows
    own, plain = (
        ECOCSearch(metric=dear_misses, **settings).fit(X, y),
        ECOCSearch(**settings).fit(X, y),
    )
    loss, line = dear_misses(y_test, own.predict(X_test)), own.comparison_[0]
    assert loss < 0.8 * dear_misses(y_test, plain.predict(X_test))
    assert loss == pytest.approx(line["check_score"], abs=3 * line["check_score_se"])
    assert "The model's 'dear_misses' is 0." in own.summary(details=True)


def test_a_scorer_may_want_more_or_read_probabilities(rows):
    X, y, X_test, y_test = rows
    recall = make_scorer(recall_score, labels=["b"], average="macro")
    search = ECOCSearch("rbf", code="ovo", metric=recall).fit(X, y)
    assert recall(search, X_test, y_test) > 0.95
    assert "1 - 'recall_score'" in search.summary(details=True)
    own, built_in = (
        ECOCSearch("rbf", code="ovo", metric=one).fit(X, y).comparison_[0]
        for one in ("neg_log_loss", "log-loss")
    )
    assert own["check_score"] == pytest.approx(built_in["check_score"], rel=0.1)


def test_a_faulty_metric_is_refused_before_the_search(rows):
    faulty = {
        "ZeroDivisionError": lambda a, b: 1 / 0,
        "make_scorer": lambda a, b: 1,
        "Did you mean 'f1'": "f11",
    }
    for message, metric in faulty.items():
        with pytest.raises(InputError, match=message):
            ECOCSearch(metric=metric, callbacks=[pytest.fail]).fit(*rows[:2])


def test_the_flag_names_a_function_in_a_file(cli, rows, no_pictures):
    X, y, X_test, y_test = rows
    np.savez("rows.npz", X=X, y=y)
    Path("m.py").write_text(
        "def profit(y, p): return ((y == p) * (1 + 9 * (y == 'a'))).mean()\n"
        "def other(y, p): return (y != p).mean()\n"
    )
    start = "optimize --data rows.npz --learner ridge --out run --metric"
    assert "m.py has no gain. Define `def gain(y_true" in cli(f"{start} m.py:gain", 2).stderr
    assert (
        json.loads(cli(f"{start} m.py:profit --json").stdout)["metric"] == "shortfall in 'profit'"
    )
    assert (load("run").predict(X_test[y_test == "a"]) == "a").mean() > 0.85
    assert "--metric" in cli(f"{start} m.py:other --resume", 2).stderr
    Path("m.py").write_text("raise SystemExit(7)")  # Only optimize runs it.
    cli("evaluate --model run --data rows.npz")
    cli("export --model run --out m.onnx --check rows.npz --with-training-rows")
