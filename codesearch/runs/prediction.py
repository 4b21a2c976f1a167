"""A model's answers for a file, as the rows of a table, a chunk at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.decoders.decoder import choice_losses
from codesearch.model.classifier import ECOCClassifier

_CELLS = 2**19  # probabilities held at a time


def prediction_header(model: ECOCClassifier, proba: bool, top: int) -> list[str]:
    """The label, then the likeliest classes, then every class's probability."""
    if top > len(model.classes_):
        raise InputError(f"--top {top} is more than the {len(model.classes_)} classes. Lower it.")
    ranks = [f"top{rank}{suffix}" for rank in range(1, top + 1) for suffix in ("", "_probability")]
    return ["label", *ranks, *(f"p({label})" for label in model.classes_.tolist() if proba)]


def prediction_rows(
    model: ECOCClassifier, chunks: Iterable[Any], proba: bool, top: int
) -> Iterator[Iterable[Any]]:
    """One row for each input row, in order."""
    labels, decoder, size = model.classes_, model._decoder, _CELLS // len(model.classes_)
    with progress.step("Predicting") as step:
        for X in chunks:
            for start in range(0, X.shape[0], size):
                rows = slice(start, start + size)
                losses = model.class_losses(X.iloc[rows] if hasattr(X, "iloc") else X[rows]).T
                columns = [labels[np.argmin(choice_losses(decoder, losses, model._costs), axis=0)]]
                if proba or top:
                    chances = decoder.probabilities(losses)
                    for ranked in np.argsort(losses, axis=0, kind="stable")[:top]:
                        columns += [labels[ranked], chances[ranked, np.arange(len(ranked))]]
                    columns += list(chances) * proba
                yield from zip(*(column.tolist() for column in columns), strict=True)
                step.advance(losses.shape[1])
