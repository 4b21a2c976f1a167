import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from codesearch.core import limits
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.files.reading import read_dataset

CLEAN = "length,width,kind\n1234.5,-0.25,été\n2.5,1,NA\n3.75,2,007\n4,3.5,None\n"
VALUES = [[1234.5, -0.25], [2.5, 1], [3.75, 2], [4, 3.5]]
LABELS = ["été", "NA", "007", "None"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HABITS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "stray spaces": CLEAN.replace(",", " , "),
    "old line ends": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n2", "\n\n,,\n  \n2"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "title": "Survey of 2020\nRows,4\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "declared separator": "sep=;\n" + EUROPEAN,
    "units": CLEAN.replace("kind\n", "kind\nmm,%,\n"),
    "total": CLEAN + "Total,6.25,\n",
    "no header": CLEAN.partition("\n")[2],
    "numpy header": "# " + CLEAN,
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(path, ReadOptions(**options))

    return read


@pytest.mark.parametrize("habit", HABITS)
def test_habits_give_the_clean_result(read, habit):
    data = read(HABITS[habit])
    assert_array_equal(data.X, VALUES)
    assert data.y.tolist() == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,class\n", "no rows"),
        ("a,b,class\n1,2,x\n3,y\n4,5,y\n", "Line 3 .* has 2 cells"),
        ("a,b,class\n1,2,x\n3,4,5,y\n4,5,y\n", "Line 3 .* has 4 cells"),
        ('a,b,class\n1,2,x\n3,4,"y\n4,5,y\n6,7,x\n', "line 3 .* never closed"),
        ("a,class\n1.5,x\n2.5,y\n3.5 or so,x\n", "row 3 of column 'a' holds '3.5 or so'"),
        ("ca. 1,7,2.5,x\n2.5,1,3,y\n3.5,2,2,x\n", "row 1 of column 'column 1'"),
        ("a,class\n1,x\ninf,y\n", "row 2 of column 'a' .* infinity"),
        ("a;class\n1,234;x\n5,678;y\n", "--decimal"),
        ("a,class\n1,0.5\n2,1.5\n", "continuous"),
        ("a,class\n1,x\n2,x\n", "only one class"),
        ("kind,a,year\nx,1.5,2007\ny,2.5,2008\nx,3.5,2007\n", "'kind', 'year'.*--target"),
        ("digit,p1,p2\n1,0,3\n2,5,0\n1,0,0\n", "--target"),
        ('{"a": 1, "y": 2}\n', "JSON"),
        (b"\x80\x04\x95 pickled", "pickle"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_options_settle_what_is_unclear(read):
    assert read("a;class\n1,234;x\n5,678;y\n", decimal=",").X["a"].tolist() == [1.234, 5.678]
    assert read("a,class\n1,1.10\n2,1.1\n", text=("class",)).y.tolist() == ["1.10", "1.1"]
    assert read("a,b\n1,да\n2,нет\n".encode("cp1251"), encoding="cp1251").y[0] == "да"
    assert read("7,3,9\n1,2,1\n3,4,2\n", header="yes").target == "9"
    data = read("k,who,a,b\n1.0,p,1,2\n2,q,3,4\n,q,5,6\n", target="1", groups="WHO", drop=("a",))
    assert (data.y.tolist(), data.groups.tolist(), list(data.X)) == ([1, 2], ["p", "q"], ["b"])
    assert data.notes == ["Left out 1 of 3 rows: no label."]
    with pytest.raises(InputError, match=r"no column 'z'.*'length'"):
        read(CLEAN, target="z")


def test_identifying_columns_are_left_out(read):
    rows = [f"{i},n{i},2020-01-0{i % 3 + 1},{i % 4 / 2},{'ab'[i % 2]}\n" for i in range(30)]
    content = ",name,day,size,class\n" + "".join(rows)
    data = read(content)
    assert list(data.X) == ["size"]
    assert sum(note.startswith("Left out") for note in data.notes) == 3
    assert list(read(content, keep=("1",)).X) == ["column 1", "size"]


def test_spaces_inside_cells_and_a_coordinate_named_y(read):
    assert read("weight,class\n12 kg,a\n13 kg,b\n").y.tolist() == ["a", "b"]
    assert read('"a","class"\n"1",5,"u"\n"2",3,"v"\n').X["a"].tolist() == [5, 3]
    assert read("x,y,kind\n1,2,a\n2,1,b\n1,1,a\n").target == "kind"


def test_a_table_of_words_with_and_without_header(read):
    body = "low,red,yes\nhigh,red,no\nlow,blue,no\n"
    assert read(body).X.shape == read("cost,colour,class\n" + body).X.shape == (3, 2)


def test_rows_survive_the_edges_of_blocks(read, monkeypatch):
    monkeypatch.setattr("codesearch.files.formats.text.BLOCK_SIZE", 8)
    data = read("a,b,class\n" + '1.5,"two\nlines",x\n2.5,5" nail,y\n' + "?,c,x\n3,c,y\n" * 9)
    assert data.X["b"].tolist() == ["two\nlines", '5" nail'] + ["c"] * 18
    assert data.X["a"].isna().sum() == 9


def test_workbook_and_parquet(tmp_path):
    frame = pd.DataFrame(VALUES, columns=["length", "width"]).assign(kind=LABELS)
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame(["Measured in May"]).to_excel(book, sheet_name="notes", index=False)
        frame.to_excel(book, sheet_name="first", index=False, startrow=2, startcol=1)
    for name in ("t.parquet", "t.xlsx"):
        data = read_dataset(tmp_path / name)
        assert_array_equal(data.X, VALUES)
        assert data.y.tolist() == LABELS
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="openpyxl", mode="a") as book:
        frame[:2].to_excel(book, sheet_name="second", index=False)
    with pytest.raises(InputError, match=r"'first', 'second'.*--sheet"):
        read_dataset(tmp_path / "t.xlsx")
    assert len(read_dataset(tmp_path / "t.xlsx", ReadOptions(sheet="second")).y) == 2


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    pd.DataFrame({"a": [1]}).to_excel(tmp_path / "t.xlsx")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"pip install python-calamine.*\[excel\]"):
        read_dataset(tmp_path / "t.xlsx")


def test_arff(read):
    data = read(
        "% note\n@relation r\n@attribute 'a b' real\n@ATTRIBUTE c {1, 2}\n"
        "@attribute k {'x, y', z}\n@data\n1.5, 2, 'x, y' % note\n?,1,z\n{0 3, 2 z}\n"
    )
    assert_array_equal(data.X["a b"], [1.5, np.nan, 3])
    assert (data.X["c"].tolist(), data.y.tolist()) == (["2", "1", "1"], ["x, y", "z", "z"])


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_CLASSES", "MAX_UNPACKED_BYTES"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match="limit"):
        read(HABITS["gzip"])


@pytest.mark.parametrize(
    ("name", "target", "shape", "n_classes"),
    [
        ("segmentation.data", None, (210, 19), 7),
        ("seeds.txt", None, (210, 7), 3),
        ("penguins.csv", "species", (344, 7), 3),
        (
            "penguins_raw.csv",
            "Species",
            (344, 15),
            3,
        ),  # with the date's cycles, the ID and the comments
        ("glass.data", None, (214, 9), 6),
        ("glass.xlsx", None, (213, 9), 6),  # one of its 214 rows has no label
        ("zoo.data", None, (101, 16), 7),
        ("ecoli.data", None, (336, 8), 8),  # The proteins' names tell their families.
        ("dermatology.data", None, (366, 34), 6),
        ("winequality-red.csv", None, (1599, 11), 6),
        ("abalone.csv", None, (4177, 8), 28),
        ("soybean.arff", None, (683, 35), 19),
        ("vowel.arff", None, (990, 13), 11),  # with the speaker, who is looked up
        ("yeast.arff", None, (1484, 9), 10),
        ("yale.mat", None, (165, 1024), 15),
    ],
)
def test_published_files(shared, name, target, shape, n_classes):
    data = read_dataset(shared / "files" / name, ReadOptions(target=target))
    assert (data.X.shape, len(np.unique(data.y))) == (shape, n_classes)


def test_numbers_inside_the_cells_of_a_tab_separated_file_do_not_cut_them(tmp_path):
    rows = [f"Vendor {row % 4}\t{row * 7 % 11}.5\tclass {row % 3}\n" for row in range(40)]
    (tmp_path / "t.tsv").write_text("".join(["vendor\tamount\tlabel\n", *rows]))
    assert set(read_dataset(tmp_path / "t.tsv", ReadOptions()).y) == {
        f"class {k}" for k in range(3)
    }
