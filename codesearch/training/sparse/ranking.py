"""Trains the ranker on held-out shortlists."""

import numpy as np
from scipy.special import softmax

from codesearch.core.arrays import Array
from codesearch.learners.adam import Parameters, adam
from codesearch.model.answers import truth_table
from codesearch.model.sparse.neighbours import Ranker
from codesearch.objectives.leads import shortlist_brier_scores

_UNITS, _BATCH, _STEPS, _RATE = 16, 128, 500, 0.03
_FEWEST_ROWS = 100
_DECAY = 3.0  # over the rows


def trained_ranker(inputs: Array, truth: Array, weights: Array) -> Ranker | None:
    """From samples × places × inputs, and the marks of the true places. None for too few rows."""
    if len(inputs) < _FEWEST_ROWS:
        return None
    rng, width = np.random.default_rng(0), inputs.shape[2]
    means, spreads = inputs.mean(axis=(0, 1)), inputs.std(axis=(0, 1)) + np.float32(1e-3)
    scaled = (inputs - means) / spreads
    batches = iter(rng.choice(len(inputs), (_STEPS, _BATCH), p=weights / weights.sum()))
    plain = spreads * (np.arange(width) == 0)  # It starts from the columns' own probabilities.
    decay = _DECAY / len(inputs)

    def gradient(values: Parameters) -> Parameters:
        (hidden, thresholds, outputs, direct), rows = values, next(batches)
        flat = scaled[rows].reshape(-1, width)
        units = np.maximum(flat @ hidden + thresholds, 0)
        logits = (units @ outputs + flat @ direct).reshape(_BATCH, -1)
        odds = softmax(np.maximum(logits - logits.max(axis=1, keepdims=True), -20), axis=1)
        slopes = (odds - truth[rows]).ravel() / _BATCH
        by_units = np.outer(slopes, outputs) * (units > 0)
        return [
            flat.T @ by_units + decay * hidden,
            by_units.sum(axis=0),
            slopes @ units + decay * outputs,
            slopes @ flat + decay * (direct - plain),
        ]

    start = [rng.normal(0, 0.3, (width, _UNITS)), np.zeros(_UNITS), np.zeros(_UNITS), plain]
    hidden, thresholds, outputs, direct = adam(start, [_RATE] * 4, gradient, _STEPS)
    hidden = hidden / spreads[:, None]
    return Ranker(hidden, thresholds - means @ hidden, outputs.copy(), direct / spreads)


def ranks_better(named: Array, inputs: Array, plain: Array, classes: Array, weights: Array) -> bool:
    """Whether a ranker of half these rows does as well on the others as the `plain` odds."""
    seen = np.arange(len(named)) % 2 == 0
    ranker = trained_ranker(inputs[seen], truth_table(named[seen], classes[seen]), weights[seen])
    if ranker is None:
        return False
    ranked, own = (
        shortlist_brier_scores(named[~seen], odds, classes[~seen])
        for odds in (ranker.odds(inputs[~seen]), plain[~seen])
    )
    gains = weights[~seen] * (own - ranked)
    # Half the rows understate the gain, so it is kept unless it is clearly none.
    return bool(gains.sum() > -np.linalg.norm(gains))
