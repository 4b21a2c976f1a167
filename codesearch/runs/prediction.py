"""A model's answers for a file, as the rows of a table, a chunk at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.model.model import Model

_CELLS = 2**19  # probabilities held at a time


def prediction_header(model: Model, proba: bool, top: int) -> list[str]:
    """The label, then the likeliest classes, then every class's probability."""
    if top > len(model.labels):
        raise InputError(f"--top {top} is more than the {len(model.labels)} classes. Lower it.")
    ranks = [f"top{rank}{suffix}" for rank in range(1, top + 1) for suffix in ("", "_probability")]
    return ["label", *ranks, *(f"p({label})" for label in model.labels.tolist() if proba)]


def prediction_rows(
    model: Model, chunks: Iterable[Any], proba: bool, top: int, n_threads: int
) -> Iterator[Iterable[Any]]:
    """One row for each input row, in order."""
    labels, decoding, size = model.labels, model.decoding, _CELLS // len(model.labels)
    with progress.step("Predicting") as step:
        for X in chunks:
            for start in range(0, X.shape[0], size):
                rows = slice(start, start + size)
                losses = model.losses(X.iloc[rows] if hasattr(X, "iloc") else X[rows], n_threads).T
                columns = [labels[decoding.predicted(losses)]]
                if proba or top:
                    probabilities = decoding.probabilities(losses)
                    for ranked in np.argsort(losses, axis=0, kind="stable")[:top]:
                        columns += [labels[ranked], probabilities[ranked, np.arange(len(ranked))]]
                    columns += list(probabilities) * proba
                yield from zip(*(column.tolist() for column in columns), strict=True)
                step.advance(losses.shape[1])
