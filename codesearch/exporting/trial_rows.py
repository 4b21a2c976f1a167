"""Made-up rows for the self test of a floating-point header."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.model.model import Model

_TRIALS, _DRAWN, _MOST_CELLS = 3, 100, 2**22
_CLEAR = 0.05  # the lead of an answer that rounding cannot undo


def trial_rows(model: Model) -> tuple[Array, Array, Array]:
    """Raw features, their classes and their probabilities. A class of −1 is too close to call."""
    preprocessor, rng = model.preprocessor, np.random.default_rng(0)
    count = int(np.clip(_MOST_CELLS // preprocessor.n_features_in, _TRIALS, _DRAWN))
    raw, noise = (
        np.zeros((count, preprocessor.n_features_in), np.float32),
        rng.normal(size=(count, len(preprocessor.means))),
    )
    raw[:, preprocessor.numeric] = preprocessor.means + preprocessor.spreads * noise
    X = raw.astype(object) if preprocessor.worded else raw
    for position, names in preprocessor.categories.items():
        raw[:, position] = places = rng.integers(len(names) or 1, size=count)
        X[:, position] = np.array([*names, None], object)[places]
    ((_, answers),) = model.answers(X)
    risks, shares = np.sort(answers.risks, axis=1), answers.probabilities
    leads = (risks[:, 1] - risks[:, 0]) / (np.ptp(risks[:, :2], axis=1).max() or 1)
    classes = np.where(leads > _CLEAR, answers.predicted, -1)
    # Doubtful rows show a fault in their probabilities best.
    chosen = np.lexsort((shares.max(axis=1), classes < 0))[:_TRIALS]
    return raw[chosen], classes[chosen], shares[chosen]
