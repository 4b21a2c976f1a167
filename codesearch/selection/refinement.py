"""Refits a matrix of linear columns to the learned decoder, a few columns at a time.

The search scores with a fixed decoder, which wants each column to be right by itself. The
learned decoder can also use a column that is often wrong, if it knows what the others lack. So
each round adds the columns that would most reduce that decoder's loss, as boosting does, drops
the weakest, and keeps the change if the loss really fell.
"""

import numpy as np

from codesearch.codes.repair import repaired
from codesearch.core import progress, stopping
from codesearch.core.arrays import Array
from codesearch.decoders.decoder import hinges
from codesearch.decoders.learned import ridge_logits
from codesearch.scoring.cache import Key, signs_of
from codesearch.scoring.candidate import Problem
from codesearch.search.moves import propose

_ROUNDS = 48
_NEW_COLUMNS = 16  # in a round
_SHORTLIST = 200  # columns kept under consideration
_STRENGTH = 1.0
_LARGEST_HINGE = 20.0
_MOST_WORK = 2e7  # rows × columns × classes


def can_boost(problem: Problem, length: int) -> bool:
    """Whether the decoder is small enough to refit in every round."""
    return len(problem.classes) * length * len(problem.labels) <= _MOST_WORK


def boosted_matrix(
    problem: Problem, starts: list[tuple[Key, ...]], pool: list[Key], length: int, distances: Array,
    rng: np.random.Generator,
) -> Array:  # fmt: skip
    """A valid matrix of up to `length` columns, from the best start, the pool and new columns."""
    classes, weights = problem.classes, problem.shares * len(problem.shares)
    logits = np.zeros((len(problem.labels), len(classes)), np.float32)

    def refit(keys: list[Key]) -> tuple[Array, float]:
        return ridge_logits(_features(problem, keys), logits, classes, weights, _STRENGTH)

    trial = best = min(map(list, starts), key=lambda keys: refit(keys)[1])
    shortlist = [*pool, *(key for start in starts for key in start)]
    known, best_loss = dict.fromkeys(shortlist), np.inf
    with progress.step("Refining for the learned decoder", _ROUNDS) as step:
        for _ in range(_ROUNDS):
            stopping.check()
            fit, loss = refit(trial)
            if loss < best_loss:
                best, best_loss, logits = trial, loss, fit
            new = propose(problem.candidate(best), distances, _NEW_COLUMNS, known, rng)
            known.update(dict.fromkeys(proposal.key for proposal in new))
            offered = dict.fromkeys([*shortlist, *(proposal.key for proposal in new)])
            keys = best + [key for key in offered if key not in best and key not in trial]
            local = _Quadratic(_features(problem, keys), len(best), logits, classes, weights)
            ranking = np.argsort(-local.gains(), kind="stable")[:_SHORTLIST]
            shortlist = [keys[place] for place in ranking]
            count = min(-(-length // 24) + (length - len(best)) // 4, len(keys) - len(best))
            if count == 0:
                break
            local.exchange(count, length)
            trial = [keys[place] for place in local.chosen]
            step.advance(1)
    return repaired(signs_of(best).T, len(best), rng)


def _features(problem: Problem, keys: list[Key]) -> Array:
    margins = np.array([column.training.margins for column in problem.cache.get(keys)])
    return np.minimum(hinges(margins), _LARGEST_HINGE)


class _Quadratic:
    """The decoder's loss near its present fit, as weighted least squares with a ridge.

    Column c has the features c and c + n. The first `n_chosen` columns are the matrix's.
    """

    def __init__(
        self, features: Array, n_chosen: int, logits: Array, classes: Array, weights: Array
    ) -> None:
        chances = np.exp(np.maximum(logits - logits.max(axis=0), -30))
        chances /= chances.sum(axis=0)
        curvature = (weights * (1.01 - (chances**2).sum(axis=0)) / 2).astype(np.float32)
        chances[classes, np.arange(len(classes))] -= 1
        roots, self._n = np.sqrt(curvature), len(features) // 2
        features -= (features @ curvature / curvature.sum())[:, None]
        features *= roots
        self._features, self.chosen = features, list(range(n_chosen))
        self._ridge = _STRENGTH * max(1, len(logits) / 4)  # The classes share the curvature.
        self._slopes = features @ (-chances * (weights / roots).astype(np.float32)).T
        self._targets = self._slopes + features @ (logits * roots).T
        self._norms = np.einsum("ij,ij->i", features, features) + self._ridge
        self._products = features[self._own()] @ features.T

    def gains(self) -> Array:
        """What each column would take off the loss, beyond what the chosen ones can."""
        mix = self._inverse().astype(np.float32) @ self._products
        novelty = np.maximum(self._norms - np.einsum("ij,ij->j", mix, self._products), self._ridge)
        gains = ((self._slopes - mix.T @ self._slopes[self._own()]) ** 2).sum(axis=1) / novelty
        gains = gains[: self._n] + gains[self._n :]
        gains[self.chosen] = -np.inf
        return gains

    def exchange(self, count: int, length: int) -> None:
        """Add the best `count` columns, then drop the weakest old ones down to `length`."""
        for _ in range(count):
            self.chosen.append(column := int(np.argmax(self.gains())))
            added = self._features[[column, column + self._n]] @ self._features.T
            self._products = np.vstack([self._products, added])
        while (size := len(self.chosen)) > length:
            inverse = self._inverse()
            W = (inverse @ self._targets[self._own()]).reshape(size, 2, -1)
            blocks = np.einsum("iaib->iab", inverse.reshape(size, 2, size, 2))
            worth = (W * np.linalg.solve(blocks, W)).sum(axis=(1, 2))
            place = int(np.argmin(worth[: size - count]))
            self._products = np.delete(self._products, [2 * place, 2 * place + 1], axis=0)
            del self.chosen[place]

    def _own(self) -> Array:
        return (np.array(self.chosen)[:, None] + [0, self._n]).ravel()

    def _inverse(self) -> Array:
        own = self._own()
        return np.linalg.inv(self._products[:, own] + self._ridge * np.eye(len(own)))
