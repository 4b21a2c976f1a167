import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import rankdata
from sklearn.svm import SVC

from codesearch import ECOCClassifier, ECOCSearch, InputError, KernelSVM, load
from codesearch.learners.kernel.kernels import Kernel, Points
from codesearch.learners.kernel.spec import margin_gradients
from codesearch.learners.trainer import TrainingSet
from codesearch.learners.views import linear
from codesearch.learners.views.fold_views import FULL, FoldViews
from codesearch.learners.views.ranked import RankedView, mid_ranks
from codesearch.learners.views.view import Effort


def training_set(X, y):
    order = np.argsort(y, kind="stable")
    return TrainingSet(X[order].astype(np.float32), y[order], np.ones(len(y)), y.max() + 1)


def fit_view(name, data):
    return FoldViews(data, np.full(len(data), -1), 0).get(name, FULL)


def skewed(n_rows, seed=0):
    """Two skewed features decide the class, and four say nothing."""
    Z = np.random.default_rng(seed).normal(size=(n_rows, 6))
    return np.exp(2 * Z), 2 * (Z[:, 1] > 0) + (Z[:, 4] > -0.3)


def test_ranks_are_mid_ranks_with_weights_as_copies_and_new_values_between():
    rng = np.random.default_rng(0)
    X, counts = rng.integers(9, size=(60, 3)).astype(np.float32), rng.integers(1, 4, 60)
    knots, levels = mid_ranks(X, counts)
    view, copies = RankedView(knots, levels), np.repeat(X, counts, axis=0)
    np.testing.assert_allclose(view(copies), (rankdata(copies, axis=0) - 0.5) / len(copies), 1e-5)
    new = rng.uniform(-2, 11, (50, 3))
    expected = [np.interp(new[:, j], knots[j], levels[j]) for j in range(3)]
    np.testing.assert_allclose(view(new).T, expected, atol=1e-5)


@pytest.mark.parametrize("widest_full_matrix", [100, 2])
def test_whitening_starts_from_round_classes(widest_full_matrix, blobs, monkeypatch):
    monkeypatch.setattr(linear, "_FULL_MATRIX_UP_TO", widest_full_matrix)
    X, y = blobs(3, 400)
    data = training_set(X @ (np.eye(4) + 0.6), y)
    view = linear.WhitenedView(effort=Effort(n_steps=0))
    rows = view.fit(data.features, data.codewords, data.weights, np.random.default_rng(0))(data.X)
    within = np.mean([np.cov(rows[data.codewords == c].T) for c in range(3)], axis=0)
    np.testing.assert_allclose(within / within[0, 0], np.eye(4), atol=0.05)


@pytest.mark.parametrize(
    ("name", "power"), [("rbf", 2), ("rbf", 0.8), ("laplacian", 2), ("poly", 2), ("linear", 2)]
)
def test_gradients_point_as_finite_differences_do(name, power):
    rng, kernel = np.random.default_rng(0), Kernel(name, 0.3, 3, 1.0, power)
    points, vectors, betas = rng.normal(size=(5, 4)), rng.normal(size=(9, 4)), rng.normal(size=9)

    def values(rows):
        return kernel.matrix(Points.of(rows), Points.of(vectors))

    expected = np.transpose(
        [(values(points + 1e-6 * e) - values(points)) @ betas for e in np.eye(4)]
    )
    found = margin_gradients(kernel, points, vectors, betas, values(points))
    np.testing.assert_allclose(
        found / np.abs(found).max(), expected / np.abs(expected).max(), atol=1e-3
    )


def test_learned_weights_find_the_features_that_matter():
    X, y = skewed(300)
    scales = fit_view("weighted", training_set(np.log(X) / 2, y)).scales
    assert scales[[1, 4]].min() > 3 * scales[[0, 2, 3, 5]].max()


def test_a_few_features_are_found_among_thousands():
    rng, y = np.random.default_rng(0), np.arange(400) % 5
    X = rng.normal(size=(400, 2000))
    X[:, :50] += 0.8 * rng.normal(size=(5, 50))[y]
    assert ECOCSearch(views="ranked").fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.93


def test_a_curve_is_steeper_at_a_threshold_and_flat_on_noise():
    X = np.random.default_rng(0).random((800, 4))
    view = fit_view("ranked", training_set(X, (X[:, 0] > 0.7) + 2 * (X[:, 1] > 0.5)))
    rises = np.diff(view(np.tile([[0.1], [0.3], [0.6], [0.8]], 4)), axis=0)
    assert rises[2, 0] > 1.2 * rises[0, 0] > 0
    assert rises[2, 0] > 5 * rises[:, 2:].max()


def test_the_default_search_beats_one_kernel_on_skewed_data_and_its_code_keeps_the_views():
    (X, y), new = skewed(300), skewed(1000, 1)
    search = ECOCSearch(max_evaluations=100).fit(X, y)
    assert search.score(*new) > 0.95 > 0.85 > SVC(C=10).fit(X, y).score(*new)
    assert sorted(np.argsort(search.feature_importances_)[-2:]) == [1, 4]
    assert search.feature_importances_.sum() == pytest.approx(1)
    best = search.best_estimator_
    again = ECOCClassifier(code=best.code, scale=True).fit(X, y)
    assert again.column_views_ == best.column_views_
    assert "ranked" in again.column_views_
    np.testing.assert_allclose(again.column_margins(X), best.column_margins(X), atol=0.01)


@pytest.mark.parametrize("learner", ["rbf", "linear", "poly", "hmlsvm"])
def test_every_learner_takes_views(learner):
    search = ECOCSearch(learner, views="standard,ranked", max_evaluations=30, refit=False)
    search.fit(*skewed(200))
    assert "ranked" in search.best_estimator_.column_views_
    assert search.score(*skewed(500, 1)) > 0.85


@pytest.mark.parametrize("settings", [{"gamma": 0.5}, {"scale": False}, {"views": "none"}])
def test_a_given_gamma_and_no_scaling_keep_their_meaning(settings, blobs):
    best = ECOCSearch(max_evaluations=20, **settings).fit(*blobs()).best_estimator_
    assert set(best.column_views_) == {"standard"}
    assert best.estimator.gamma == settings.get("gamma", best.estimator.gamma)


def test_sparse_rows_stay_sparse_and_unknown_views_are_refused(blobs):
    X, y = blobs()
    search = ECOCSearch(views="auto", max_evaluations=20).fit(sparse.csr_array(X), y)
    assert all(sparse.issparse(block.bank.vectors) for block in search.model_.scorer.column_sets)
    with pytest.raises(InputError, match="Did you mean 'ranked'"):
        ECOCSearch(views="rankd").fit(X, y)


def test_a_run_shows_its_views_and_predicts_without_the_heavy_libraries(cli):
    X, y = skewed(200)
    table = pd.DataFrame(X, columns=list("abcdef")).assign(kind=np.resize(["x", "y", "z"], 200))
    table.iloc[::9, 0] = np.nan
    table.assign(label=y).to_csv("train.csv", index=False)
    cli("optimize --data train.csv --evaluations 50 --out run")
    record, model = json.loads(Path("run/result.json").read_text()), load("run")
    assert {name for name, _ in record["importances"][:2]} == {"b", "e"}
    assert "r ranked" in cli("show run").stdout
    assert "Which features matter" in Path("run/report.html").read_text("utf-8")
    assert ECOCClassifier(KernelSVM(), pd.read_csv("run/matrix.csv", index_col=0)).fit(table, y)
    script = (
        "import sys; from codesearch.cli import main\n"
        "main('predict --model run --data train.csv'.split(), standalone_mode=False)\n"
        "print(*{'sklearn', 'deap', 'networkx', 'matplotlib'} & set(sys.modules), file=sys.stderr)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert result.stdout.split()[1:] == model.predict(table).astype(str).tolist()
    assert result.stderr.splitlines()[-1] == ""
