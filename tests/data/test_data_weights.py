import numpy as np
import pytest

from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.files.reading import read_dataset


@pytest.fixture(params=["csv", "npz"])
def read(request, tmp_path):
    def read(weights):
        path = tmp_path / f"data.{request.param}"
        X, y = np.arange(8).reshape(4, 2) / 4, ["a", "", "b", "a"]
        if request.param == "npz":
            np.savez(path, spectra=X, kind=y, w=weights)
        else:
            rows = zip(*X.T, y, weights, strict=True)
            path.write_text("u,v,kind,w\n" + "".join(f"{u},{v},{k},{w}\n" for u, v, k, w in rows))
        return read_dataset(path, ReadOptions(row_weights="w"))

    return read


def test_weights_are_no_feature_and_follow_their_rows(read):
    data = read([0.5, np.nan, 2, 0])
    assert (data.X.shape, data.y.tolist()) == ((3, 2), ["a", "b", "a"])
    assert (data.weights.tolist(), data.rows.tolist()) == ([0.5, 2, 0], [1, 3, 4])


@pytest.mark.parametrize("wrong", [-1, np.nan, np.inf])
def test_a_wrong_weight_is_named(read, wrong):
    with pytest.raises(InputError, match=r"row 3 .*'w'"):
        read([1, 1, wrong, 1])
