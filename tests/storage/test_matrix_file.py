import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.errors import InputError
from codesearch.storage.matrix_file import read_costs, read_matrix, write_code

MATRIX = np.array([[1, 1, 0], [-1, 0, 1], [0, -1, -1]], dtype=np.int8)
BARE = "1,1,0\n-1,0,1\n0,-1,-1\n"
NAMED = "a,1,1,0\nb,-1,0,1\nc,0,-1,-1\n"


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "m.txt").write_text(text, encoding="utf-8")
        return tmp_path / "m.txt"

    return saved


@pytest.mark.parametrize(
    "names",
    [
        ["=1+1", "007", "NA"],
        ["-1", "0", "1"],
        ["a", "a", "b"],
        [" a ", "", "two\r\nlines"],
        ['"q"', "'=x", "a;b,c\td"],
        ["e\u0301", "# é", "```"],
    ],
)
@pytest.mark.parametrize("n_columns", [1, 3])
def test_round_trip(tmp_path, names, n_columns):
    write_code(tmp_path / "m.csv", CodingMatrix.of(MATRIX[:, :n_columns]), names)
    entries, read_names = read_matrix(tmp_path / "m.csv")
    assert_array_equal(entries, MATRIX[:, :n_columns], strict=True)
    assert read_names == names


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (BARE, None),
        ("+1  1.0  0\n−1  0  1e0\n 0 -1 -1", None),
        ("1,0;1,0;0,0\n-1,0;0,0;1,0\n0,0;-1,0;-1,0\n", None),
        ("M = [1 1 0; -1, 0, 1\n 0 -1 ...\n -1];", None),
        ("M =\n\n   1   1   0\n  -1   0   1\n   0  -1  -1\n", None),
        (repr(MATRIX), None),
        ("f1,f2,f3\n" + BARE, None),
        ("0,1,2\n" + BARE, None),
        (pd.DataFrame(MATRIX).to_csv(), None),
        (NAMED, "abc"),
        ("My code\n\n,1,2,3\n" + NAMED, "abc"),
        ("V1,V2,V3\n" + NAMED, "abc"),
        ("2,1,1,0\n0,-1,0,1\n1,0,-1,-1\n", "201"),
    ],
)
def test_habits(saved, text, names):
    entries, read_names = read_matrix(saved(text))
    assert_array_equal(entries, MATRIX)
    assert read_names == (names and list(names))


def test_binary_formats(tmp_path):
    np.save(tmp_path / "m.npy", MATRIX)
    savemat(tmp_path / "m.mat", {"M": MATRIX * 1.0, "k": 3})
    pd.DataFrame(MATRIX, index=list("abc")).to_excel(tmp_path / "m.xlsx")
    for name, names in (("m.npy", None), ("m.mat", None), ("m.xlsx", list("abc"))):
        assert_array_equal(read_matrix(tmp_path / name)[0], MATRIX)
        assert read_matrix(tmp_path / name)[1] == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NAMED.replace("-1,0", "-1,0.5"), "row 2, column 2 .* '0.5'"),
        (BARE.replace("\n0", "\n2"), "row 3, column 1 .* '2'"),
        (BARE.replace("-1,0,1", "-1,0"), "row 2, column 3 .* empty"),
    ],
)
def test_a_bad_cell_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_matrix(saved(text))


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("0 2.5\n1 0\n", None, None),
        ("a,b\n0,2.5\n1,0\n", None, ["a", "b"]),
        ("a,0,2.5\nb,1,0\n", ["a", "b"], None),
        (";7;5\n5;0;2,5\n7;1;0\n", ["5", "7"], ["7", "5"]),
        ("true,a,b\na,0,2.5\nb,1,0\n", ["a", "b"], ["a", "b"]),
    ],
)
def test_costs(saved, text, rows, columns):
    costs, *names = read_costs(saved(text))
    assert (costs.tolist(), names) == ([[0, 2.5], [1, 0]], [rows, columns])


def test_costs_must_be_square(saved):
    with pytest.raises(InputError, match="2 rows and 3 columns"):
        read_costs(saved("0,1,2\n1,0,3\n"))


def test_a_row_of_sums_is_no_class(tmp_path):
    path = tmp_path / "m.csv"
    for last, names in (("Total,0,1", ["a", "b"]), ("Total,0,-1", ["a", "b", "Total"])):
        path.write_text(f"class,u,v\na,1,1\nb,-1,0\n{last}\n")
        assert read_matrix(path)[1] == names
