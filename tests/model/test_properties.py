"""What must hold for any code and any data."""

import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codesearch import HMLSVM, ECOCClassifier, KernelSVM, LinearSVM, design, load, save
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.core.names import DECODERS, VIEWS

LEARNERS = [KernelSVM(3, gamma=0.2), LinearSVM(center=True, tol=1e-4), HMLSVM(n_trees=1)]
seeded = settings(max_examples=5, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10**6)


def random_code(seed):
    rng = np.random.default_rng(seed)
    code = CodingMatrix.of(design("sparse", 5, 9, random_state=seed))
    return code.configured([ColumnConfig(view) for view in rng.choice(VIEWS, 9).tolist()])


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@seeded
@given(seed=seeds)
def test_our_learners_agree_with_themselves_through_the_adapter(learner, blobs, seed):
    X, y = blobs(4, 40, spread=4, seed=seed)
    X, code = X * [1, 2, 0.5, 3], design("sparse", 4, 7, random_state=seed)
    foreign = type("Foreign", (type(learner),), {})(**learner.get_params())
    ours, theirs = (ECOCClassifier(one, code).fit(X, y) for one in (learner, foreign))
    assert ours.model_.scorer.column_sets[0].learner != theirs.model_.scorer.column_sets[0].learner
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.9
    if not isinstance(learner, HMLSVM):  # Its trees are random, and each column has its own seed.
        np.testing.assert_allclose(ours.column_margins(X), theirs.column_margins(X), atol=0.02)


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@seeded
@given(seed=seeds, order=st.permutations(range(9)))
def test_the_order_of_the_columns_does_not_matter(learner, blobs, seed, order):
    (X, y), code = blobs(5, 15, seed=seed), random_code(seed)
    shuffled = CodingMatrix.of(code.entries[:, order]).configured(
        [code.column_configs[at] for at in order]
    )
    one, two = (ECOCClassifier(learner, own).fit(X, y) for own in (code, shuffled))
    np.testing.assert_allclose(one.column_margins(X)[:, order], two.column_margins(X), atol=1e-4)
    np.testing.assert_allclose(one.predict_proba(X), two.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
@seeded
@given(seed=seeds, decoder=st.sampled_from(DECODERS))
def test_a_saved_model_predicts_what_the_fitted_one_did(learner, blobs, seed, decoder):
    X, y = blobs(5, 15, seed=seed)
    model = ECOCClassifier(learner, random_code(seed), decoder=decoder, scale=True).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        save(model, folder)
        assert np.array_equal(load(folder).predict_proba(X + 0.1), model.predict_proba(X + 0.1))
