import pytest

from codesearch.core.errors import InputError
from codesearch.files.atomic import atomic_write
from codesearch.files.formats.cells import original_text, spreadsheet_text
from codesearch.files.writing import write_table


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as stream:
        stream.write("new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_are_those_of_any_new_file(tmp_path):
    (tmp_path / "plain").write_bytes(b"")
    with atomic_write(tmp_path / "atomic", "wb") as stream:
        stream.write(b"1")
    assert (tmp_path / "atomic").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("name", ["absent/out.csv", "."])
def test_an_unusable_place_is_explained(tmp_path, name):
    with pytest.raises(InputError, match=r"Cannot write .*folder"):
        write_table(tmp_path / name, ["a"], [])


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    write_table(tmp_path / "t.csv", ["=é", "b"], iter([[-5, "-5"], ["@x", "-1+2"], [None, "a,b"]]))
    assert (tmp_path / "t.csv").read_bytes().decode() == "'=é,b\n-5,-5\n'@x,'-1+2\n,\"a,b\"\n"


@pytest.mark.parametrize("text", ["=1+1", "'=1+1", "'-5", "'tis", " =x", "+1", "", "-"])
def test_escaping_can_be_undone(text):
    assert original_text(spreadsheet_text(text)) == text
