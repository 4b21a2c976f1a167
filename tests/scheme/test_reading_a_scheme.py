import numpy as np
import pandas as pd
import pytest

from codesearch import ECOCSearch, InputError
from codesearch.files.code_tables import read_allowed, read_recoding, read_scheme


def ancestors(scheme):
    return {
        code: [scheme.codes[at] for at in dict.fromkeys(path)]
        for code, path in zip(scheme.codes, scheme.paths.tolist(), strict=True)
    }


def test_codes_nest_by_their_prefixes_and_keep_their_zeros(tmp_path):
    (path := tmp_path / "scheme.csv").write_text(
        "Code;Title\n01;a\n0111;b\n\n011;c\n02;d\n01.5;e\n"
    )
    assert ancestors(read_scheme(path)) == {
        "01": ["01"],
        "0111": ["01", "011", "0111"],
        "011": ["01", "011"],
        "02": ["02"],
        "01.5": ["01", "01.5"],
    }


def test_a_frame_whose_codes_became_numbers_reads_as_its_file(tmp_path):
    (path := tmp_path / "scheme.csv").write_text("code,parent\n7,\n30,7\n4,30\n")
    assert ancestors(read_scheme(pd.read_csv(path))) == ancestors(read_scheme(path))
    assert ancestors(read_scheme(path))["4"] == ["7", "30", "4"]


@pytest.mark.parametrize("seed", range(5))
def test_paths_are_those_of_walking_up(seed):
    rng = np.random.default_rng(seed)
    parents = {
        f"c{at}": f"c{rng.integers(at)}" if at and rng.random() < 0.9 else "" for at in range(40)
    }

    def path(code):
        return [*path(parents[code]), code] if code else []

    frame = pd.DataFrame(parents.items(), columns=["code", "parent"]).sample(
        frac=1, random_state=seed
    )
    assert ancestors(read_scheme(frame)) == {code: path(code) for code in parents}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code,title\na,x\nb,y\na,z\n", "twice: 'a' in data rows 1, 3"),
        ("code,parent\na,\nb,q\n", "lacks a parent.*'q' in data row 2"),
        (
            "code,parent\nt,\na,b\nb,a\nc,a\n",
            r"circle of parents: 'a' in data row 2; 'b' in data row 3\.",
        ),
        ("code,title\na,x\n,y\n", "row 2 of the scheme has no code"),
        ("key,name\na,x\n", "Name its columns code, and parent or title"),
        ("code,name\na,x\n", "Name its columns code, and parent or title"),
        ("code,title\n", "no rows"),
        ("code\n" + "".join("a" * size + "\n" for size in range(1, 30)), "over 20 levels"),
    ],
)
def test_a_faulty_scheme_is_refused_with_its_rows(tmp_path, text, message):
    (path := tmp_path / "scheme.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_scheme(path)


def test_a_label_outside_the_scheme_is_refused_with_its_row():
    scheme, X = pd.DataFrame({"code": ["75540", "75541"]}), np.arange(8.0)[:, None]
    with pytest.raises(InputError, match="'7554O' in data row 8"):
        ECOCSearch(scheme=scheme).fit(X, ["75540"] * 4 + ["75541"] * 3 + ["7554O"])


def test_a_recoding_reads_alike_from_a_file_and_a_mapping(tmp_path):
    (path := tmp_path / "recode.csv").write_text("old,new\n1,2\n3,4\n3,05\n6,\n,7\n")
    assert (
        read_recoding(path)
        == read_recoding({1: 2, 3: [4, "05"], 6: None})
        == {"1": ["2"], "3": ["4", "05"], "6": []}
    )
    path.write_text("old,new\n1,2\n1,\n")
    with pytest.raises(InputError, match=r"retires.*'1' in data row 2"):
        read_recoding(path)


@pytest.mark.parametrize("text", ["01\n2\n", "code\n01\n2\n", "title,code\na,01\nb,2\n"])
def test_allowed_codes_need_no_header(tmp_path, text):
    (path := tmp_path / "allowed.csv").write_text(text)
    assert read_allowed(str(path)) == ("01", "2")
