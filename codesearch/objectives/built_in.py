"""The built-in objectives, each of three terms: error, Hamming distance and δ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError
from codesearch.core.names import OBJECTIVES
from codesearch.objectives.candidate import Candidate
from codesearch.objectives.terms import closeness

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

    def formula(self, candidate: Candidate) -> str:
        """The objective in words and numbers."""
        return (
            f"{self.weights['error']:g} × training error + "
            f"{self.weights['distance']:g} × (1 − distance / columns) + "
            f"{self.weights['delta']:g} × normalised δ"
        )

    def error(self, candidate: Candidate) -> float:
        """The first term, by the user's metric."""
        metric, answers = candidate.rows.metric, candidate.training
        if metric.is_plain_error:
            return answers.error
        if metric.name == "log-loss":
            return _log_loss(candidate, answers.standing.soft_errors)
        return metric.of_confusion(answers.confusion) / metric.scale


@dataclass(frozen=True)
class WeightedProduct:
    """The default objective, on held-out margins.

    As a product, δ asks the same share of the error on easy data as on hard.
    """

    weights: Mapping[str, float]

    def __call__(self, candidate: Candidate) -> float:
        # Half a row keeps a gain on the last few errors from outweighing any price.
        return (
            (self.error(candidate) + candidate.rows.half) ** self.weights["error"]
            * candidate.crowding ** self.weights["distance"]
            * candidate.instability ** self.weights["delta"]
        )

    def formula(self, candidate: Candidate) -> str:
        """The objective in words and numbers."""
        return (
            f"(held-out Brier score + 0.5 / rows)^{self.weights['error']:g} × "
            f"({candidate.crowding_name})^{self.weights['distance']:g} × "
            f"({candidate.instability_name})^{self.weights['delta']:g}"
        )

    def error(self, candidate: Candidate) -> float:
        """The Brier score, with each row weighed as the user's metric would its mistake."""
        metric, answers = candidate.rows.metric, candidate.holdout
        if metric.is_plain_error:
            return answers.brier_score
        if metric.name == "log-loss":
            return _log_loss(candidate, answers.misses)
        confusion = answers.split_confusion(answers.misses**2)
        return max(0.0, metric.of_confusion(confusion) / metric.scale)


def _log_loss(candidate: Candidate, misses: Array) -> float:
    return float(candidate.rows.shares @ -np.log(np.maximum(1 - misses, 1e-7)))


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
