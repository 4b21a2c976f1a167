import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from codesearch.data.data_warnings import data_warnings, overlap_warning
from codesearch.data.fingerprints import row_fingerprints
from codesearch.data.preprocessing import Preprocessor

FORMS = [np.asarray, pd.DataFrame, sparse.csr_array]


def warnings_of(X, classes, scale=True):
    return data_warnings(X, classes, Preprocessor(scale).fit(X, classes=classes))


def sorted_rows(n=300, n_features=6):
    classes = np.arange(n) * 4 // n
    return np.random.default_rng(n).normal(size=(n, n_features)) + classes[:, None], classes


@pytest.mark.parametrize("form", FORMS)
def test_a_corrupt_row_and_a_sentinel_are_named(form):
    X, classes = sorted_rows()
    X[16], X[40, 2] = 1e6, -9999
    row, column = warnings_of(form(X), classes)
    assert row.startswith("Row 17 ") and "treated as missing" in row
    assert column.startswith("Feature 3 ")
    fitted = Preprocessor(True).fit(X, classes=classes)
    renumbered = data_warnings(X, classes, fitted, np.arange(300) + 5)
    assert renumbered[0].startswith("Row 21 ")


def test_a_sentinel_is_quoted_with_its_column_also_without_scaling():
    X, classes = sorted_rows()
    X[40, 2] = -9999
    (warning,) = warnings_of(pd.DataFrame(X, columns=list("abcdef")), classes, scale=False)
    assert warning.startswith("Column 'c' ") and "-9999 in row 41" in warning
    assert "treated as missing" not in warning


@pytest.mark.parametrize("n", [40, 30_000])
@pytest.mark.parametrize("kind", ["code", "word", "id", "text id", "subtype"])
def test_a_feature_that_gives_the_label_away_is_named(kind, n):
    X, classes = sorted_rows(n)
    leak = {
        "code": np.array([7, 0, np.nan, 2])[classes],
        "word": np.array(list("dacb"))[classes],
        "id": np.arange(n),
        "text id": [f"s{row:05}" for row in range(n)],
        "subtype": classes + 4 * (np.arange(n) % 3),
    }[kind]
    (warning,) = warnings_of(pd.DataFrame(X, columns=list("abcdef")).assign(leak=leak), classes)
    assert warning.startswith("Column 'leak' alone gives the class away")


@pytest.mark.parametrize("form", FORMS)
def test_a_copy_of_the_label_with_a_few_slips_is_named(form):
    X, classes = sorted_rows(2000)
    X[:, 4] = classes
    X[::250, 4] = 1
    (warning,) = warnings_of(form(X), classes)
    assert warning.startswith("Feature 5 ")


@pytest.mark.parametrize("n", [6, 12, 24, 60])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_wide_noise_gives_no_warning(n, n_classes):
    rng = np.random.default_rng(n)
    X = np.c_[rng.normal(size=(n, 5000)), rng.random((n, 5000)) < rng.random(5000)]
    assert warnings_of(X, np.arange(n) * n_classes // n) == []


def test_copies_constants_and_far_classes_give_no_warning():
    X, classes = sorted_rows(20)
    assert warnings_of(np.c_[X[:, :2], np.ones(20)].repeat(99, 0), classes.repeat(99)) == []
    assert warnings_of(X + 100 * classes[:, None], classes) == []


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("levels", [2, 4, 1000])
def test_overlap_is_told_from_natural_repeats(form, levels):
    train, test = np.random.default_rng(0).integers(0, levels, (2, 1500, 6))
    assert overlap_warning(form(train), form(test)) is None
    assert overlap_warning(form(train), train[::-1] * 1.0).startswith("The test rows are the")
    if levels > 2:
        assert "also training rows" in overlap_warning(form(train), np.r_[test[:300], train[:200]])


def test_overlap_matches_columns_by_name_and_counts_rows():
    rows = pd.DataFrame({"word": [f"w{at // 2}" for at in range(400)], "x": [1, np.nan] * 200})
    assert overlap_warning(rows[:300], rows[300:]) is None
    assert overlap_warning(rows[:300], rows[250:][["x", "word"]]).startswith("50 of the 150 ")


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(st.tuples(*[st.sampled_from([0.0, -0.0, 1, -1, 2, 0.5])] * 4), min_size=1))
def test_fingerprints_are_equal_just_for_equal_rows(rows):
    X = np.array(rows, dtype=float)
    prints = row_fingerprints(X)
    assert ((prints[:, None] == prints) == (X[:, None] == X).all(axis=2)).all()
    for form in (pd.DataFrame, sparse.csr_array, np.float32):
        assert (row_fingerprints(form(X)) == prints).all()
