import numpy as np
import pytest

from codesearch import ECOCSearch


@pytest.fixture(scope="session")
def many():
    """Makes classes of two modes each, on a curved sheet, with a feature of noise."""

    def make(n_classes=150, rows=14, seed=0):
        modes = np.random.default_rng(0).uniform(-3, 3, (n_classes, 2, 3))
        rng = np.random.default_rng([seed, 1])
        y = rng.permutation(np.repeat(np.arange(n_classes), rows))
        places = modes[y, rng.integers(2, size=len(y))] + rng.normal(0, 0.17, (len(y), 3))
        return np.column_stack([places, np.sin(places), rng.normal(size=len(y))]), y

    return make


@pytest.fixture(scope="session")
def searched(many):
    return ECOCSearch().fit(*many())
