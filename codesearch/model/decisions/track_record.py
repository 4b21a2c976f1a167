"""How the held-out answers went, and the thresholds that follow from them."""

import math
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array

MOST_ANSWERS = 20_000
UNKNOWN_CLASS = -1.0  # as the likelihood of a row whose class the model lacks
_RISK = 0.05  # that the accepted rows are right less often than was asked
_MAIN_SHARE = 0.8  # of that risk
_BACK_OFF_THRESHOLDS = 1 - np.geomspace(1e-4, 0.5, 50)
_ENOUGH_REPEATS = 200


def typical_size(groups: Array) -> float:
    """Of the group that a row is in."""
    sizes = np.bincount(groups)
    return float(sizes @ sizes / sizes.sum())


def intraclass_correlation(kinds: Array, groups: Array) -> float:
    """From 0, if a row's group says nothing about its kind, to 1 if it says all.

    It is taken from Pearson's statistic of groups × kinds, beyond what chance gives.
    """
    groups, kinds = (np.unique(one, return_inverse=True)[1] for one in (groups, kinds))
    n_rows, n_groups, freedom = len(groups), groups.max() + 1, kinds.max()
    if not freedom or n_groups in (1, n_rows):
        return 0.0
    cells = sparse.csr_array((np.ones(n_rows), (groups, kinds))).tocoo()
    expected = np.bincount(groups)[cells.row] * np.bincount(kinds)[cells.col] / n_rows
    statistic = (np.square(cells.data) / expected).sum() - n_rows
    return float(np.clip((statistic / freedom - (n_groups - 1)) / (n_rows - n_groups + 1), 0, 1))


def deepest_levels(confidences: Array, thresholds: Array | float) -> Array:
    """From samples × levels: the number of the last level that reaches the threshold, or 0."""
    return ((confidences >= thresholds) * np.arange(1, confidences.shape[1] + 1)).max(1, initial=0)


class RowKind(IntEnum):
    """What a model knows of a row. Each kind has thresholds of its own."""

    USUAL = 0
    NEW_VALUE = 1  # It lacks a known value in a category that matters, or any evidence at all.
    REPEAT = 2  # It equals a training row.
    KNOWN_SUBJECT = 3  # Training rows had its ID.


@dataclass(frozen=True)
class AcceptanceCurve:
    """For each threshold on the confidence, from the highest down."""

    thresholds: Array
    shares: Array  # of the rows that reach it
    accuracies: Array  # among those
    claims: Array  # their mean confidence
    counts: Array  # of independent rows that would tell as much as those

    @property
    def bounds(self) -> Array:
        """Clopper and Pearson's lower bound on each accuracy, for a threshold fixed in advance."""
        from scipy.special import betaincinv

        return betaincinv(*self._beta_parameters, _RISK)

    def threshold_for(self, accuracy: float) -> float:
        """The lowest threshold that the rows support, or infinity.

        Taking the lowest that passes its own test would add up the risks of all. So thresholds
        are tested in falling order until one fails, from a few starts that share the risk. A
        stretch that passes whole hands its share on to the next (the fallback procedure; Wiens,
        2003). Most of the risk goes to the start that the confidences alone make likeliest to
        pass. In case they mislead, the rest goes to all rows, half of them, and so on.
        """
        from scipy.special import betainc

        chances, last = betainc(*self._beta_parameters, accuracy), len(self.shares) - 1
        can_pass = accuracy**self.counts <= _RISK * _MAIN_SHARE
        leads = (self.claims - accuracy) * np.sqrt(self.counts) * can_pass
        halves = np.searchsorted(self.shares, 0.5 ** np.arange(1, 6))
        spares = np.unique([*halves[accuracy ** self.counts[halves] < _RISK / 50], last])
        risks = np.zeros(last + 1)
        risks[spares] = _RISK * (1 - _MAIN_SHARE) / len(spares)
        risks[leads.argmax() if leads.max() > 0 else last] += _RISK * _MAIN_SHARE
        starts, threshold, risk = np.flatnonzero(risks).tolist(), math.inf, 0.0
        for start, end in zip(starts, [*starts[1:], last + 1], strict=True):
            risk += risks[start]
            n_passed = int(np.argmax(np.append(chances[start:end] > risk, True)))
            threshold = float(self.thresholds[start + n_passed - 1]) if n_passed else threshold
            risk *= n_passed == end - start
        return threshold

    @property
    def _beta_parameters(self) -> tuple[Array, Array]:
        right = self.accuracies * self.counts
        return np.maximum(right, 1e-9), self.counts - right + 1


@dataclass(frozen=True, eq=False)
class TrackRecord:
    """One entry for each held-out answer."""

    confidences: Array  # the probability of the answer
    likelihoods: Array  # that of the row's own class
    is_right: Array
    weights: Array  # the training rows that it stands for
    groups: Array  # Without groups, each entry has its own.
    counts: Array = field(default_factory=lambda: np.ones(1))  # of observations with this answer
    kinds: Array = field(default_factory=lambda: np.zeros(1, np.int8))
    # Entries × a scheme's upper levels × the first three fields, for the answer at that level.
    levels: Array = field(default_factory=lambda: np.zeros((1, 0, 3)))

    def __post_init__(self) -> None:
        for name in ("counts", "kinds"):
            vars(self)[name] = np.broadcast_to(vars(self)[name], len(self.weights))
        vars(self)["levels"] = np.broadcast_to(
            self.levels, (len(self.weights), *self.levels.shape[1:])
        )

    def __getitem__(self, some: Array) -> "TrackRecord":
        return TrackRecord(*(getattr(self, one.name)[some] for one in fields(self)))

    def joined(self, other: "TrackRecord") -> "TrackRecord":
        """With the entries of another, whose groups are other ones."""
        other = replace(other, groups=other.groups + self.groups.max(initial=-1) + 1)
        # A level that only one of them has is the last of the other.
        depth = max(self.levels.shape[1], other.levels.shape[1])
        self, other = (replace(one, levels=one.every_level(depth)) for one in (self, other))
        names = [one.name for one in fields(self)]
        return TrackRecord(*(np.r_[getattr(self, one), getattr(other, one)] for one in names))

    def accepts_from(self, accuracy: float) -> Array:
        """For each kind of row, the confidence that this accuracy needs. It may be infinite."""
        thresholds = np.full(len(RowKind), math.inf)
        for kind, own in self._by_kind.items():
            thresholds[kind] = own.curve.threshold_for(accuracy)
            if thresholds[kind] == own.confidences.min():  # Then no least sure row is special.
                thresholds[kind] = min(thresholds[kind], accuracy)
        return thresholds

    def every_level(self, depth: int) -> Array:
        """`levels` for so many, in which the entries themselves stand for any further ones."""
        own = np.column_stack([self.confidences, self.likelihoods, self.is_right])[:, None]
        return np.hstack([self.levels, own.repeat(depth, 1)])[:, :depth]

    def at_level(self, number: int) -> "TrackRecord":
        """Of the answers at this level of a scheme, counting from 1."""
        confidences, likelihoods, rights = self.every_level(number)[:, -1].T
        return replace(self, confidences=confidences, likelihoods=likelihoods, is_right=rights > 0)

    def backs_off_from(self, accuracy: float) -> Array:
        """For each kind of row that is not accepted, the probability that a group of it needs.

        Such a row gets the deepest group that has it. Those rows keep the promise by themselves.
        """
        flat, thresholds = self.accepts_from(accuracy), np.full(len(RowKind), math.inf)
        for kind, own in self._by_kind.items() if self.levels.shape[1] else ():
            own, points = own[own.confidences < flat[kind]], []
            for threshold in _BACK_OFF_THRESHOLDS:
                depths = deepest_levels(own.levels[:, :, 0], threshold)
                if len(rows := np.flatnonzero(depths)):
                    claims, _, rights = own.levels[rows, depths[rows] - 1].T
                    curve = replace(own[rows], confidences=claims, is_right=rights > 0).curve
                    share = own.weights[rows].sum()
                    ends = curve.accuracies[-1], curve.claims[-1], curve.counts[-1]
                    points.append((threshold, share, *ends))
            if points:
                tried, shares, *rest = np.transpose(points)
                curve = AcceptanceCurve(tried, shares / shares[-1], *rest)
                thresholds[kind] = curve.threshold_for(accuracy)
        return thresholds

    def candidates_from(self, coverage: float) -> Array:
        """For each kind of row, the probability from which a class is a candidate.

        Where unknown classes keep one kind below the coverage, the other kinds make up for it.
        """
        present = [self[self.kinds == kind] for kind in np.unique(self.kinds)]
        shares = np.array([own.weights.sum() for own in present]) / self.weights.sum()
        reaches, level = np.array([own._known_share for own in present]), coverage
        for _ in present:
            is_short = reaches < level
            spare = shares[~is_short].sum() or 1.0
            level = max(coverage, (coverage - shares[is_short] @ reaches[is_short]) / spare)
        thresholds = np.full(len(RowKind), -math.inf)
        for kind, own in self._by_kind.items():
            # One standard error more, so that nearly every model keeps it, and not just most.
            error = (coverage * (1 - coverage) / own.curve.counts[-1]) ** 0.5
            aim = level + np.clip((own.highest_coverage - level) / 2, 0, error)
            thresholds[kind] = min(own.lowest_candidate(aim), coverage)
            # Repeats that disagree are harder than the usual rows that may be judged with them.
            if (alone := own[own.kinds == kind]).weights.any():
                lowest = alone.lowest_candidate(aim)
                thresholds[kind] = min(thresholds[kind], lowest if lowest > -math.inf else 1)
        return thresholds

    @cached_property
    def curve(self) -> AcceptanceCurve:
        """Of all its entries together."""
        from scipy.special import ndtri, stdtrit

        order = np.argsort(-self.confidences, kind="stable")
        confidences, weights = self.confidences[order], self.weights[order]
        ends = np.flatnonzero(np.diff(confidences, append=-1))
        totals = np.cumsum(weights)[ends]
        accuracies = np.minimum(1, np.cumsum(weights * self.is_right[order])[ends] / totals)
        squares = np.cumsum(weights**2 / self.counts[order])[ends]
        if (n_groups := len(np.unique(self.groups))) < len(self.groups):
            by_groups = np.cumsum(_gains_in_squares(weights, self.groups[order]))[ends]
            squares += self._correlation * (by_groups - squares)
            # Korn and Graubard: few groups show their own spread poorly.
            squares *= (stdtrit(max(n_groups - 1, 1), _RISK) / ndtri(_RISK)) ** 2
        shares, claims = totals / weights.sum(), np.cumsum(weights * confidences)[ends] / totals
        return AcceptanceCurve(confidences[ends], shares, accuracies, claims, totals**2 / squares)

    @property
    def unknown_share(self) -> float:
        """Of the rows, whose class the model lacked."""
        return 1 - self._known_share

    @property
    def highest_coverage(self) -> float:
        """That a conformal threshold can have, with so few rows and those unknown classes."""
        return self._known_share / (1 + self._next_weight / float(self.weights.sum()))

    def lowest_candidate(self, coverage: float) -> float:
        """The conformal threshold: so many rows' own classes have at least this probability."""
        order = np.argsort(-self.likelihoods, kind="stable")
        needed = coverage * (self.weights.sum() + self._next_weight)
        place = np.searchsorted(np.cumsum(self.weights[order]), needed * (1 - 1e-12))
        return float(self.likelihoods[order[place]]) if place < len(order) else -math.inf

    @cached_property
    def _by_kind(self) -> dict[RowKind, "TrackRecord"]:
        """Too few repeats are judged together with the usual rows, which are no easier."""
        marks = {kind: self.kinds == kind for kind in RowKind}
        if self.counts[marks[RowKind.REPEAT]].sum() < _ENOUGH_REPEATS:
            marks[RowKind.REPEAT] |= marks[RowKind.USUAL]
        return {kind: self[is_own] for kind, is_own in marks.items() if is_own.any()}

    @property
    def _known_share(self) -> float:
        return float(np.average(self.likelihoods != UNKNOWN_CLASS, weights=self.weights))

    @property
    def _next_weight(self) -> float:
        return float(self.weights @ (self.weights / self.counts) / self.weights.sum())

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
