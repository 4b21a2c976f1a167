"""An output file has the format that its name says."""

import sys
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from python_calamine import load_workbook

from codesearch import ECOCClassifier, InputError, LinearSVM, save
from codesearch.files import writing
from codesearch.files.writing import write_table
from codesearch.storage.matrix_file import read_matrix

read_excel = partial(pd.read_excel, engine="openpyxl")
TEXTS = ["=1+1", "#N/A", "007", "-5", " é,\t", "a\r\nb\x01", "_x0041_", "2024-01-01"]


@pytest.fixture
def model(tmp_path, files):
    save(ECOCClassifier(LinearSVM()).fit(*files[:2]), tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.XLSX", read_excel),
        ("out.parquet", pd.read_parquet),
        ("out.tsv", pd.read_table),
        ("out.tsv.xz", pd.read_table),
        ("out.csv.gz", pd.read_csv),
        ("out.csv.bz2", pd.read_csv),
        ("out.txt", pd.read_csv),
        ("out", pd.read_csv),
    ],
)
def test_predictions_are_the_same_in_each_format(cli, model, name, read):
    line = "predict --model run --data test.npz --proba --top 2 --out"
    cli(f"{line} plain.csv")
    cli(f"{line} {name}")
    pd.testing.assert_frame_equal(read(name), pd.read_csv("plain.csv"))
    assert "exists" in cli(f"{line} {name}", 2).stderr


@pytest.mark.parametrize("name", ["o.xls", "o.ods", "o.json", "o.npz", "o.csv.zip", "o.xlsx.gz"])
@pytest.mark.parametrize(
    "line", ["predict --model run --data test.npz", "show run", "design --classes 4"]
)
def test_another_format_is_refused(cli, model, line, name):
    assert ".xlsx or .parquet" in cli(f"{line} --out {name}", 2).stderr
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["m.xlsx", "m.tsv", "m.csv.zst"])
def test_a_matrix_is_read_back(cli, model, name):
    cli(f"show run --out {name}")
    (entries, names), (own_entries, own_names) = map(read_matrix, (name, "run/matrix.csv"))
    assert (entries.tolist(), names) == (own_entries.tolist(), own_names)
    assert not Path(name).read_bytes().startswith(b"class,")


def test_text_stays_text_in_a_workbook(tmp_path):
    write_table(path := tmp_path / "t.xlsx", ["=a", "n"], [(text, 2**60) for text in TEXTS])
    assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s"}
    expected = [["=a", "n"], *([text, str(2**60)] for text in TEXTS)]
    assert (
        load_workbook(path).get_sheet_by_index(0, load_merged_cells=False).to_python() == expected
    )


def test_parquet_keeps_text_over_several_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_GROUP_CELLS", 6)
    write_table(tmp_path / "t.parquet", ["n", "=a"], enumerate(TEXTS))
    assert pd.read_parquet(tmp_path / "t.parquet")["=a"].tolist() == TEXTS


@pytest.mark.parametrize(
    ("rows", "noun"), [([[1]] * 3, "rows"), ([[1] * 16_385], "columns"), ([["x" * 32_768]], "char")]
)
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, monkeypatch, rows, noun):
    monkeypatch.setattr(writing, "SHEET_ROWS", 3)
    write_table(path := tmp_path / "t.xlsx", ["a"], [[1], [2]])
    with pytest.raises(InputError, match=f"at most .* {noun}"):
        write_table(path, ["a"] * len(rows[0]), rows)
    assert read_excel(path)["a"].tolist() == [1, 2] and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz"])
def test_a_late_fault_leaves_no_file(tmp_path, monkeypatch, name):
    def rows():
        yield from [[1]] * 5
        raise InputError("late")

    monkeypatch.setattr(writing, "_GROUP_CELLS", 2)
    with pytest.raises(InputError, match="late"):
        write_table(tmp_path / name, ["a"], rows())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "module"), [("t.xlsx", "openpyxl"), ("t.parquet", "pyarrow")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"pip install {module}"):
        write_table(tmp_path / name, ["a"], [[1]])
    assert not list(tmp_path.iterdir())
