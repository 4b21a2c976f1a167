"""Workbooks and Parquet files that are easy to misread."""

import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt

from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.files.reading import read_dataset

ROWS = [["u", "v", "kind"], [1.5, 0.5, "a"], [2.5, 1.5, "b"], [3.5, 0.25, "a"], [4.5, 2.5, "b"]]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])


@pytest.fixture
def workbook(tmp_path):
    """Saves ROWS on a second sheet, with some cells changed or merged and some XML replaced."""

    def save(cells=(), merged=(), xml=("", "")):
        book = openpyxl.Workbook()
        book.active["B3"] = "=1+1"
        sheet = book.create_sheet("table")
        for row in ROWS:
            sheet.append(row)
        for place, value in dict(cells).items():
            sheet[place] = value
        for area in merged:
            sheet.merge_cells(area)
        book.save(tmp_path / "plain.xlsx")
        path = tmp_path / "t.xlsx"
        with zipfile.ZipFile(tmp_path / "plain.xlsx") as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                content = old.read(name).decode().replace("<v></v>", "<v/>")
                new.writestr(name, content.replace("<v />", "<v/>").replace(*xml))
        return path

    return save


@pytest.mark.parametrize("saved", ["<v/>", "", "<v>0</v>"])
def test_a_formula_without_a_value(workbook, saved):
    path = workbook({"B3": "=A3*2"}, xml=("<v/>", saved))
    with pytest.raises(InputError, match=r"row 2 of column 'v' .* spreadsheet and save"):
        read_dataset(path)
    assert list(read_dataset(path, ReadOptions(drop=("v",))).X) == ["u"]


def test_saved_formulas_and_a_total_are_no_obstacle(workbook):
    assert read_dataset(workbook({"B3": "=A3*2"}, xml=("<v/>", "<v>5</v>"))).X["v"][1] == 5
    assert len(read_dataset(workbook({"A6": "Total", "B6": "=SUM(B2:B5)"})).y) == 4


def test_a_whole_last_column_of_formulas(workbook):
    with pytest.raises(InputError, match="no saved value"):
        read_dataset(workbook({f"D{row}": "=A2" for row in range(2, 6)}))


def test_a_merged_value_fills_its_range(workbook):
    data = read_dataset(workbook({"C4": "b"}, ["A2:A4", "C2:C3", "C4:C5"]))
    assert (data.X["u"].tolist(), data.y.tolist()) == ([1.5, 1.5, 1.5, 4.5], list("aabb"))


def test_a_merged_title_stays_a_title(workbook):
    assert read_dataset(workbook(merged=["A1:C1"])).X.shape == (4, 2)


def test_an_escaped_carriage_return_makes_no_class(workbook):
    path = workbook({"C2": "aCR"}, xml=("aCR", "a_x000D_"))
    assert read_dataset(path).y.tolist() == list("abab")


def test_a_stray_far_cell_is_refused_without_taking_memory(workbook):
    with pytest.raises(InputError, match="limit"):
        read_dataset(workbook({"XFD1048576": 1}))


def test_xls_and_ods(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("table")
    for at, row in enumerate(ROWS):
        for place, cell in enumerate(row):
            sheet.write(at, place, cell)
    book.save(tmp_path / "t.xls")
    FRAME.to_excel(tmp_path / "t.ods", index=False, engine="odf")
    for name in ("t.xls", "t.ods"):
        data = read_dataset(tmp_path / name)
        assert data.X.assign(kind=data.y).to_numpy().tolist() == ROWS[1:]


@pytest.mark.parametrize("name", [None, "accession"])
def test_a_pandas_index_is_no_feature(tmp_path, name):
    FRAME.set_axis(pd.Index([70, 3, 41, 9], name=name)).to_parquet(tmp_path / "t.parquet")
    data = read_dataset(tmp_path / "t.parquet")
    assert (list(data.X), data.target) == (["u", "v"], "kind")


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.int8()), pa.list_(pa.float64(), 2)]
)
def test_lists_of_equal_length_are_features(tmp_path, kind):
    # Before release 26, Arrow cannot write a missing list of fixed size.
    gap = [None, None] if pa.types.is_fixed_size_list(kind) else None
    table = {"e": pa.array([[1, 2], gap, [5, 6]], kind), "u": [0.5, 1, 2], "class": list("aba")}
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    X = read_dataset(tmp_path / "t.parquet").X.fillna(-1)
    assert X.to_dict("list") == {"e[0]": [1, -1, 5], "e[1]": [2, -1, 6], "u": [0.5, 1, 2]}
    assert list(read_dataset(tmp_path / "t.parquet", ReadOptions(drop=("e",))).X) == ["u"]


@pytest.mark.parametrize(
    "spare", [[["x"], []] * 2, [[1], [1, 2]] * 2, [{"a": 1}] * 4, [b"\xff\0", b"\xfe"] * 2]
)
def test_a_column_that_is_no_feature_can_be_dropped(tmp_path, spare):
    FRAME.assign(spare=spare).to_parquet(tmp_path / "t.parquet")
    assert list(read_dataset(tmp_path / "t.parquet", ReadOptions(drop=("spare",))).X) == ["u", "v"]


@pytest.mark.parametrize("partition", [None, ["kind"]])
def test_a_folder_of_parts(tmp_path, partition):
    for rows in (FRAME[:2], FRAME[2:]):
        table = pa.Table.from_pandas(rows, preserve_index=False)
        pq.write_to_dataset(table, tmp_path / "table", partition)
    (tmp_path / "table/_SUCCESS").touch()
    data = read_dataset(tmp_path / "table")
    assert sorted(data.X.assign(kind=data.y).to_numpy().tolist()) == ROWS[1:]


def test_one_parquet_file_takes_no_column_from_its_folder_and_may_repeat_a_name(tmp_path):
    (tmp_path / "run=7").mkdir()
    table = pa.table([[1.5, 2.5], [0.5, 3.5], ["a", "b"]], names=["u", "u", "class"])
    pq.write_table(table, tmp_path / "run=7/t.parquet")
    assert list(read_dataset(tmp_path / "run=7/t.parquet").X) == ["u", "u (2)"]
