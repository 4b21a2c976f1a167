"""Sample and class weights, folded into one weight for each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError

ClassWeight = Mapping[Any, float] | str | None


def row_weights(
    labels: Array, classes: Array, sample_weight: Any, class_weight: ClassWeight
) -> Array:
    """One weight for each row. `classes` holds each row's index into `labels`."""
    weights = sample_weights(sample_weight, len(classes))
    totals = np.bincount(classes, weights, minlength=len(labels))
    weights = weights * _class_weights(labels, totals, class_weight)[classes]
    if not weights.any():
        raise InputError("All sample weights are zero. Give at least two classes a weight.")
    if np.count_nonzero(np.bincount(classes, weights)) < 2:
        raise InputError("Only one class has a weight above zero. At least two classes need one.")
    return weights


def sample_weights(sample_weight: Any, n_samples: int) -> Array:
    """A user's, checked."""
    if sample_weight is None:
        return np.ones(n_samples)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_samples, weights)
    if weights.shape != (n_samples,):
        raise InputError(
            f"sample_weight has shape {weights.shape}, but there are {n_samples} rows. "
            "Give one weight for each row."
        )
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError("sample_weight must be finite and not negative.")
    return weights


def copy_counts(weights: Array) -> Array:
    """Whole-number sample weights count copies. Any others say how much a row matters."""
    return weights > 0 if (weights % 1).any() or weights.max() > 2**40 else weights


def _class_weights(labels: Array, totals: Array, class_weight: ClassWeight) -> Array:
    if class_weight is None:
        return np.ones(len(labels))
    if isinstance(class_weight, Mapping):
        known = labels.tolist()
        unknown = [label for label in class_weight if label not in known]
        # A fold may lack a class, so stray keys are an error only when a class has no key.
        if unknown and any(label not in class_weight for label in known):
            raise InputError(
                f"class_weight names {unknown}, which the labels do not hold. "
                f"The classes are {known[:20]}."
            )
        weights = np.array([class_weight.get(label, 1.0) for label in known], dtype=np.float64)
        if not np.isfinite(weights).all() or (weights < 0).any():
            raise InputError("class_weight must be finite and not negative.")
        return weights
    if class_weight == "balanced":
        present = totals > 0
        return totals.sum() / (max(present.sum(), 1) * np.where(present, totals, 1.0))
    raise InputError(f"class_weight is {class_weight!r}. Use None, 'balanced' or a dict.")
