"""Codes that differ as text stay apart, and our own files read back."""

import json

import numpy as np
import pandas as pd
import pytest

from codesearch import load
from codesearch.files.labels import match_classes
from codesearch.files.reading import read_dataset

pytestmark = [
    pytest.mark.filterwarnings("ignore::codesearch.DataWarning"),
    pytest.mark.usefixtures("no_pictures"),
]


def write(name, codes, first=0):
    y = np.arange(20 * len(codes)) % len(codes)
    noise = np.random.default_rng(0).normal(0, 0.1, (2, len(y)))
    table = {
        "a": np.cos(first + y) + noise[0],
        "b": first + y + noise[1],
        "label": np.array(codes)[y],
    }
    pd.DataFrame(table).to_csv(name, index=False)


@pytest.mark.parametrize(
    "codes", [["1E1", "10", "2E2"], ["1.000", "1.0", "1", "2"], ["01.10", "1.1"], ["0111", "111"]]
)
def test_codes_that_are_written_differently_are_classes(codes, tmp_path):
    write(tmp_path / "t.csv", codes)
    assert set(read_dataset(tmp_path / "t.csv").y) == set(codes)


def test_a_workbook_gives_codes_as_it_shows_them(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["a", "label"])
    for row, (value, form) in enumerate([(1.1, "00.00"), (1.1, "00.0"), (111, "0000")] * 5, 2):
        book.active.append([row * row % 7, value])
        book.active.cell(row, 2).number_format = form
    book.save(tmp_path / "t.xlsx")
    assert set(read_dataset(tmp_path / "t.xlsx").y) == {"01.10", "01.1", "0111"}


@pytest.mark.parametrize(
    ("classes", "given", "matched"),
    [
        (["0111", "112"], ["111", "112"], ["0111", "112"]),
        (["0111", "0112"], ["111", "0112"], ["111", "0112"]),  # This file has lost no zeros.
        (["01.1", "01.10"], ["1.1"], ["1.1"]),  # It could be either.
        (["1.1", "A"], ["01.10"], ["01.10"]),
        ([111, 112], ["0111", "112"], ["0111", "112"]),
    ],
)
def test_lost_zeros_are_restored_only_where_that_is_certain(classes, given, matched):
    notes = []
    assert match_classes(np.array(given), np.array(classes), notes, True).tolist() == matched
    assert len(notes) == 1


@pytest.mark.parametrize("learner", ["ridge", "linear --C 1 --code ovo"])
def test_a_model_of_whole_numbers_learns_and_tests_a_code_with_a_letter(learner, cli):
    write("old.csv", [2, 9, 10, 111])
    write("new.csv", ["111A", "0111"], first=4)
    write("more.csv", [7], first=6)
    write("all.csv", ["2", "9", "10", "111", "111A", "0111", "7"])
    cli(f"optimize --data old.csv --learner {learner} --out run")

    def error(run):
        return json.loads(cli(f"evaluate --model {run} --data all.csv --json").stdout)["error"]

    assert error("run") == pytest.approx(3 / 7)
    cli("update --model run --data new.csv --out run2")
    cli("update --model run2 --data more.csv --out run3")
    assert load("run3").classes_.tolist() == ["0111", "10", "111", "111A", "2", "7", "9"]
    assert error("run3") < 0.02
    cli("show run3")


@pytest.mark.parametrize("name", ["p.csv", "p.tsv.gz", "p.xlsx", "p.parquet"])
def test_our_own_files_read_back(name, cli):
    write("old.csv", codes := ["-", "01.10", "1.1", "=A1", "@home"])
    pd.read_csv("old.csv").drop(columns="label").to_csv("new.csv", index=False)
    cli("optimize --data old.csv --learner linear --C 1 --code ovo --out run")
    cli(f"predict --model run --data new.csv --all-columns --out {name}")
    cli(f"update --model run --data {name} --out run2")
    assert load("run2").classes_.tolist() == codes
