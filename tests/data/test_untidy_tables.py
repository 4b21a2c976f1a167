"""Legends beside a table, repeated names, mostly empty labels, and Parquet parts that differ."""

import csv

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from codesearch.core.errors import DataWarning, InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.preprocessing import Preprocessor
from codesearch.files.reading import (
    read_chunks,
    read_chunks_with_cells,
    read_dataset,
    read_labelled,
)

pytestmark = pytest.mark.filterwarnings("ignore:(Left out|Skipped|Took|.* missing number)")
LEGEND = [["class", "u"], *([code, f"means {code}"] for code in "abcde")]


def table(n_rows, header=("u", "v", "w", "kind")):
    numbers = np.random.default_rng(0).normal(size=(n_rows, 3)).round(2).tolist()
    return [list(header), *([*row, "abc"[at % 3]] for at, row in enumerate(numbers))]


def saved(path, *blocks):
    """Each block is its top row, its left column and its cells."""
    cells = {
        (top + down, left + right): cell
        for top, left, rows in blocks
        for down, row in enumerate(rows)
        for right, cell in enumerate(row)
    }
    height, width = np.max(list(cells), axis=0) + 1
    rows = [[cells.get((row, at)) for at in range(width)] for row in range(height)]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
        return path
    for row in rows if path.stem == "ragged" else ():
        while row and row[-1] is None:
            row.pop()
    with path.open("w", newline="") as stream:
        csv.writer(stream, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def assert_read_alike(path, data):
    """As in training, so for evaluating and predicting."""
    model = Preprocessor(scale=True).fit(data.X)
    labelled = read_labelled(path, None, model, np.unique(data.y), data.layout)
    assert labelled.X.equals(data.X) and labelled.y.tolist() == data.y.tolist()
    for copied in ((), None):
        chunks = read_chunks_with_cells(path, None, model, data.layout, copied)
        assert pd.concat(chunk.X for chunk in chunks).equals(data.X)


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv", "t.tsv", "ragged.csv"])
@pytest.mark.parametrize("n_rows", [30, 400])
@pytest.mark.parametrize(
    ("corner", "legend_corner"),
    [((0, 0), (0, 5)), ((0, 0), (4, 7)), ((2, 0), (0, 5)), ((0, 3), (0, 0)), ((0, 0), (28, 5))],
)
def test_a_legend_is_no_part_of_the_table(tmp_path, name, n_rows, corner, legend_corner):
    path = saved(tmp_path / name, (*corner, table(n_rows)), (*legend_corner, LEGEND))
    data, alone = read_dataset(path), read_dataset(saved(tmp_path / "a.csv", (0, 0, table(n_rows))))
    assert data.X.equals(alone.X) and data.y.tolist() == alone.y.tolist()
    assert any("legend" in note for note in data.notes)
    assert_read_alike(path, data)


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv"])
@pytest.mark.parametrize(
    ("cells", "keep"),
    [
        ([1.5 + at**2 % 97 for at in range(700)], ()),
        ([1] * 20, ()),
        ([0.5, *[None] * 600, 2.5], ()),
        ([0.5, 1.5, 2.5], ("extra",)),
    ],
    ids=["full", "repeating", "filled far down", "asked for"],
)
def test_data_past_an_empty_column_stays(tmp_path, name, cells, keep):
    extra = [[cell] for cell in ["extra", *cells]]
    path = saved(tmp_path / name, (0, 0, table(700)), (0, 5, extra))
    data = read_dataset(path, ReadOptions(target="kind", keep=keep))
    assert data.X["extra"].dropna().tolist() == [cell for cell in cells if cell is not None]
    assert_read_alike(path, data)


def test_rows_to_predict_without_a_header_have_no_legend(tmp_path):
    data = read_dataset(saved(tmp_path / "t.csv", (0, 0, table(30))))
    (tmp_path / "new.csv").write_text("1.5,,2.5\n0.5,,\n3.5,,\n")
    (X,) = read_chunks(tmp_path / "new.csv", None, Preprocessor(True).fit(data.X), data.layout)
    assert X["w"][0] == 2.5


def test_losing_most_rows_is_more_than_a_note(tmp_path):
    path = saved(tmp_path / "t.csv", (0, 0, table(60)), (0, 4, LEGEND))
    with pytest.warns(DataWarning, match="Only 5 of 60 rows have a label"):
        assert len(read_dataset(path, ReadOptions(target="class")).y) == 5
    with pytest.raises(InputError, match=r"'class', but only 5 of its 60 rows.*--target"):
        read_dataset(path)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("a,b,a,kind", ["a", "b", "a (2)"]),
        ("a,a,a,kind", ["a", "a (2)", "a (3)"]),
        ("a,a,a (2),kind", ["a", "a (3)", "a (2)"]),
        ("a,A,a,kind", ["a", "A", "a (2)"]),
        ("410,410,520,label", ["410", "410 (2)", "520"]),
    ],
)
@pytest.mark.parametrize("name", ["t.xlsx", "t.csv"])
def test_a_name_may_come_twice(tmp_path, name, header, names):
    path = saved(tmp_path / name, (0, 0, table(30, header.split(","))))
    data = read_dataset(path)
    assert list(data.X) == names and len(data.y) == 30
    assert_read_alike(path, data)


def test_a_header_that_needed_its_flag_is_known_to_the_model(tmp_path):
    path = saved(tmp_path / "t.csv", (0, 0, table(30, ["7", "7", "3", "kind"])))
    assert_read_alike(path, read_dataset(path, ReadOptions(header="yes")))


def parts(folder, *extras):
    """Two rows in each part, with these cells in a column between the others."""
    for number, extra in enumerate(extras):
        columns = {"u": [0.5, 1.5], "extra": extra, "kind": ["a", "b"]}
        (folder / f"site=s{number}").mkdir()
        part = pa.table({name: cells for name, cells in columns.items() if cells is not None})
        pq.write_table(part, folder / f"site=s{number}/0.parquet")
    return folder


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (None, [1.5, 2.5], [None, None, 1.5, 2.5]),
        ([1.5, 2.5], None, [1.5, 2.5, None, None]),
        (pa.nulls(2), ["x", "y"], [None, None, "x", "y"]),
        (pa.nulls(2, pa.float64()), ["x", "y"], [None, None, "x", "y"]),
        (pa.nulls(2, pa.string()), [1.5, 2.5], [None, None, 1.5, 2.5]),
        ([1, 2], [1.5, 2.5], [1, 2, 1.5, 2.5]),
        (pa.array(["x", "y"]).dictionary_encode(), ["y", "z"], ["x", "y", "y", "z"]),
        (pa.nulls(2), [[1.5], [2.5]], [None, None, 1.5, 2.5]),
    ],
)
def test_parts_have_all_their_columns(tmp_path, first, second, expected):
    data = read_dataset(parts(tmp_path, first, second), ReadOptions(target="kind"))
    assert [None if pd.isna(cell) else cell for cell in data.X.iloc[:, 1]] == expected
    assert data.X["site"].tolist() == ["s0", "s0", "s1", "s1"]


def test_parts_that_cannot_agree_name_the_column(tmp_path):
    with pytest.raises(InputError, match="disagree on column 'extra'"):
        read_dataset(parts(tmp_path, [1, 2], [[1.5], [2.5]]))


def test_the_index_of_a_later_part_is_no_feature(tmp_path):
    frame = pd.DataFrame({"u": [0.5, 1.5, 2.5], "label": list("aba")})
    frame.to_parquet(tmp_path / "0.parquet")
    frame.set_axis([7, 3, 9]).to_parquet(tmp_path / "1.parquet")
    assert list(read_dataset(tmp_path).X) == ["u"]
