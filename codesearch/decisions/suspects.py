"""Which labelled rows are most likely to be mislabelled."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array

_MOST = 10
_ODDS = 3  # of another class against a row's label


def suspects_among(
    rows: Array, own: Array, likelihoods: Array, likeliest: Array, highest: Array
) -> list[dict[str, Any]]:
    """From each row's number, its label and the likeliest one, and the probabilities of both."""
    order = np.flatnonzero(highest > _ODDS * likelihoods)
    order = order[np.argsort(likelihoods[order], kind="stable")]
    order = order[np.sort(np.unique(rows[order], return_index=True)[1])]  # Copies count once.
    return [
        {"row": int(rows[at]), "label": str(own[at]), "predicted": str(likeliest[at])}
        | {"label_probability": float(likelihoods[at])}
        for at in order[:_MOST]
    ]
