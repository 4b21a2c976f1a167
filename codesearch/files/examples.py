"""Built-in data: scikit-learn's small sets, and generated readings of pumps and radio beacons."""

import numpy as np
from scipy.spatial.distance import cdist

from codesearch.core.checks import check_choice
from codesearch.core.names import EXAMPLES
from codesearch.data.dataset import Dataset
from codesearch.files.code_tables import read_scheme
from codesearch.files.job_example import example_jobs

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
    if name in ("pumps", "signals"):
        return (_pumps if name == "pumps" else _signals)(np.random.default_rng(0))
    if name == "jobs":
        rows, scheme = example_jobs()
        y, notes = rows.pop("code").to_numpy(str), ["The jobs and their scheme are generated data."]
        return Dataset(rows, y, notes=notes, scheme=read_scheme(scheme))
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


def _signals(rng: np.random.Generator) -> Dataset:
    """The strengths of 80 beacons, heard in 1,000 rooms: 10 floors of 10 × 10, 20 times each.

    Strength falls with distance and through floors, and walls shade each beacon in their own
    pattern. Phones differ in gain, and miss a beacon now and then.
    """
    import pandas as pd

    grid = np.indices((10, 10, 10)).reshape(3, -1).T
    rooms = rng.permutation(np.repeat(np.arange(len(grid)), 20))
    places = grid[rooms] + rng.uniform(-0.4, 0.4, (len(rooms), 3)) * [0, 1, 1]
    beacons = rng.uniform(-0.5, 9.5, (80, 3))
    distances = cdist(places * [2, 1, 1], beacons * [2, 1, 1])
    shade = 5 * np.sin(places @ rng.normal(0, 1.2, (3, 80)) + rng.uniform(0, 7, 80))
    gains = rng.normal(0, 4, (len(rooms), 1))
    strengths = -40 - 55 * np.log10(1 + distances) + shade + gains + rng.normal(0, 3, shade.shape)
    is_heard = (strengths > -95) & (rng.random(shade.shape) > 0.05)
    table = pd.DataFrame(np.where(is_heard, strengths.round(), -100))
    names = np.array([f"floor {floor} room {row}{column}" for floor, row, column in grid])
    return Dataset(
        table.add_prefix("beacon "), names[rooms], notes=["The signals are generated data."]
    )
