"""Text files that are easy to misread: delimited, ARFF and LIBSVM."""

import bz2
import gzip
import lzma
import subprocess
import sys

import numpy as np
import pytest

from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.files.formats import text
from codesearch.files.reading import read_dataset

BODY = "0.5,1.25,2.5,1\n1.5,0.25,3.5,2\n2.5,2.25,0.5,1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.txt", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_dataset(path, ReadOptions(**options))

    return read


def arff(attributes, rows):
    declared = "".join(f"@attribute {attribute}\n" for attribute in attributes)
    return f"@relation r\n{declared}@data\n{rows}"


@pytest.mark.parametrize("header", ["0,1,2,0", "0,1,2,3", "0,1,0,0", "0,1,2,class"])
def test_a_header_of_column_numbers(read, header):
    data = read(f"{header}\n{BODY}")
    assert (data.X.shape, data.y.tolist()) == ((3, 3), [1, 2, 1])


def test_a_header_of_column_numbers_with_empty_names(read):
    assert len(read(f"0,1,2,0\n{BODY}".replace("\n", ",\n")).y) == 3


def test_a_row_of_small_integers_is_no_header(read):
    assert len(read("0,1,0\n1,1,1\n0,0,1\n1,0,0\n").y) == 4


@pytest.mark.parametrize("n_light", [1, 400])
def test_a_point_that_may_mark_thousands(read, n_light):
    content = "weight;label\n" + "980;a\n" * n_light + "2.683;b\n"
    with pytest.raises(InputError, match=r"'2\.683'.*--decimal"):
        read(content)
    assert read(content, decimal=",").X["weight"].iloc[-1] == 2683
    assert read(content, decimal=".").X["weight"].iloc[-1] == 2.683
    assert read(content + "0.5;a\n").X["weight"].iloc[-2] == 2.683


def test_three_decimals_throughout_raise_no_doubt(read):
    assert read("a,label\n1.250,x\n2.683,y\n").X["a"].tolist() == [1.25, 2.683]


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16-le"])
def test_bytes_that_do_not_fit_name_the_flag(read, encoding):
    content = "u,label\n1,ťa\n2,Ťa\n3,ma\n".encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).y.tolist() == ["ťa", "Ťa", "ma"]
    with pytest.raises(InputError, match="Unknown --encoding"):
        read(content, encoding="klingon")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("n_plain", range(8, 12))
def test_the_first_accent_may_come_late(read, monkeypatch, encoding, n_plain):
    monkeypatch.setattr(text, "BLOCK_SIZE", 64)
    content = "u,label\n" + "1,ab\n" * n_plain + "2,é€é€é€é€é€\n"
    assert read(content.encode(encoding)).y[-1] == "é€é€é€é€é€"


@pytest.mark.parametrize(
    "pack", [lambda b: bz2.compress(b, 1), gzip.compress, lzma.compress, bytes]
)
@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
def test_packing_is_told_from_the_contents(read, pack, name):
    assert read(pack(BODY.encode()), name).X.shape == (3, 3)


@pytest.mark.parametrize("cell", ["one, two, three,\nfour,,\n\nfive", "x" * 140_000], ids=len)
def test_large_quoted_cells(read, cell):
    data = read(f'u,v,class\n1,a,x\n2,"{cell}",y\n3,a,x\n')
    assert data.X["v"].tolist() == ["a", cell, "a"]


@pytest.mark.parametrize("rest", ['3,"b",x\n', "3,b,x\n"])
def test_a_stray_quote_swallows_no_rows(read, rest):
    with pytest.raises(InputError, match=r"line 3 .* never closed"):
        read('u,v,class\n1,a,x\n2,"a,y\n' + rest + "4,a,y\n" * 4)


@pytest.mark.parametrize("n_before", [0, 50])
def test_a_line_past_the_limit(read, monkeypatch, n_before):
    monkeypatch.setattr(text, "BLOCK_SIZE", 64)
    monkeypatch.setattr(text, "MAX_LINE_LENGTH", 200)
    with pytest.raises(InputError, match="longer than the limit"):
        read(BODY * n_before + "1,2,3," + "x" * 300 + "\n")


def test_a_form_feed_separates_like_a_space(read):
    assert read("u\fv class\n1.5\f2 a\n2.5 3 b\n").X.to_numpy().tolist() == [[1.5, 2], [2.5, 3]]


def test_a_quote_that_opens_in_the_first_row(read):
    with pytest.raises(InputError, match="never closed"):
        read('1;"2\n3;4\n5;6\n', header="no")


def test_libsvm_with_a_hard_space_at_the_end(read):
    assert read("1 1:1 2:2\xa0\n2 1:3 2:4\n").X.toarray().tolist() == [[1, 2], [3, 4]]


def test_missing_numbers_get_one_note(read):
    notes = read("a,b,c,class\n1,,1,x\n,NA,2,y\n3,4,3,x\n").notes
    (note,) = (note for note in notes if "missing" in note)
    assert note.startswith("3 missing") and note.endswith("in 'b', 'a'.")


def test_libsvm_with_a_bare_query(read):
    with pytest.raises(InputError, match=r"Line 2 .* not LIBSVM"):
        read("# ranks\n1 0 1:1.5 2:0.5\n2 0 1:2.5 2:1.5\n", target="1")
    assert read("a 5 12:30 13:45\nb 6 12:30 14:00\n", target="1").y.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("kind", "rows", "labels"),
    [
        ("{a,b}", "1,a%check\n2,b % it's\n", ["a", "b"]),
        ("{'5%',b}", "1,'5%'%c\n2,b\n", ["5%", "b"]),
        ("{'?','!'}", "1,'?'\n2,?\n3,'!'\n", ["?", "!"]),
        ("{a b c}", "{0 1}\n{0 2,1 b}\n{1 c}\n", ["a", "b", "c"]),
        ("{very low,high}", "{0 1}\n2,high\n3,very low\n", ["very low", "high", "very low"]),
        (r"{'a\tb',atb,'it\'s'}", "1,'a\\tb'\n2,atb\n3,'it\\'s'\n", ["a\tb", "atb", "it's"]),
        ("{a,\n b}", "1,a\n2,b\n", ["a", "b"]),
        ("", "1,a\n2,b\n", ["a", "b"]),
    ],
)
def test_arff_labels(read, kind, rows, labels):
    data = read(arff(['"user" ', f"class {kind}"], rows))
    assert (list(data.X), data.target, data.y.tolist()) == (["user"], "class", labels)
    assert data.weights is None


def test_arff_types_are_as_declared(read):
    attributes = ["v {NA,null,'?'}", "zip string", "k {a,b}", 'day date "yyyyMMdd"']
    data = read(arff(attributes, "NA,02130,a,20240110\n'?',1,b,20240111\n?,?,a,20240112\n"))
    assert data.X.to_dict("list") == {"v": ["NA", "?", None], "zip": ["02130", "1", None]}
    assert any("'day': it holds dates" in note for note in data.notes)


@pytest.mark.parametrize("kind", ["date", "DATE 'yyyy-MM-dd'"])
def test_arff_dates_written_year_first_are_kept(read, kind):
    rows = "".join(f"2024-01-{n + 1:02},{n % 3},{'ab'[n % 2]}\n" for n in range(20))
    assert list(read(arff([f"day {kind}", "u real", "k {a,b}"], rows)).X) == ["day", "u"]


def test_arff_weights(read):
    data = read(
        arff(["u real", "k {a,b}"], "1,a,{2}\n2,b\n{0 3}, {0.5}\n4,?,{9}\n{1 b}\n5 b {3}\n")
    )
    np.testing.assert_array_equal(data.weights, [2, 1, 0.5, 1, 3])
    assert data.X["u"].tolist() == [1, 2, 3, 0, 5]


@pytest.mark.parametrize("kind", ["relational", "{10%,20%}"])
def test_an_unusable_arff_attribute_is_named(read, kind):
    with pytest.raises(InputError, match="Line 3 "):
        read(arff(["u real", f"k {kind}"], "1,a\n"))


def test_reading_a_csv_imports_nothing_heavy(tmp_path):
    (tmp_path / "d.csv").write_text(BODY)
    program = (
        "import sys; from codesearch.files.reading import read_dataset; "
        "read_dataset(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program, tmp_path / "d.csv"], text=True)
    heavy = {"sklearn", "numba", "deap", "networkx", "matplotlib", "h5py", "python_calamine", "bs4"}
    assert "pandas" in loaded.split() and not heavy.intersection(loaded.split())
