"""Built-in data: scikit-learn's small sets, and generated readings of faulty pumps."""

import numpy as np

from codesearch.core.checks import check_choice
from codesearch.core.names import EXAMPLES
from codesearch.data.readers.dataset import Dataset

_STATES = (
    "healthy",
    "inlet gauge",
    "outlet gauge",
    "oil gauge",
    "cavitation",
    "loose mount",
    "unbalance",
    "worn gear",
)
_ROWS_EACH = 125


def example_dataset(name: str) -> Dataset:
    check_choice("The example", name, EXAMPLES)
    if name == "pumps":
        return _pumps(np.random.default_rng(0))
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    return Dataset(bunch.data, bunch.target_names[bunch.target])


def _pumps(rng: np.random.Generator) -> Dataset:
    """Made so that no one view suits every class, which is where a searched code gains.

    A faulty gauge reads a little above or below its neighbours, which all follow the load:
    whitening shows that. A mechanical fault shifts one band of a heavy-tailed spectrum: ranks
    show that.
    """
    import pandas as pd

    states = rng.permutation(np.repeat(np.arange(len(_STATES)), _ROWS_EACH))
    n_rows, has = len(states), states[:, None] == np.arange(len(_STATES))
    shifts = has * rng.choice([-1, 1], (n_rows, 1))
    pressures = 20 + rng.normal(0, 3, (n_rows, 1)) + rng.normal(0, 0.2, (n_rows, 6))
    pressures[:, :3] += 1.5 * shifts[:, 1:4]
    loudness = rng.normal(size=(n_rows, 6))
    loudness[:, :4] += 5 * shifts[:, 4:]
    places = "inlet", "outlet", "oil", "seal", "casing", "bypass"
    names = [f"{place} bar" for place in places] + [f"{25 * 2**n} Hz" for n in range(6)]
    table = pd.DataFrame(np.hstack([pressures, np.exp(loudness / 2)]), columns=names)
    return Dataset(table, np.array(_STATES)[states], notes=["The pumps are generated data."])
