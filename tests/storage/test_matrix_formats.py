import numpy as np
import pytest
from scipy.io import loadmat

from codesearch import DataWarning, InputError, design, save_matrix
from codesearch.storage.matrix_file import read_matrix


@pytest.mark.parametrize("suffix", [".csv", ".npy", ".mat"])
@pytest.mark.parametrize("classes", [["b", "ünï", "a b"], [3, 1, 20], ["no", "yes"]])
def test_a_matrix_comes_back_with_its_names(suffix, classes, tmp_path):
    matrix, path = design("ovo", len(classes)), tmp_path / f"code{suffix}"
    save_matrix(matrix, path, classes)
    entries, names = read_matrix(path)
    assert (entries == matrix).all()
    assert names == (None if suffix == ".npy" else list(map(str, classes)))
    with pytest.raises(InputError, match="overwrite=True"):
        save_matrix(matrix, path, classes)


def test_a_mat_file_meets_matlabs_rules(tmp_path):
    matrix, path = design("ova", 3), tmp_path / "code.mat"
    with pytest.warns(DataWarning, match="3 that repeat"):
        save_matrix(np.hstack([matrix, -matrix]), path, ["a", "b", "c"])
    stored = loadmat(path, simplify_cells=True)
    assert stored["Coding"].dtype == float and (stored["Coding"] == matrix).all()
    assert stored["ClassNames"].tolist() == ["a", "b", "c"]
    for entries, classes, message in [
        ([[1, 0], [-1, 0], [0, 1], [0, -1]], None, "separate sets"),
        ([[1], [-1], [1]], None, "are equal"),
        (matrix, ["a", "a", "b"], "one codeword for each class"),
    ]:
        with pytest.raises(InputError, match=message):
            save_matrix(entries, tmp_path / "other.mat", classes)


def test_show_writes_the_searched_matrix(cli, files, no_pictures):
    cli("optimize --data train.npz --learner linear --C 1 --evaluations 20 --no-refit --out run")
    cli("show run --pick searched --out code.mat")
    ours, saved = read_matrix("code.mat"), read_matrix("run/searched.csv")
    assert (ours[0] == saved[0]).all() and ours[1] == saved[1]
    assert "--force" in cli("show run --out code.mat", 2).stderr
