"""From the blocks' margins to probabilities: a softmax over a row's shortlist and "none of these".

A few weights serve all classes, so they can be fitted on held-out rows even where each class has
one. What "none of these" gets is spread evenly over all classes.
"""

from dataclasses import dataclass, replace

import numpy as np

from codesearch.core.arrays import Array
from codesearch.routed.router import Shortlist

KNEE = 0.05  # Below such a margin, the log-odds stop falling.
_PULL = 0.2  # towards the usual weights, which decide where there are few rows
_MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class ShortlistDecoder:
    """`priors` is classes × 2: the log of each class's rows, and of their mean weight.

    `weights` are those of each view's margin and its log, of the router's gap, of the priors, and
    the log-odds of "none of these". The `offsets` are added to each class's log-odds.
    """

    weights: Array
    priors: Array
    offsets: Array | None = None

    @classmethod
    def usual(cls, n_views: int, classes: Array, row_weights: Array) -> "ShortlistDecoder":
        """For a code that was trained on these rows."""
        sizes = np.maximum(np.bincount(classes), 1)
        means = np.maximum(np.bincount(classes, row_weights) / sizes, 1e-30)
        priors = np.log(np.column_stack([sizes, means]))
        margins = np.repeat([3 / n_views, 1 / n_views], n_views)
        return cls(np.r_[margins, -1, 0, 0.5, -2], priors - np.median(priors, axis=0))

    def probabilities(self, shortlist: Shortlist, margins: Array) -> Array:
        """Samples × (places + 1), from views × samples × places. The last is "none of these"."""
        odds = _softmax(self._terms(shortlist, margins), self.weights, shortlist.classes >= 0)
        return odds if self.offsets is None else leaned(odds, shortlist.classes, self.offsets)

    def fit(
        self, shortlist: Shortlist, margins: Array, classes: Array, row_weights: Array
    ) -> "ShortlistDecoder":
        """The weights of the greatest likelihood on these held-out rows, by Newton's method."""
        if not row_weights.any():
            return self
        rows = slice(None, None, -(-len(classes) // _MOST_ROWS))
        shortlist, shares = shortlist[rows], row_weights[rows] / row_weights.mean()
        terms, is_named = self._terms(shortlist, margins[:, rows]), shortlist.classes >= 0
        terms, truth = terms.astype(np.float64), truth_table(shortlist, classes[rows])

        def loss(weights: Array) -> float:
            likelihoods = _softmax(terms, weights, is_named)[truth]
            pull = _PULL / 2 * np.square(weights - self.weights).sum()
            return float(pull - shares @ np.log(np.maximum(likelihoods, 1e-300)))

        weights, lowest = self.weights, loss(self.weights)
        for _ in range(30):
            odds = _softmax(terms, weights, is_named)
            spread = terms - np.einsum("tnp,np->tn", terms, odds)[:, :, None]
            slope = _PULL * (weights - self.weights) - spread[:, truth] @ shares
            spread = (spread * np.sqrt(odds * shares[:, None])).reshape(len(terms), -1)
            step = np.linalg.solve(spread @ spread.T + _PULL * np.eye(len(terms)), slope)
            if step @ slope < 1e-5 * len(shares):
                break
            while (lower := loss(weights - step)) > lowest:
                step /= 2
            weights, lowest = weights - step, lower
        return replace(self, weights=weights)

    def _terms(self, shortlist: Shortlist, margins: Array) -> Array:
        """Weights × samples × (places + 1)."""
        n_views, n_samples, n_places = margins.shape
        terms = np.zeros((len(self.weights), n_samples, n_places + 1), np.float32)
        named, terms[-1, :, -1] = terms[:, :, :-1], 1
        named[:n_views] = margins
        named[n_views:-4] = np.log1p(np.maximum(margins, 0) / KNEE)
        named[-4], named[-3:-1] = shortlist.gaps, self.priors.T[:, shortlist.classes]
        return terms


def leaned(probabilities: Array, named: Array, offsets: Array) -> Array:
    """With each named class's offset added to its log-odds."""
    odds = probabilities * np.exp(np.pad(offsets[named], ((0, 0), (0, 1))))
    return odds / odds.sum(axis=1, keepdims=True)


def truth_table(shortlist: Shortlist, classes: Array) -> Array:
    """Where each row's class stands, in the shape of the probabilities."""
    is_true = shortlist.classes == classes[:, None]
    return np.column_stack([is_true, ~is_true.any(axis=1)])


def brier_scores(probabilities: Array, truth: Array) -> Array:
    """Half the squared distance from each row's truth: 1 for a sure mistake."""
    return np.square(probabilities - truth).sum(axis=1) / 2


def _softmax(terms: Array, weights: Array, is_named: Array) -> Array:
    logits = np.tensordot(weights, terms, 1)
    logits[:, :-1][~is_named] = -np.inf
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
