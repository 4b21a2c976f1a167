import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import scale

from codesearch.data.preprocessing import Preprocessor, wild_values
from codesearch.storage.preprocessor_state import preprocessor_from_state, preprocessor_to_state


def clean(n=200):
    rng = np.random.default_rng(0)
    return np.c_[rng.normal(size=(n, 2)), rng.random(n) < 0.5, np.arange(n) % 16 == 9]


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("feature", [0, 2, 3])
@pytest.mark.parametrize("sentinels", [[-9999], [-9999] * 8, [1e200, -999]])
def test_sentinels_leave_the_other_rows_nearly_as_they_were(form, feature, sentinels):
    X, n = clean(), len(sentinels)
    expected = dense(Preprocessor(True).fit(form(X)).transform(form(X)))
    X[:n, feature] = sentinels
    fitted = Preprocessor(True).fit(form(X), classes=np.arange(len(X)) % 4)
    (found,) = fitted.wild
    assert (found.feature, found.count, found.rows[0], found.wildest) == (
        feature,
        n,
        0,
        X[0, feature],
    )
    out = dense(preprocessor_from_state(*preprocessor_to_state(fitted)).transform(form(X)))
    assert_allclose(out[n:], expected[n:], rtol=0.25, atol=0.2)
    assert np.abs(out).max() < 6


def test_without_scaling_they_are_reported_and_kept():
    X = clean()
    X[7] = 1e6
    fitted = Preprocessor(False).fit(X)
    assert [found.rows for found in fitted.wild] == [(7,)] * 4
    assert_array_equal(fitted.transform(X), X)


def test_weights_act_as_copies():
    X, weights = clean(), np.arange(200) % 3
    X[0, 0], X[2, 1] = 1e6, -1e6
    weighted = Preprocessor(True).fit(X, weights)
    repeated = Preprocessor(True).fit(X.repeat(weights, axis=0))
    assert [found.feature for found in weighted.wild] == [1]
    assert_allclose(weighted.transform(X), repeated.transform(X), rtol=1e-6)


@pytest.mark.parametrize("n", [8, 25, 400])
def test_ordinary_features_have_none(n):
    rng = np.random.default_rng(n)
    size = (n, 500)
    amounts = rng.exponential(size=size) * (rng.random(size) < 0.05)
    X = np.c_[rng.normal(size=size), rng.exponential(size=size), rng.random(size) < 0.02]
    fitted = Preprocessor(True).fit(np.c_[X, amounts])
    assert not fitted.wild
    assert_allclose(fitted.transform(np.c_[X, amounts]), scale(np.c_[X, amounts]), atol=1e-5)


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(st.integers(0, 999), st.floats(0, 0.95), st.floats(0, 0.9), st.integers(-4, 8))
def test_the_quick_pass_misses_nothing_that_sorting_finds(seed, zeros, missing, magnitude):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((300, 30)) * (rng.random((300, 30)) > zeros)
    X[rng.random(X.shape) < missing] = np.nan
    X[0, 0] = 1e7
    X *= 10.0**magnitude
    expected = [wild_values.in_feature(at, X[:, at], np.ones(300), None) for at in range(30)]
    assert Preprocessor(True).fit(X).wild == [found for found in expected if found]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("heights", [(90, 180), (-1000, -1100), (100, 1e7), (-500, 500)])
def test_far_values_that_go_with_the_classes_keep_their_order_and_their_gap(form, heights):
    X, classes = clean(400), np.r_[[4] * 6, [5] * 6, np.arange(388) % 4]
    X[:12, 0] += np.repeat(heights, 6)
    X[20, 0] = 1e12  # One stray value must not squeeze them together.
    fitted = Preprocessor(True).fit(form(X), classes=classes)
    out = dense(fitted.transform(form(X)))[:, 0]
    rest = np.delete(np.arange(400), 20)
    assert (np.diff(out[rest][np.argsort(X[rest, 0])]) >= 0).all()
    assert np.abs(out[:6, None] - out[6:12]).min() > 2 * out[21:].std()
    assert np.abs(out).max() < 15 * out[21:].std() and abs(out[20]) < out[21:].std()


def test_far_values_whose_height_tells_the_class_are_kept_though_all_classes_have_them():
    X, classes = clean(400), np.arange(400) % 4
    X[:24, 0] += 200 * (1 + classes[:24])
    (found,) = Preprocessor(True).fit(X, classes=classes).wild
    assert len(found.telling) == 24


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("value", [-9999, 999, 65535, 1e300])
@pytest.mark.parametrize("feature", range(4))
def test_a_far_value_in_a_new_row_is_a_missing_one(form, value, feature):
    X = clean()
    X[::7, 1] = np.nan
    fitted, (far, gap) = Preprocessor(True).fit(form(X)), np.tile(clean(9), (2, 1, 1))
    far[:, feature], gap[:, feature] = value, np.nan
    assert_array_equal(dense(fitted.transform(form(far))), dense(fitted.transform(form(gap))))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("constant", [0, 110, 0.1])
def test_a_feature_that_was_constant_has_no_effect(form, constant):
    X = np.c_[clean(), np.full(200, constant)]
    fitted, moved = Preprocessor(True).fit(form(X)), X.copy()
    moved[:, -1] += np.linspace(-130, 130, 200)
    assert_array_equal(dense(fitted.transform(form(moved))), dense(fitted.transform(form(X))))


def test_a_long_tail_goes_on_beyond_the_training_rows():
    X = np.random.default_rng(0).lognormal(sigma=1.5, size=(500, 1))
    fitted = Preprocessor(True).fit(X)
    assert fitted.transform([[4 * X.max()]]) > fitted.transform(X).max()
