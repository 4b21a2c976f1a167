"""How many rows a model can take alone, for a report."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.decisions.track_record import TrackRecord
from codesearch.model.routed_model import AnyModel
from codesearch.storage.run_record import AcceptanceFacts, AcceptanceLevel

_ACCURACIES, _POINTS = (0.8, 0.9, 0.95, 0.99), 100


def acceptance_facts(
    model: AnyModel, test: TrackRecord | None = None, is_familiar: Array | bool = True
) -> AcceptanceFacts | None:
    """On test rows, or else on the held-out ones. The thresholds always come from the latter."""
    own = model.experience.record if model.experience else None
    if (rows := test or own) is None:
        return None
    levels = []
    for accuracy in _ACCURACIES if own else ():
        assert own is not None
        weights = (
            rows.weights * is_familiar * (rows.confidences >= own.curve.threshold_for(accuracy))
        )
        right = float(np.average(rows.is_right, weights=weights)) if weights.any() else None
        levels.append(AcceptanceLevel(accuracy, float(weights.sum() / rows.weights.sum()), right))
    curve = rows.curve
    places = np.unique(np.searchsorted(curve.shares, np.arange(1, _POINTS + 1) / _POINTS - 1e-9))
    points = zip(
        curve.shares[places].tolist(), (1 - curve.accuracies[places]).tolist(), strict=True
    )
    return AcceptanceFacts(levels, list(points))
