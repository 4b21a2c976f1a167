"""How an exported model agrees with Python, on the rows of a file."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.inputs import take_rows
from codesearch.exporting.running import Runner, raw_features, takes_integers
from codesearch.model.routed_model import AnyModel

_MOST_ROWS, _MOST_CELLS = 2000, 2**22  # at a time


def agreement(
    run: Runner, model: AnyModel, unrounded: AnyModel, chunks: Iterable[Any]
) -> dict[str, Any]:
    """`unrounded` is the model before any rounding to int8."""
    n_rows = n_same = n_changed = 0
    largest, width = 0.0, max(model.preprocessor.n_features_in, len(model.labels))
    size = int(np.clip(_MOST_CELLS // width, 1, min(_MOST_ROWS, model.chunk_rows)))
    with progress.step("Checking") as step:
        for X in chunks:
            for start in range(0, X.shape[0], size):
                rows = take_rows(X, slice(start, start + size))
                ((_, answers),) = model.answers(rows)
                if model.integers and takes_integers(model):
                    raw = model.integers.features(model.preprocessor.transform(rows))
                else:
                    raw = raw_features(model.preprocessor, rows)
                classes, probabilities = run(raw)
                n_rows += len(classes)
                n_same += int((classes == answers.predicted).sum())
                gaps = np.abs(probabilities - answers.probabilities)
                if model.integers:  # Both count in 255ths.
                    gaps = np.rint(255 * gaps) / 255
                largest = max(largest, float(np.nan_to_num(gaps, nan=1.0).max()))
                if unrounded is not model:
                    n_changed += int((model.labels[classes] != unrounded.predict(rows)).sum())
                step.advance(len(classes))
    if not n_rows:
        raise InputError("The file to check on has no rows. Give at least one.")
    return {
        "n_rows": n_rows,
        "same_labels": n_same,
        "largest_probability_difference": largest,
        "changed_by_int8": None if unrounded is model else n_changed,
    }
