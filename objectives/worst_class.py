"""Raise the recall of the class that does worst, even at some cost to the others."""

import numpy as np

from codesearch import Candidate

POWER = 4  # The higher, the more only the very worst class matters.


def objective(candidate: Candidate) -> float:
    confusion = candidate.training.smoothed_confusion
    sizes = confusion.sum(axis=1)
    missed = 1 - np.diagonal(confusion)[sizes > 0] / sizes[sizes > 0]
    # A soft maximum: a plain one would give no credit for helping the second worst class.
    return float(np.mean(missed**POWER) ** (1 / POWER))
