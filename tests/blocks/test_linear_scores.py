"""Evidence that is spread over more features than the router's view has axes."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import MultinomialNB

import codesearch
from codesearch import ECOCSearch
from codesearch.training.routed import linear_scores

pytestmark = pytest.mark.filterwarnings("ignore::codesearch.DataWarning")


def embeddings(n_rows, seed):
    """110 classes in 200 features, with ten strong directions of noise."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([seed, 1])
    y, noise = rng.permutation(n_rows) % 110, fixed.normal(0, 0.5, (10, 200))
    X = fixed.normal(0, 0.38, (110, 200))[y] + rng.normal(size=(n_rows, 200))
    return X + rng.normal(size=(n_rows, 10)) @ noise, y


def rare_words(n_rows, seed):
    """20 classes, each with 150 words of its own, among common words that tell nothing."""
    rng = np.random.default_rng(seed)
    y, common = rng.permutation(n_rows) % 20, (3000 * rng.random((n_rows, 30)) ** 3).astype(int)
    words = np.c_[common, 3000 + 150 * y[:, None] + rng.integers(150, size=(n_rows, 4))]
    cells = np.repeat(np.arange(n_rows), 34), words.ravel()
    return sparse.csr_array((np.ones(words.size), cells), (n_rows, 6000)), y


@pytest.mark.parametrize("widest", [1024, 100])
def test_embeddings_are_learned_as_well_as_by_discriminants(widest, monkeypatch, tmp_path):
    monkeypatch.setattr(linear_scores, "_WIDEST", widest)
    monkeypatch.setattr(linear_scores, "_MOST_AXES", 40)
    (X, y), (new, truth) = embeddings(1320, 0), embeddings(2000, 1)
    search, peer = ECOCSearch().fit(X, y), LinearDiscriminantAnalysis("lsqr", "auto").fit(X, y)
    error, line = 1 - search.score(new, truth), search.comparison_[0]
    assert error < 1 - peer.score(new, truth) + 0.02
    assert abs(line["check_score"] - error) < 3 * line["check_score_se"]
    found = search.best_estimator_.explain(new, 0)
    assert found.features[0]["effect"] > 0 and found.probability > found.baseline

    onnxruntime = pytest.importorskip("onnxruntime")
    codesearch.export(search, tmp_path / "m.onnx", with_training_rows=True)
    session, rows = onnxruntime.InferenceSession(tmp_path / "m.onnx"), new[:50].astype(np.float32)
    found = session.run(None, {session.get_inputs()[0].name: rows})[1]
    np.testing.assert_allclose(found, search.predict_proba(rows), atol=2e-3)


def test_rare_words_reach_the_router():
    (X, y), (new, truth) = rare_words(1200, 0), rare_words(1000, 1)
    search = ECOCSearch().fit(X, y)
    assert sparse.issparse(search.model_.scorer.routed.planes.weights)
    assert search.score(new, truth) > MultinomialNB().fit(X, y).score(new, truth) - 0.03
    copy = pickle.loads(pickle.dumps(search))
    assert np.array_equal(copy.predict_proba(new), search.predict_proba(new))


def test_a_router_that_needs_no_linear_scores_has_none(searched):
    assert searched.model_.scorer.routed.planes is None
