import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """Makes readings with a category, gaps, whole numbers and a large offset."""

    def make(n_rows, seed=0):
        rng = np.random.default_rng(seed)
        y, noise = rng.integers(3, size=n_rows), rng.normal(size=(4, n_rows))
        columns = {
            "volts */": np.cos(2 * y) + 0.4 * noise[0],
            "site": np.array(["north", "south", "east", "west"])[(y + (noise[1] > 1)) % 4],
            "count": np.where(rng.random(n_rows) < 0.1, np.nan, np.rint(40 * y + 30 * noise[2])),
            "pascal": 101_325 + y % 2 + noise[3],
        }
        return pd.DataFrame(columns), y

    return make
