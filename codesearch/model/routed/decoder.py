"""From the blocks' margins to probabilities: a softmax over a row's shortlist and "none of these".

A few weights serve all classes, so they can be fitted on held-out rows even where each class has
one. What "none of these" gets is spread evenly over all classes.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codesearch.codes.decoders.catalog import decoder_for
from codesearch.codes.decoders.fixed import PLAIN_LOSS
from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.named import FIXED_LENGTH
from codesearch.core.arrays import Array
from codesearch.core.names import SHORTLIST
from codesearch.core.own_parts import OWN
from codesearch.model.answers import truth_table
from codesearch.model.routed.router import Shortlist

KNEE = 0.05  # Below such a margin, the log-odds stop falling.
_PENALTY = 0.2  # towards the usual weights, which decide where there are few rows
_MOST_ROWS, _OWN_ROWS = 20_000, 2048
_LEAST_SAY = 0.25  # of a view's margins, so that what an update teaches the blocks has an effect

# Of held-out rows: each one's class, and how that class's priors change without it.
LeftOut = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class ShortlistDecoder:
    """`priors` is classes × 2: the log of each class's rows, and of their mean weight.

    `weights` are those of each view's margin and its log, of the router's gap, of the priors, and
    the log-odds of "none of these". The `offsets` are added to each class's log-odds.
    """

    weights: Array
    priors: Array
    offsets: Array | None = None
    function: Any = None  # a user's own decoder, whose losses take the place of the margins

    @property
    def name(self) -> str:
        """Its name in tables."""
        return SHORTLIST if self.function is None else OWN

    @classmethod
    def usual(cls, n_views: int, classes: Array, row_weights: Array) -> "ShortlistDecoder":
        """For a code that was trained on these rows."""
        sizes = np.maximum(np.bincount(classes), 1)
        means = np.maximum(np.bincount(classes, row_weights) / sizes, 1e-30)
        priors = np.log(np.column_stack([sizes, means]))
        margins = np.repeat([3 / n_views, 1 / n_views], n_views)
        return cls(np.r_[margins, -1, 0, 0.5, -2], priors - np.median(priors, axis=0))

    def probabilities(
        self, shortlist: Shortlist, margins: Array, left_out: LeftOut | None = None
    ) -> Array:
        """Samples × (places + 1), from views × samples × places. The last is "none of these"."""
        terms = self._terms(shortlist, margins, left_out)
        odds = _softmax(terms, self.weights, shortlist.classes >= 0)
        return odds if self.offsets is None else leaned(odds, shortlist.classes, self.offsets)

    def fit(
        self, shortlist: Shortlist, margins: Array, left_out: LeftOut, row_weights: Array
    ) -> "ShortlistDecoder":
        """The weights of the greatest likelihood on these held-out rows, by Newton's method.

        A larger margin or a smaller gap never counts against a class. Nor does its size: the class
        of a held-out row is the one that has shrunk, and the fit would learn to read that.
        """
        if not row_weights.any():
            return self
        rows = slice(None, None, -(-len(row_weights) // _MOST_ROWS))
        shortlist, shares = shortlist[rows], row_weights[rows] / row_weights.mean()
        classes, is_named = left_out[0][rows], shortlist.classes >= 0
        terms = self._terms(shortlist, margins[:, rows], (classes, left_out[1][rows]))
        terms, truth = terms.astype(np.float64), truth_table(shortlist.classes, classes)
        signs = np.r_[np.ones(len(terms) - 4), -1, 1, 1, 0]
        bounds = np.r_[np.full(len(margins), _LEAST_SAY), np.zeros(len(margins) + 4)]

        def allowed(weights: Array) -> Array:
            return np.where(signs * (weights - bounds) < 0, bounds, weights)

        def loss(weights: Array) -> float:
            likelihoods = _softmax(terms, weights, is_named)[truth]
            penalty = _PENALTY / 2 * np.square(weights - self.weights).sum()
            return float(penalty - shares @ np.log(np.maximum(likelihoods, 1e-300)))

        weights, lowest = self.weights, loss(self.weights)
        for _ in range(30):
            odds = _softmax(terms, weights, is_named)
            spread = terms - np.einsum("tnp,np->tn", terms, odds)[:, :, None]
            slope = _PENALTY * (weights - self.weights) - spread[:, truth] @ shares
            spread = (spread * np.sqrt(odds * shares[:, None])).reshape(len(terms), -1)
            is_free, step = (weights != bounds) | (signs * slope <= 0), np.zeros(len(terms))
            curvature = spread[is_free] @ spread[is_free].T + _PENALTY * np.eye(is_free.sum())
            step[is_free] = np.linalg.solve(curvature, slope[is_free])
            if step @ slope < 1e-5 * len(shares):
                break
            while (lower := loss(allowed(weights - step))) > lowest:
                step /= 2
            weights, lowest = allowed(weights - step), lower
        return replace(self, weights=weights)

    def _terms(self, shortlist: Shortlist, margins: Array, left_out: LeftOut | None) -> Array:
        """What the weights multiply, as weights × samples × (places + 1)."""
        n_views, n_samples, n_places = margins.shape
        terms = np.zeros((len(self.weights), n_samples, n_places + 1), np.float32)
        named, terms[-1, :, -1] = terms[:, :, :-1], 1
        if self.function is not None:
            named[:n_views] = self._own_leads(shortlist.classes, margins.mean(axis=0))
            return terms
        named[:n_views] = margins
        named[n_views:-4] = np.log1p(np.maximum(margins, 0) / KNEE)
        named[-4], named[-3:-1] = shortlist.gaps, self.priors.T[:, shortlist.classes]
        if left_out is not None:
            named[-3:-1] += (shortlist.classes == left_out[0][:, None]) * left_out[1].T[:, :, None]
        return terms

    def _own_leads(self, named: Array, margins: Array) -> Array:
        """Each named class's place between the row's best loss, at 1, and its worst, at 0.

        The blocks give a class one margin, so the user's function gets the one-vs-all matrix.
        """
        code = CodingMatrix.of(FIXED_LENGTH["ova"](len(self.priors)))
        decoder, losses = decoder_for(code, self.function, PLAIN_LOSS), np.empty(named.shape)
        for start in range(0, len(named), _OWN_ROWS):
            some = slice(start, start + _OWN_ROWS)
            table = np.full((len(named[some]), len(self.priors) + 1), -1.0)  # The last takes −1.
            np.put_along_axis(table, named[some], 2 * margins[some] - 1, axis=1)
            found = decoder.losses(table[:, :-1].T).T
            losses[some] = np.take_along_axis(found, named[some].clip(0), axis=1)
        return (losses.max(axis=1, keepdims=True) - losses) / (
            np.ptp(losses, axis=1)[:, None] + 1e-30
        )


def leaned(probabilities: Array, named: Array, offsets: Array) -> Array:
    """With each named class's offset added to its log-odds."""
    odds = probabilities * np.exp(np.pad(offsets[named], ((0, 0), (0, 1))))
    return odds / odds.sum(axis=1, keepdims=True)


def brier_scores(probabilities: Array, truth: Array) -> Array:
    """Half the squared distance from each row's truth: 1 for a sure mistake."""
    return np.square(probabilities - truth).sum(axis=1) / 2


def _softmax(terms: Array, weights: Array, is_named: Array) -> Array:
    logits = np.tensordot(weights, terms, 1)
    logits[:, :-1][~is_named] = -np.inf
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
