"""A user's labels and groups: their checks, and the order of classes that have one."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_CLASSES
from codesearch.core.names import INDEPENDENT


def declared_positions(y: Any, labels: Array) -> Array | None:
    """Each label's place among the categories of an ordered Categorical or a Polars Enum."""
    dtype: Any = getattr(y, "dtype", None)
    if not getattr(dtype, "ordered", type(dtype).__name__ == "Enum"):
        return None
    places = {category: place for place, category in enumerate(dtype.categories)}
    return np.array([places[label] for label in labels.tolist()], dtype=np.float64)


def class_positions(labels: Array, declared: Array | None) -> Array | None:
    """Each class's place on a line: as declared, or its label as a number. None if neither."""
    if declared is not None:
        return declared
    try:
        numbers = labels.astype(np.float64)
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() and len(set(numbers)) == len(numbers) else None


def given_groups(groups: Any) -> Any:
    """None for "none", which says that the rows are independent."""
    return None if isinstance(groups, str) and groups == INDEPENDENT else groups


def group_numbers(groups: Any, n_samples: int) -> Array | None:
    """A user's groups, checked and numbered from 0."""
    if given_groups(groups) is None:
        return None
    if np.shape(groups) != (n_samples,):
        raise InputError(
            f"groups has shape {np.shape(groups)}, but there are {n_samples} rows. "
            f"Give one group for each row, or {INDEPENDENT!r}."
        )
    return np.unique(np.asarray(groups).astype(str), return_inverse=True)[1]


def checked_labels(y: Any, n_samples: int) -> Array:
    """As a vector."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    if len(y) != n_samples:
        raise InputError(
            f"Found inconsistent numbers of samples: X has {n_samples} rows and y has {len(y)}. "
            "Give one label for each row."
        )
    if n_samples == 0:
        raise InputError("There are 0 samples. Give rows of at least two classes.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise InputError("Input y contains NaN or infinity. Leave out the rows without a label.")
    try:
        labels = np.unique(y) if y.dtype.kind in "Of" else y[:1]
    except TypeError:
        raise InputError("The labels mix types, or some are missing. Use one type.") from None
    kind = type_of_target(np.repeat(labels, 3))  # Repeats keep it from warning of rare classes.
    if kind not in ("binary", "multiclass"):
        raise InputError(
            f"Unknown label type: {kind}. The target must hold classes, as whole numbers or text; "
            "cut a continuous target into ranges first."
        )
    return y


def encode_labels(y: Any, n_samples: int) -> tuple[Array, Array]:
    """The sorted labels, and each row's index into them."""
    labels, classes = np.unique(checked_labels(y, n_samples), return_inverse=True)
    if len(labels) == 1:
        raise InputError(f"The data has one class only, {labels.tolist()[0]!r}. Give two or more.")
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"The target has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that it is the label, or merge rare classes."
        )
    return labels, classes
