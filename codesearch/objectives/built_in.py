"""The built-in objectives, each of three terms: error, Hamming distance and δ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError
from codesearch.core.names import OBJECTIVES
from codesearch.objectives.terms import closeness
from codesearch.training.dense.candidate import Candidate
from codesearch.training.dense.scored import squashed
from codesearch.training.dense.table_loops import best_brier

SUM_WEIGHTS = {"error": 1.0, "distance": 0.01, "delta": 0.01}
PRODUCT_WEIGHTS = {"error": 1.0, "distance": 0.02, "delta": 0.02}


@dataclass(frozen=True)
class WeightedSum:
    """The `literal` objective: training error, distance and δ, each between 0 and 1."""

    weights: Mapping[str, float]

    def __call__(self, candidate: Candidate) -> float:
        weights = self.weights
        total = weights["error"] and weights["error"] * self.error(candidate)
        total += weights["distance"] * closeness(candidate)
        return total + (weights["delta"] and weights["delta"] * candidate.delta_normalized)

    @property
    def formula(self) -> str:
        """In words and numbers."""
        return (
            f"{self.weights['error']:g} × training error + "
            f"{self.weights['distance']:g} × (1 − distance / columns) + "
            f"{self.weights['delta']:g} × normalised δ"
        )

    def error(self, candidate: Candidate) -> float:
        """The first term, by the user's metric."""
        problem, rows = candidate._problem, candidate.training
        if problem.metric.is_plain_error:
            return rows.error
        if problem.metric.name == "log-loss":
            return float(problem.shares @ -np.log(np.maximum(1 - rows._standing.soft_errors, 1e-7)))
        return problem.metric.of_confusion(rows.confusion) / problem.metric.scale


@dataclass(frozen=True)
class WeightedProduct:
    """The default objective, on held-out margins.

    As a product, δ asks the same share of the error on easy data as on hard. It is counted in
    units of 2κC, since a view's C says nothing where no dual variable reaches it.
    """

    weights: Mapping[str, float]

    def __call__(self, candidate: Candidate) -> float:
        weights, n_rows = self.weights, len(candidate._problem.classes)
        delta = (1 + candidate._scored.n_support(is_holdout=True)) / n_rows
        # Half a row keeps a gain on the last few errors from outweighing any price.
        return (
            (self.error(candidate) + 0.5 / n_rows) ** weights["error"]
            * (candidate.n_columns / candidate.min_distance) ** weights["distance"]
            * delta ** weights["delta"]
        )

    @property
    def formula(self) -> str:
        """In words and numbers."""
        return (
            f"(out-of-fold Brier score + 0.5 / rows)^{self.weights['error']:g} × "
            f"(columns / distance)^{self.weights['distance']:g} × "
            f"(support vectors for each row)^{self.weights['delta']:g}"
        )

    def error(self, candidate: Candidate) -> float:
        """The Brier score, with each row weighed as the user's metric would its mistake."""
        problem, rows = candidate._problem, candidate.holdout
        score, scale = best_brier(leads := rows._standing.leads, problem.shares)
        if problem.metric.is_plain_error:
            return score
        misses = squashed(scale * leads)
        if problem.metric.name == "log-loss":
            return float(problem.shares @ -np.log(np.maximum(1 - misses, 1e-7)))
        return max(0.0, problem.metric.of_confusion(rows._split(misses**2)) / problem.metric.scale)


def built_in(
    name: str, weights: Mapping[str, float] | None, has_delta: bool
) -> WeightedSum | WeightedProduct:
    """The objective of this name."""
    check_choice("objective", name, OBJECTIVES)
    for term, weight in (weights or {}).items():
        check_choice("A weight's name", term, SUM_WEIGHTS)
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(f"The weight of {term} is {weight!r}. Use a number, 0 or more.")
    given = dict(weights or {}) | ({} if has_delta else {"delta": 0.0})
    if name == "literal":
        return WeightedSum(SUM_WEIGHTS | given)
    return WeightedProduct(PRODUCT_WEIGHTS | given)
