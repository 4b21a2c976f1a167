"""What release 0.2 pickled still opens."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from codesearch import load, save

STORED = Path(__file__).parent / "release_0_2"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_search_with_clipping_gaps_and_categories_is_whole(tmp_path):
    search, X = (
        pickle.loads((STORED / "search.pickle").read_bytes()),
        pd.read_json(STORED / "expected.json"),
    )
    save(search, tmp_path)
    for model in (search, pickle.loads(pickle.dumps(search)), load(tmp_path)):
        np.testing.assert_allclose(model.predict_proba(X), X[["p0", "p1", "p2"]], atol=1e-4)
    assert "check rows" in search.summary() and clone(search).keep == ()
