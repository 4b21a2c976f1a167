"""Files are read at the layout of the model that will take them."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from codesearch.core.errors import DataWarning, InputError
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.readers import read_chunks, read_dataset, read_labelled, text_table

NAMED = "id,size,code,kind\n1,1.5,a,1\n2,2.5,07,2\n3,3.5,b,x\n"
HEADLESS = "".join(f"{i},{100 + i % 5}.5,{i % 4 - 50},{i % 3}\n" for i in range(1, 31))


class Model:
    def __init__(self, folder, training):
        self.path = folder / "rows.txt"
        self.path.write_text(training)
        data = read_dataset(self.path)
        self.preprocessor = Preprocessor(False).fit(data.X)
        self.classes, self.layout = np.unique(data.y), json.loads(json.dumps(data.layout))

    def rows(self, text):
        self.path.write_text(text)
        chunks = read_chunks(self.path, None, self.preprocessor, self.layout)
        prepared = [self.preprocessor.transform(chunk) for chunk in chunks]
        return np.vstack([X.toarray() if hasattr(X, "toarray") else X for X in prepared]).tolist()

    def labels(self, text):
        self.path.write_text(text)
        return read_labelled(
            self.path, None, self.preprocessor, self.classes, self.layout
        ).y.tolist()


def test_columns_are_matched_by_name_and_keep_their_types(tmp_path):
    model = Model(tmp_path, NAMED.replace("kind", "class"))
    assert model.rows("CODE;extra;size\n07;q;4\nnew;q;\n") == [[4, 1, 0, 0], [2.5, 0, 0, 0]]
    assert model.labels("class,code,size\n1,07,4\n1.0,a,5\n") == ["1", "1"]
    with pytest.raises(InputError, match=r"lacks columns .*'code'"):
        model.rows("size,colour\n1,a\n")
    with pytest.raises(InputError, match="label column 'class'"):
        model.labels("id,size,code\n1,1,a\n")
    with pytest.raises(InputError, match="'size' holds 'big'"):
        model.rows("size,code\nbig,a\n")


@pytest.mark.parametrize("row", ["31,101.5,-49,2", "31,101.5,-49", "101.5,-49,2", "101.5,-49"])
def test_no_header_with_or_without_id_and_label(tmp_path, row):
    assert Model(tmp_path, HEADLESS).rows(row) == [[101.5, -49]]


def test_labels_take_the_type_of_the_classes(tmp_path):
    model = Model(tmp_path, HEADLESS)
    assert model.labels("101.5,-49,2.0\n101.5,-49,9\n") == [2, 9]
    with pytest.raises(InputError, match="'cat' are not among"):
        model.labels("101.5,-49,cat\n")
    with pytest.raises(InputError, match="expecting 2 features"):
        model.rows("1,2,3,4,5,6\n")


def test_every_row_comes_out_in_order(tmp_path, monkeypatch):
    model = Model(tmp_path, "a,b,class\n1,2,x\n3,4,y\n")
    monkeypatch.setattr(text_table, "BLOCK_CHARACTERS", 100)
    text = "b,class,a\nNA,,NA\n" + "".join(f"{i},,-{i}\n" for i in range(100))
    assert model.rows(text) == [[2, 3]] + [[-i, i] for i in range(100)]


def test_libsvm_is_read_at_the_models_width(tmp_path):
    model = Model(tmp_path, "+1 1:0.5 3:2 # note\n-1 2:1\n")
    assert model.classes.tolist() == [-1, 1]
    assert model.rows("1 2:4\n1:7\n-1\n") == [[0, 4, 0], [7, 0, 0], [0, 0, 0]]
    with pytest.warns(DataWarning, match="ignored"):
        assert model.rows("1 1:1 9:4\n") == [[1, 0, 0]]
    with pytest.raises(InputError, match="Line 3 "):
        model.rows("1 1:1\n1 1:1\n1 1:one\n")
    assert Model(tmp_path, "a 0:1 1:2\nb 1:3\n").rows("a 1:5\n") == [[0, 5]]


def test_a_model_fitted_on_an_array(tmp_path):
    X, y = np.array([[1.5, 20], [2.5, 30], [3.5, 40]]), np.array([1, 2, 3])
    fitted = Preprocessor(True).fit(X)
    np.savez(tmp_path / "d.npz", x_train=X, y_train=y, x_test=X[:1], y_test=np.array(["1"]))
    data = read_labelled(tmp_path / "d.npz", None, fitted, y)
    assert (data.X.tolist(), data.y.tolist()) == ([[1.5, 20]], [1])
    for text in ("p,q,kind\n2.5,30,2\n", "2,2.5,30\n", "id,label,p,q\n9,2,2.5,30\n"):
        (tmp_path / "d.csv").write_text(text)
        data = read_labelled(tmp_path / "d.csv", None, fitted, y)
        assert_array_equal(data.X, [[2.5, 30]])
        assert data.y.tolist() == [2]


def test_columns_whose_names_are_numbers(tmp_path):
    model = Model(tmp_path, "400,450,class\n0.5,0.25,a\n0.75,0.5,b\n")
    assert model.rows("450,400\n0.1,0.2\n") == [[0.2, 0.1]]
