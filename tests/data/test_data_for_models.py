"""Files are read at the layout of the model that will take them."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from codesearch.core.errors import DataWarning, InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.preprocessing import Preprocessor
from codesearch.files.reading import (
    read_chunks,
    read_chunks_with_cells,
    read_dataset,
    read_labelled,
)

pytestmark = pytest.mark.filterwarnings("ignore::codesearch.core.errors.DataWarning")

NAMED = "id,size,code,kind\n1,1.5,a,1\n2,2.5,07,2\n3,3.5,b,x\n"
HEADLESS = "".join(f"{i},{100 + i % 5}.5,{i % 4 - 50},{i % 3}\n" for i in range(1, 31))


class Model:
    def __init__(self, folder, training, **options):
        self.path = folder / "rows.txt"
        self.path.write_text(training)
        data = read_dataset(self.path, ReadOptions(**options))
        self.preprocessor = Preprocessor(False).fit(data.X)
        self.classes, self.layout = np.unique(data.y), json.loads(json.dumps(data.layout))

    def rows(self, text):
        self.path.write_text(text)
        chunks = read_chunks(self.path, None, self.preprocessor, self.layout)
        prepared = [self.preprocessor.transform(chunk) for chunk in chunks]
        return np.vstack([X.toarray() if hasattr(X, "toarray") else X for X in prepared]).tolist()

    def cells(self, path, copied):
        chunks = list(read_chunks_with_cells(path, None, self.preprocessor, self.layout, copied))
        assert all(len(cells) == c.X.shape[0] for c in chunks for cells in c.cells.values())
        return {name: [x for c in chunks for x in c.cells[name]] for name in chunks[0].cells}

    def labels(self, text):
        self.path.write_text(text)
        return read_labelled(
            self.path, None, self.preprocessor, self.classes, self.layout
        ).y.tolist()


def test_columns_are_matched_by_name_and_keep_their_types(tmp_path):
    model = Model(tmp_path, NAMED.replace("kind", "class"))
    assert model.rows("CODE;extra;size\n07;q;4\nnew;q;\n") == [[4, 1, 0, 0], [2.5, 0, 0, 0]]
    assert model.labels("class,code,size\n1,07,4\n1.0,a,5\n") == ["1", "1.0"]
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
    monkeypatch.setattr("codesearch.files.formats.text.BLOCK_SIZE", 8)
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


def test_a_short_row_that_starts_like_a_comment_is_not_lost(tmp_path):
    model = Model(tmp_path, "a,b,class\n1,2,x\n3,4,y\n")
    assert model.rows("tag,a,b\n#1,1,2\n# checked\n#2,3,4\n") == [[1, 2], [3, 4]]
    for short in ("#2,3", "# 2,3", "#2"):
        with pytest.raises(InputError, match="Line 3 "):
            model.rows(f"tag,a,b\n#1,1,2\n{short}\n#3,3,4\n#4,3,4\n")


def test_missing_numbers_are_counted_over_all_chunks(tmp_path, monkeypatch):
    model = Model(tmp_path, "a,b,class\n1,2,x\n3,4,y\n")
    monkeypatch.setattr("codesearch.files.formats.text.BLOCK_SIZE", 8)
    with pytest.warns(DataWarning, match="^9 missing .* in 'b'") as caught:
        model.rows("a,b\n" + "1,\n2,3\n" * 9)
    assert len(caught) == 1


def test_the_decimal_mark_of_training_settles_a_doubt(tmp_path):
    model = Model(tmp_path, "a;b;class\n2.683;1;x\n980;2;y\n", decimal=",")
    with pytest.warns(DataWarning, match="as in training"):
        assert model.rows("a;b\n1.200;1\n") == [[1200, 1]]


def test_weights_are_not_needed_to_predict(tmp_path):
    model = Model(tmp_path, HEADLESS.replace("\n", ",2\n"), row_weights="5")
    assert model.rows("31,101.5,-49") == model.rows("31,101.5,-49,2,7") == [[101.5, -49]]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_cells_are_copied_as_typed_for_every_row(tmp_path, monkeypatch, suffix):
    model = Model(tmp_path, "a,b,class\n1,2,x\n3,4,y\n")
    monkeypatch.setattr("codesearch.files.formats.text.BLOCK_SIZE", 8)
    cells = {
        "id": ["007", "", "NA", "9" * 20],
        "a": ["1.50", "", "2", "3"],
        "b": ["1", "", "", "2"],
    }
    path = tmp_path / f"new.{suffix}"
    getattr(pd.DataFrame(cells), f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    assert model.cells(path, None) == cells
    assert model.cells(path, ["ID"]) == model.cells(path, ["1"]) == {"id": cells["id"]}
    with pytest.raises(InputError, match=r"no column 'key'.*--id"):
        model.cells(path, ["key"])


def test_vectors_are_copied_from_arrays_and_libsvm(tmp_path):
    model = Model(tmp_path, "a 1:1 2:1\nb 1:2\n")
    assert model.cells(model.path, None) == {"label": ["a", "b"]}
    path = tmp_path / "d.npz"
    np.savez(path, X=np.eye(2), who=["p", "q"])
    assert model.cells(path, None) == model.cells(path, ["who"]) == {"who": ["p", "q"]}
