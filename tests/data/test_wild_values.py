import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from codesearch.data.preprocessing import Preprocessor, wild_values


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
    fitted = Preprocessor(True).fit(form(X))
    (found,) = fitted.wild
    assert (found.feature, found.count, found.rows[0], found.wildest) == (
        feature,
        n,
        0,
        X[0, feature],
    )
    out = dense(Preprocessor.from_state(*fitted.to_state()).transform(form(X)))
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
    far_class = rng.normal(size=size) + 1000 * (np.arange(n) < n // 12 * (n > 100))[:, None]
    amounts = rng.exponential(size=size) * (rng.random(size) < 0.05)
    X = np.c_[rng.normal(size=size), rng.exponential(size=size), rng.random(size) < 0.02]
    fitted = Preprocessor(True).fit(np.c_[X, far_class, amounts])
    assert not fitted.wild and set(fitted.to_state()[1]) == {"means", "spreads"}


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(st.integers(0, 999), st.floats(0, 0.95), st.floats(0, 0.9), st.integers(-4, 8))
def test_the_quick_pass_misses_nothing_that_sorting_finds(seed, zeros, missing, magnitude):
    rng = np.random.default_rng(seed)
    X = rng.standard_cauchy((300, 30)) * (rng.random((300, 30)) > zeros)
    X[rng.random(X.shape) < missing] = np.nan
    X[0, 0] = 1e7
    X *= 10.0**magnitude
    expected = [wild_values.in_feature(at, X[:, at], np.ones(300)) for at in range(30)]
    assert Preprocessor(True).fit(X).wild == [found for found in expected if found]
