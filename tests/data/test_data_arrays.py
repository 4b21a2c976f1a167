import struct
import zipfile

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.files.examples import example_dataset
from codesearch.files.reading import read_dataset

X = np.arange(24, dtype=np.float32).reshape(6, 4)
Y = np.array([0, 1, 2, 2, 1, 0])
WORDS = np.array(["007", "NA", "é"])[Y]


@pytest.fixture(params=["npz", "mat"])
def read(request, tmp_path):
    def read(arrays, **options):
        path = tmp_path / f"data.{request.param}"
        np.savez(path, **arrays) if request.param == "npz" else savemat(path, arrays)
        return read_dataset(path, ReadOptions(**options))

    return read


@pytest.mark.parametrize(
    "names",
    ["X y", "x Y", "data target", "features labels", "fea gnd", "arr_0 arr_1", "spectra wine"],
)
def test_usual_names(read, names):
    data = read(dict(zip(names.split(), (X, Y), strict=True)))
    assert_array_equal(data.X, X, strict=True)
    assert_array_equal(data.y, Y)


@pytest.mark.parametrize(
    ("stored", "labels"), [(Y[:, None], Y), (Y * 1.0, Y), (np.eye(3)[Y], Y), (WORDS, WORDS)]
)
def test_forms_of_labels_and_images(read, stored, labels):
    data = read({"X": X.reshape(6, 2, 2), "y": stored})
    assert_array_equal(data.X, X)
    assert data.y.tolist() == labels.tolist() and data.y.dtype.kind == labels.dtype.kind


def test_test_pair_groups_and_missing_labels(read):
    y = np.where(np.arange(6) == 1, np.nan, Y)
    arrays = {"x_train": X, "y_train": y, "x_test": X[:2], "y_test": Y[:2], "who": Y + 5}
    data = read(arrays, groups="who")
    assert data.groups.tolist() == [5, 7, 7, 6, 5]
    assert data.test.y.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": X, "y": Y}, r"a \(6, 4\), b \(6, 4\).*--features"),
        ({"X": X}, "--target.*--labels"),
        ({"X": X, "y": Y[:5]}, "6 rows, but 'y' has 5"),
        ({"X": X, "y": Y / 3}, "continuous"),
        ({"X": X, "y": Y * 0}, "one class"),
        ({"X": X, "y": np.ones((6, 3))}, "not one-hot"),
        ({"X": np.where(X == 9, np.inf, X), "y": Y}, "infinity at row 2"),
    ],
)
def test_faults_are_named(read, arrays, message):
    with pytest.raises(InputError, match=message):
        read(arrays)


def test_bytes_are_decoded_and_pickles_refused(tmp_path):
    path = tmp_path / "d.npz"
    np.savez(path, X=X, y=np.char.encode(WORDS), unused=np.array([{}]))
    assert_array_equal(read_dataset(path).y, WORDS)
    np.savez(path, X=X, y=WORDS.astype(object))
    with pytest.raises(InputError, match=r"pickled.*np\.savez"):
        read_dataset(path)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_sparse_with_a_file_of_labels(tmp_path, layout):
    sparse.save_npz(tmp_path / "X.npz", sparse.csr_array(X).asformat(layout))
    (tmp_path / "y.txt").write_text("kind\n" + "\n".join(WORDS), encoding="utf-8")
    data = read_dataset(tmp_path / "X.npz", ReadOptions(labels=str(tmp_path / "y.txt")))
    assert_array_equal(data.X.toarray(), X)
    assert_array_equal(data.y, WORDS)
    np.savez(tmp_path / "both.npz", y=Y, **np.load(tmp_path / "X.npz"))
    assert read_dataset(tmp_path / "both.npz").X.format == "csr"


def test_npy_with_npy_labels(tmp_path):
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", Y)
    data = read_dataset(tmp_path / "X.npy", ReadOptions(labels=str(tmp_path / "y.npy")))
    assert_array_equal(data.y, Y)


def test_matlab_habits(tmp_path):
    path = tmp_path / "d.mat"
    savemat(path, {"study": {"X": sparse.csc_array(X.T), "y": WORDS.astype(object)}})
    data = read_dataset(path)
    assert_array_equal(data.X.toarray(), X)
    assert_array_equal(data.y, WORDS)
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"], file["y"] = X.T, Y[None] * 1.0
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_array_equal(read_dataset(path).X, X)


@pytest.mark.parametrize(("shape", "message"), [((10**9, 9), "limit"), ((10**6, 9), "cut short")])
def test_a_declared_size_is_checked_before_loading(tmp_path, shape, message):
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive:
        for name in ("X.npy", "y.npy"):
            with archive.open(name, "w") as stream:
                header = {"descr": "<f8", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / "d.npz")


def test_missing_and_damaged_files(tmp_path):
    path = tmp_path / "d.npz"
    with pytest.raises(InputError, match="does not exist"):
        read_dataset(path)
    np.savez(path, X=X, y=Y)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        read_dataset(path)


def test_examples():
    assert example_dataset("digits").X.shape == (1797, 64)
    assert example_dataset("iris").y[0] == "setosa"
    with pytest.raises(InputError, match="digits, iris, wine"):
        example_dataset("mnist")


@pytest.mark.parametrize(("target", "n_rows"), [("early", 6), ("late", 3)])
def test_the_target_picks_the_only_features_that_fit(read, target, n_rows):
    data = read({"A": X, "B": X[:3], "early": Y, "late": Y[:3]}, target=target)
    assert_array_equal(data.X, X[:n_rows])


def test_missing_numbers_are_noted(read):
    (note,) = read({"X": np.where(X % 8 == 1, np.nan, X), "y": Y}).notes
    assert note.startswith("3 missing") and "'feature 2'" in note


def test_a_matlab_object_beside_plain_arrays(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    path = tmp_path / "d.mat"
    savemat(path, {"ids": np.ones((6, 1), np.uint32)})
    names = b"".join(element(1, name) for name in (b"title", b"MCOS", b"string"))
    string = element(14, element(6, struct.pack("<II", 17, 0)) + names + path.read_bytes()[128:])
    savemat(path, {"X": X, "y": Y})
    path.write_bytes(path.read_bytes() + string)
    assert_array_equal(read_dataset(path).X, X)
    with pytest.raises(InputError, match=r"'title' is not a plain array.*cellstr"):
        read_dataset(path, ReadOptions(target="title"))
