import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from codesearch.core.errors import InputError
from codesearch.data.preprocessing import Preprocessor
from codesearch.storage.preprocessor_state import preprocessor_from_state, preprocessor_to_state


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(3, 2, (40_000, 5))


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "colour": ["red", "blue", None, "red"],
            "size": pd.array([1, None, 3, 5], dtype="Int64"),
            "ripe": [True, False, True, True],
            "grade": pd.Categorical([2, 1, 2, 2]),
        }
    )


def test_scaling_matches_scikit_learn(X):
    X[:, 1] = 0.1
    weights = np.arange(len(X)) % 4
    out = Preprocessor(True).fit(X, weights).transform(X)
    assert out.dtype == np.float32 and out.flags.c_contiguous
    assert_allclose(out, StandardScaler().fit(X, sample_weight=weights).transform(X), atol=1e-6)


def test_small_spread_round_a_large_value(X):
    shifted = 1e9 + X / 1000
    exact = shifted - 1e9
    out = Preprocessor(True).fit(shifted).transform(shifted)
    assert_allclose(out, (exact - exact.mean(0)) / exact.std(0), atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_weights_equal_repeated_rows(form):
    X = np.array([[1, 0], [np.nan, 2], [4, -3], [1e200, 50]])
    weighted = Preprocessor(True).fit(form(X), np.array([2, 1, 3, 0]))
    repeated = Preprocessor(True).fit(form(X.repeat([2, 1, 3, 0], axis=0)))
    assert weighted.means[0] == pytest.approx(14 / 5)
    assert_allclose(weighted.spreads, repeated.spreads)


def test_table_is_encoded_and_matched_by_name(frame):
    fitted = Preprocessor(False).fit(frame)
    assert [fitted.input_names[at] for at in fitted.categories] == ["colour", "grade"]
    assert_array_equal(fitted.transform(frame)[:2], [[1, 1, 0, 1, 0, 1, 0], [3, 0, 1, 0, 1, 0, 1]])
    new = pd.DataFrame({"grade": ["1"], "x": 0, "ripe": "TRUE", "size": 7.0, "colour": "pink"})
    assert_array_equal(fitted.transform(new), [[7, 1, 0, 0, 1, 0, 0]])
    with pytest.raises(InputError, match="'colour', 'ripe'"):
        fitted.transform(frame[["size", "grade"]])
    with pytest.raises(InputError, match=r"'size'.*'big'"):
        fitted.transform(frame.assign(size="big"))


@pytest.mark.parametrize("library", ["polars", "pyarrow", "batch"])
def test_other_tables_are_treated_like_pandas(frame, library):
    module = pytest.importorskip("polars" if library == "polars" else "pyarrow")
    arrow = pytest.importorskip("pyarrow")
    make = {"polars": "DataFrame", "pyarrow": "table", "batch": "record_batch"}[library]
    frame = frame.assign(grade=pd.Categorical(["2", "1", None, "2"]), code=["1", "2", "3", "1"])

    def converted(columns):
        return getattr(module, make)(arrow.RecordBatch.from_pandas(frame[columns]))

    expected = Preprocessor(True).fit(frame).transform(frame)
    fitted = Preprocessor(True).fit(converted(frame.columns))
    assert [fitted.input_names[at] for at in fitted.categories] == ["colour", "grade", "code"]
    assert_array_equal(fitted.transform(converted(frame.columns[::-1])), expected)


def test_outputs_are_traced_to_inputs(frame):
    fitted = Preprocessor(True).fit(frame)
    names = [fitted.input_names[at] for at in fitted.feature_of_output]
    assert names == ["size", "ripe", "colour", "colour", "grade", "grade", "size"]
    assert Preprocessor(True).fit(np.eye(2)).input_names == ["x0", "x1"]


def test_sparse_values_of_at_most_one_stay_as_they_are():
    X = sparse.random_array((50, 8), density=0.3, rng=0, format="csr")
    assert_allclose(Preprocessor(True).fit(X).transform(X).toarray(), X.toarray(), rtol=1e-6)


def test_sparse_features_that_never_occur_cost_nothing():
    def rows(features):
        return sparse.csr_array(([2.0, 4, 8], features, [0, 2, 3]), shape=(2, 10**9))

    tracemalloc.start()
    fitted = Preprocessor(True).fit(rows([5, 10**8, 5]))
    settings, arrays = preprocessor_to_state(fitted)
    out = preprocessor_from_state(settings, arrays).transform(rows([3, 10**8, 10**9 - 1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6
    assert fitted.feature_of_output.tolist() == [5, 10**8]
    assert_array_equal(out.toarray(), [[0, 1], [0, 0]])
    with pytest.raises(ValueError, match="does not fit"):
        preprocessor_from_state(settings, {**arrays, "kept": np.array([7, 5])})


def test_lists_of_words_and_numbers():
    rows = [["a", 1.5], ["b", None], ["c", 2.5]]
    fitted = Preprocessor(False).fit(rows, np.array([1, 1, 0]))
    assert_array_equal(fitted.transform(rows), [[1.5, 1, 0, 0], [1.5, 0, 1, 1], [2.5, 0, 0, 0]])


def test_sparse_and_dense_rows_are_interchangeable():
    X = sparse.random_array((50, 8), density=0.3, rng=0, format="csr") * 3
    rows = np.array([7, 2, 2])
    on_sparse, on_dense = Preprocessor(True).fit(X), Preprocessor(True).fit(X.toarray())
    expected = MaxAbsScaler().fit_transform(X).toarray()[rows]
    for form in (X, X.toarray()):
        assert_allclose(on_sparse.transform(form, rows).toarray(), expected, rtol=1e-6)
    assert_array_equal(on_dense.transform(X, rows), on_dense.transform(X.toarray())[rows])


@pytest.mark.parametrize(("given", "returned"), [("f4", "f4"), ("u1", "f8"), ("?", "f8")])
def test_unscaled_dtype(given, returned):
    X = np.eye(3, dtype=given, order="F")
    out = Preprocessor(False).fit(X).transform(X)
    assert out.dtype == returned and out.flags.c_contiguous and not np.shares_memory(out, X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_bad_input_is_named(X, form):
    fitted = Preprocessor(True).fit(form(X))
    with pytest.raises(InputError, match="X has 3 features, but the model is expecting 5"):
        fitted.transform(form(X[:, :3]))
    X[39_000, 2] = -np.inf
    for call in (fitted.transform, Preprocessor(True).fit):
        with pytest.raises(InputError, match=r"infinity at row 39000 .* feature 2"):
            call(form(X))


def test_fit_takes_no_copy_of_the_data():
    X = np.ones((200_000, 50), dtype=np.float32)
    tracemalloc.start()
    Preprocessor(True).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 8


def test_state_round_trip(frame):
    fitted = Preprocessor(True).fit(frame)
    settings, arrays = preprocessor_to_state(fitted)
    restored = preprocessor_from_state(json.loads(json.dumps(settings)), arrays)
    assert_array_equal(restored.transform(frame), fitted.transform(frame))
    with pytest.raises(ValueError, match="does not fit"):
        preprocessor_from_state(settings, {**arrays, "means": np.zeros(9)})


def test_gaps_are_flagged_once_for_the_columns_that_share_them():
    X = np.random.default_rng(0).normal(size=(50, 5))
    X[:, 0], X[::2, 0], X[::3, 2:4], X[:, 4] = 1, np.nan, np.nan, np.nan
    out = Preprocessor(True).fit(X).transform(X)
    assert_array_equal(out[:, 5:], np.isnan(X[:, [0, 2]]))


@pytest.mark.parametrize("names", [[410, 520, "red"], [0, 1, 2], [2, 0, 1], [1.5, 2.0, (1, 2)]])
def test_columns_are_matched_by_names_of_any_type(names):
    frame = pd.DataFrame(np.random.default_rng(0).normal([0, 5, 50], size=(30, 3)), columns=names)
    settings, arrays = preprocessor_to_state(Preprocessor(True).fit(frame))
    fitted = preprocessor_from_state(json.loads(json.dumps(settings)), arrays)
    expected = fitted.transform(frame.to_numpy())
    assert_array_equal(fitted.transform(frame.iloc[:, [1, 2, 0]]), expected)
    assert_array_equal(fitted.transform(frame.iloc[:, ::-1].assign(extra=1)), expected)


def test_a_numeric_name_that_is_missing_is_named():
    frame = pd.DataFrame(np.eye(2), columns=[410, 520])
    with pytest.raises(InputError, match=r"lacks .*'520'"):
        Preprocessor(True).fit(frame).transform(frame.rename(columns={520: 530}))


def test_a_polars_array_is_that_many_features():
    polars = pytest.importorskip("polars")
    vectors = polars.Series([[1.0, 2], None, [5, None]], dtype=polars.Array(polars.Float64, 2))
    table = polars.DataFrame({"emb": vectors, "size": [7, 8, 9]})
    fitted = Preprocessor(False).fit(table)
    assert fitted.feature_names == ["emb[0]", "emb[1]", "size"]
    assert_array_equal(fitted.transform(table)[:, :3], [[1, 2, 7], [3, 2, 8], [5, 2, 9]])
    with pytest.raises(InputError, match="'emb' holds lists that are not all numbers of one"):
        Preprocessor(False).fit(polars.DataFrame({"emb": [[1], [2, 3]]}))
