"""What a careful colleague would point out about the classes, the groups and the result."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.folds import groups_per_class
from codesearch.data.preprocessing.inputs import listed
from codesearch.model.samples import Samples

_SMALL_CLASS = 3  # different rows


def class_warnings(samples: Samples) -> list[str]:
    """Classes that are too small."""
    sizes = np.bincount(samples.data.codewords, samples.draws, len(samples.labels))
    small = samples.labels[sizes < _SMALL_CLASS].tolist()
    if not small:
        return []
    return [
        f"These classes have fewer than {_SMALL_CLASS} different rows, too few to learn and to "
        f"check: {', '.join(map(repr, small[:10]))}{', ...' * (len(small) > 10)}."
    ]


def group_warnings(given: Any, samples: Samples) -> list[str]:
    """Groups that are no groups, or that leave a class nothing to be checked on."""
    if samples.groups is None:
        return []
    values, classes, found = np.asarray(given), samples.data.codewords, []
    if values.dtype.kind == "f" and (values % 1 > 0).any():
        found.append(
            "The groups are fractional numbers. If they are weights, pass them as sample_weight=, "
            "or as --row-weights."
        )
    elif samples.groups.max() + 1 == len(values):
        found.append("Each row is its own group, so the groups keep no rows together. Check them.")
    counts = groups_per_class(classes, samples.groups)
    lone = samples.labels[np.flatnonzero((counts == 1) & (np.bincount(classes) > 1))].tolist()
    if (counts <= 1).all():
        found.append(
            "Each class lies wholly in one group, so no row can be held out and no error can be "
            "estimated. Get rows of each class from more groups, or leave the groups out."
        )
    elif lone:
        found.append(
            f"These classes lie wholly in one group each: {listed(lone)}. Their rows are trained "
            "on but never held out, so the error does not cover them. Get more groups of them."
        )
    return found


def never_predicted(labels: Array, classes: Array, predicted: Array) -> list[Any]:
    """The classes that have held-out rows, and that none of these rows was given."""
    return labels[np.setdiff1d(classes, predicted)].tolist()
