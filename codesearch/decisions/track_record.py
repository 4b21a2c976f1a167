"""How the held-out answers went, and the thresholds that follow from that."""

import math
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array
from codesearch.decisions.dependence import intraclass_correlation

MOST_ANSWERS = 20_000
_RISK = 0.05  # that the share right lies below its bound


@dataclass(frozen=True)
class AcceptanceCurve:
    """For each threshold on the confidence, from the highest down."""

    thresholds: Array
    shares: Array  # of the rows that reach it
    accuracies: Array  # among those
    bounds: Array  # below which the accuracy on new rows hardly lies

    def place_for(self, accuracy: float) -> int | None:
        """Of the lowest threshold that supports this accuracy."""
        places = np.flatnonzero(self.bounds >= accuracy)
        return int(places[-1]) if len(places) else None

    def threshold_for(self, accuracy: float) -> float:
        """That threshold, or infinity."""
        place = self.place_for(accuracy)
        return math.inf if place is None else float(self.thresholds[place])


@dataclass(frozen=True, eq=False)
class TrackRecord:
    """One entry for each held-out row."""

    confidences: Array  # the probability of the answer
    likelihoods: Array  # that of the row's own class
    is_right: Array
    weights: Array  # the training rows that it stands for
    groups: Array  # Without groups, each row has its own.

    def joined(self, other: "TrackRecord") -> "TrackRecord":
        """With the rows of another, whose groups are other ones."""
        other = replace(other, groups=other.groups + self.groups.max(initial=-1) + 1)
        pairs = zip(astuple(self), astuple(other), strict=True)
        return TrackRecord(*map(np.concatenate, pairs))

    @cached_property
    def curve(self) -> AcceptanceCurve:
        """Clopper and Pearson's bound, on as many independent rows as would tell as much."""
        from scipy.special import betaincinv, ndtri, stdtrit

        order = np.argsort(-self.confidences, kind="stable")
        confidences, weights = self.confidences[order], self.weights[order]
        ends = np.flatnonzero(np.diff(confidences, append=-1))
        totals = np.cumsum(weights)[ends]
        accuracies = np.minimum(1, np.cumsum(weights * self.is_right[order])[ends] / totals)
        by_rows = np.cumsum(weights**2)[ends]
        by_groups = np.cumsum(_gains_in_squares(weights, self.groups[order]))[ends]
        counts = totals**2 / (by_rows + self._correlation * (by_groups - by_rows))
        if (n_groups := len(np.unique(self.groups))) < len(self.groups):
            # Korn and Graubard: few groups show their own spread poorly.
            counts *= (ndtri(_RISK) / stdtrit(max(n_groups - 1, 1), _RISK)) ** 2
        right = accuracies * counts
        bounds = betaincinv(np.maximum(right, 1e-9), counts - right + 1, _RISK)
        return AcceptanceCurve(confidences[ends], totals / weights.sum(), accuracies, bounds)

    @property
    def highest_coverage(self) -> float:
        """That a conformal threshold can have, with so few rows."""
        return 1 - self._next_weight / (self.weights.sum() + self._next_weight)

    def lowest_candidate(self, coverage: float) -> float:
        """The conformal threshold: so many rows' own classes have at least this probability."""
        order = np.argsort(-self.likelihoods, kind="stable")
        needed = coverage * (self.weights.sum() + self._next_weight)
        place = np.searchsorted(np.cumsum(self.weights[order]), needed * (1 - 1e-12))
        return float(self.likelihoods[order[place]]) if place < len(order) else -math.inf

    @property
    def _next_weight(self) -> float:
        return float(self.weights @ self.weights / self.weights.sum())

    @property
    def _correlation(self) -> float:
        """Of mistakes within a group. One more is counted, as if it had struck a whole group."""
        n_wrong = np.count_nonzero(~self.is_right)
        return (n_wrong * intraclass_correlation(self.is_right, self.groups) + 1) / (n_wrong + 1)


def _gains_in_squares(weights: Array, groups: Array) -> Array:
    """What each row in turn adds to the sum of the groups' squared weights."""
    order = np.argsort(groups, kind="stable")
    own, gains = weights[order], np.empty(len(weights))
    before = np.cumsum(own) - own
    before -= before[np.searchsorted(groups[order], groups[order])]
    gains[order] = own * (own + 2 * before)
    return gains
