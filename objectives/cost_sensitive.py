"""Some confusions cost more than others.

Here it is ten times as bad to miss a rare class as to miss a common one. Put your own costs in
`cost_table`; `candidate.classes` gives the order of its rows and columns.
"""

import numpy as np

from codesearch import Candidate

RARE_COST = 10


def cost_table(class_sizes: np.ndarray) -> np.ndarray:
    """True classes by answers. A class is rare if it has under half the average share."""
    is_rare = class_sizes < class_sizes.mean() / 2
    return np.where(is_rare, RARE_COST, 1)[:, None] * (1 - np.eye(len(class_sizes)))


def objective(candidate: Candidate) -> float:
    # Smoothed, so that a row that is nearly lost or nearly won already counts.
    confusion = candidate.training.smoothed_confusion
    return float((confusion * cost_table(confusion.sum(axis=1))).sum() / confusion.sum())
