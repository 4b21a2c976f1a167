"""The searched code of a default run: SVM and ridge columns of several views, with weights."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone

from codesearch import ECOCSearch, design, load, save
from codesearch.codes.decoders.fixed import RULES, FixedDecoder
from codesearch.codes.matrix import CodingMatrix, column_keys
from codesearch.learners.views.fold_views import FoldViews
from codesearch.training.dense.columns import KnownParts, train_code
from codesearch.training.dense.pooling import part_weights
from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings


def mixed(n_rows, seed):
    """A threshold on a skewed feature, and a slanted border; four features say nothing."""
    Z = np.random.default_rng(seed).normal(size=(n_rows, 7))
    y = 2 * (Z[:, 0] > 0.2) + (Z[:, 1] + Z[:, 2] + Z[:, 6] / 3 > 0)
    return np.column_stack([np.exp(3 * Z[:, 0]), Z[:, 1:6]]), y


@pytest.fixture(scope="module")
def search():
    return ECOCSearch().fit(*mixed(400, 0))


def test_the_default_mixes_views_with_no_column_twice(search):
    code = search.best_estimator_.code
    assert search.best_code_ == "searched"
    np.testing.assert_array_equal(search.searched_matrix_, search.best_matrix_)
    assert len({config.view for config in code.configs}) > 1
    assert len(set(zip(code.configs, column_keys(code.signs), strict=True))) == code.n_columns
    assert search.score(*mixed(2000, 1)) > 0.88


def test_it_predicts_alike_when_saved_pickled_or_fitted_again(search, tmp_path):
    new, best = mixed(200, 1)[0], search.best_estimator_
    save(search, tmp_path / "model")
    for other in load(tmp_path / "model"), pickle.loads(pickle.dumps(best)):
        np.testing.assert_allclose(other.predict_proba(new), best.predict_proba(new), atol=1e-5)
        again = clone(other).fit(*mixed(400, 0))
        np.testing.assert_allclose(again.column_margins(new), best.column_margins(new), atol=0.02)
        np.testing.assert_array_equal(again.model_.scorer.code.weights, best.code.weights)


def test_two_threads_give_the_same_model(search):
    other, new = ECOCSearch(n_jobs=2).fit(*mixed(400, 0)), mixed(200, 1)[0]
    np.testing.assert_array_equal(other.predict_proba(new), search.predict_proba(new))


def test_on_noise_the_weights_do_not_flatter_the_figure():
    rng = np.random.default_rng(0)
    runs = [ECOCSearch().fit(rng.normal(size=(240, 20)), np.arange(240) % 4) for _ in range(4)]
    assert np.mean([one.comparison_[0]["check_score"] for one in runs]) > 0.69


@pytest.mark.parametrize("view", ["weighted", "whitened", "ranked", "curved"])
def test_a_folds_view_does_not_depend_on_the_rows_that_it_judges(view):
    run = prepare_run(Settings(), *mixed(200, 0))
    X = np.where((run.folds == 0)[:, None], 0, run.sample.X)
    one, other = (FoldViews(data, run.folds, 0) for data in (run.sample, replace(run.sample, X=X)))
    np.testing.assert_array_equal(one.get(view, 0)(X), other.get(view, 0)(X))
    assert not np.allclose(one.get(view, 1)(X), other.get(view, 1)(X))


def test_known_margins_serve_a_column_in_any_code_and_either_sign():
    run = prepare_run(Settings(views="none"), *mixed(200, 0))
    trainers, known = run.sample_trainers(run.plan.learners[0]), KnownParts()
    first = train_code(trainers, CodingMatrix.of(design("ova", 4)), known=known).held_out.margins
    code = CodingMatrix.of(np.hstack([design("ovo", 4), -design("ova", 4)]))
    margins = train_code(trainers, code, known=known).held_out.margins
    np.testing.assert_array_equal(margins[6:], -first)
    np.testing.assert_allclose(margins, train_code(trainers, code).held_out.margins, atol=0.1)


@pytest.mark.parametrize("name", RULES)
def test_a_whole_weight_acts_as_so_many_copies_of_the_column(name):
    rng, entries = np.random.default_rng(0), design("sparse", 5, 9)
    counts, margins = rng.integers(1, 4, 9), rng.normal(size=(9, 30))
    weighted = replace(CodingMatrix.of(entries), column_weights=counts.astype(float))
    copied = FixedDecoder(CodingMatrix.of(entries.repeat(counts, axis=1)), name)
    found = FixedDecoder(weighted, name).losses(margins)
    np.testing.assert_allclose(found, copied.losses(margins.repeat(counts, axis=0)), rtol=1e-5)


def test_the_weights_of_parts_are_those_that_made_the_classes():
    rng, truth = np.random.default_rng(0), np.array([0.8, 0, 0.4])
    losses = 2 * rng.normal(size=(3, 4, 8000)).astype(np.float32)
    shares = softmax(-np.tensordot(truth, losses, 1), axis=0)
    classes = (shares.cumsum(axis=0) < rng.random(8000)).sum(axis=0)
    found = part_weights(losses, classes, np.ones(8000))
    np.testing.assert_allclose(found, truth, atol=0.05)
    assert found[1] == 0
