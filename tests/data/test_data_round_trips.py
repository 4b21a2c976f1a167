"""Generated tables come back from every format, as independent writers save them."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from codesearch.core.read_options import ReadOptions
from codesearch.files.reading import read_dataset

NUMBERS = st.floats(-1e9, 1e9, allow_subnormal=False).map(lambda number: round(number, 6))
LABELS = st.text("ab é猫,;|\t\n\"'%#{}\\?1", max_size=6).map("k{}z".format)


@st.composite
def tables(draw):
    n_rows, n_features = draw(st.integers(2, 9)), draw(st.integers(2, 4))
    row = st.lists(NUMBERS, min_size=n_features, max_size=n_features)
    X = np.array(draw(st.lists(row, min_size=n_rows, max_size=n_rows)))
    classes = draw(st.lists(LABELS, min_size=2, max_size=3, unique=True))
    return X, np.resize(classes, n_rows)


def frame(X, y):
    return pd.DataFrame(X).add_prefix("f").assign(label=y)


def delimited(**options):
    return lambda path, X, y: frame(X, y).to_csv(path, index=False, **options)


def write_arff(path, X, y):
    quoted = [repr(label + '"')[:-2] + "'" for label in y.tolist()]
    lines = [f"@attribute f{at} numeric" for at in range(X.shape[1])]
    lines += [f"@attribute label {{{','.join(dict.fromkeys(quoted))}}}", "@data"]
    lines += [",".join([*map(str, row), label]) for row, label in zip(X, quoted, strict=True)]
    path.write_text("\n".join(lines), "utf-8")


WRITERS = {
    "comma.csv": delimited(),
    "tab.csv.gz": delimited(sep="\t", lineterminator="\r\n"),
    "european.csv": delimited(sep=";", decimal=",", encoding="utf-16"),
    "quoted.csv": delimited(sep="|", quoting=csv.QUOTE_ALL, encoding="utf-8-sig"),
    "t.arff": write_arff,
    "t.xlsx": lambda path, X, y: frame(X, y).to_excel(path, index=False, engine="openpyxl"),
    "t.parquet": lambda path, X, y: frame(X, y).to_parquet(path),
    "t.npz": lambda path, X, y: np.savez(path, X=X, y=y),
    "t.mat": lambda path, X, y: savemat(path, {"X": X, "y": y.astype(object)}),
}
quick = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("name", WRITERS)
@quick
@given(table=tables())
def test_round_trip(tmp_path_factory, name, table):
    path = tmp_path_factory.getbasetemp() / name
    WRITERS[name](path, *table)
    data = read_dataset(path, ReadOptions(decimal="," if name == "european.csv" else None))
    assert_allclose(data.X, table[0], rtol=1e-14)
    assert data.y.tolist() == table[1].tolist()


@quick
@given(table=tables())
def test_libsvm_round_trip(tmp_path_factory, table):
    path = tmp_path_factory.getbasetemp() / "t.svm"
    X, y = np.c_[table[0], np.ones(len(table[0]))], np.unique(table[1], return_inverse=True)[1]
    dump_svmlight_file(sparse.csr_matrix(X), y, str(path), zero_based=False)
    data = read_dataset(path)
    assert_allclose(data.X.toarray(), X, rtol=1e-14)
    assert data.y.tolist() == y.tolist()
