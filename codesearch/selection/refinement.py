"""Refits a matrix of linear columns to the learned decoder, a few columns at a time.

The search scores with a fixed decoder, which wants each column to be right by itself. The
learned decoder can also use a column that is often wrong, if it knows what the others lack. So
each round adds the columns that would most reduce that decoder's loss, as boosting does, drops
the weakest, and keeps the change if the loss really fell.
"""

from contextlib import suppress

import numpy as np

from codesearch.codes.repair import repaired
from codesearch.core import memo, progress, stopping
from codesearch.core.arrays import Array
from codesearch.core.stopping import OutOfTime
from codesearch.decoders.fitted import hinges
from codesearch.decoders.regression import ridge_logits
from codesearch.model.designs import Designer
from codesearch.scoring.column import Column, Columns, columns_of, signs_of
from codesearch.scoring.scored import Problem
from codesearch.search.moves import propose
from codesearch.search.search import Search
from codesearch.search.starts import lengthened

_ROUNDS = 48
_NEW_COLUMNS = 16  # in a round
_SHORTLIST = 200  # columns kept under consideration
_STRENGTH = 1.0
_LARGEST_HINGE = 20.0
_MOST_WORK = 2e7  # rows × columns × classes


def refined(search: Search, designer: Designer) -> Columns | None:
    """None if the decoder is too large to refit in every round, or the time runs out."""
    problem, limits, distances = search.problem, search.limits, search.distances
    if len(problem.classes) * limits.max_columns * len(problem.labels) > _MOST_WORK:
        return None
    with suppress(OutOfTime):
        starts = [search.population[0].columns]
        if len(distances) - 1 <= limits.max_columns:  # The tree often suits this decoder best.
            tree = designer.design("decoc").entries
            length = max(limits.min_columns, tree.shape[1])
            starts.append(columns_of(lengthened(tree, length, distances, designer.seed).T))
        rng = np.random.default_rng([designer.seed, 5])

        def boosted() -> tuple[Array, list[int]]:
            columns = _boosted(search, starts, rng)
            return signs_of(columns), [column.config for column in columns]

        key = memo.key_of(lambda: ("refined", starts, search.state.evaluations))
        signs, configs = memo.remembered(key, boosted)
        return tuple(Column(own.tobytes(), at) for own, at in zip(signs, configs, strict=True))
    return None


def _boosted(search: Search, starts: list[Columns], rng: np.random.Generator) -> Columns:
    """A valid matrix, from the best start, the pool and new columns."""
    problem, length = search.problem, search.limits.max_columns
    classes, weights = problem.classes, problem.shares * len(problem.shares)
    logits = np.zeros((len(problem.labels), len(classes)), np.float32)

    def refit(columns: list[Column]) -> tuple[Array, float]:
        return ridge_logits(_features(problem, columns), logits, classes, weights, _STRENGTH)

    trial = best = min(map(list, starts), key=lambda columns: refit(columns)[1])
    shortlist = [*search.state.pool, *(one for start in starts for one in start)]
    known, best_loss = dict.fromkeys(shortlist), np.inf
    with progress.step("Refining for the learned decoder", _ROUNDS) as step:
        for _ in range(_ROUNDS):
            stopping.check()
            fit, loss = refit(trial)
            if loss < best_loss:
                best, best_loss, logits = trial, loss, fit
            scored = problem.scored(best)
            new = propose(scored, search.moves, search.distances, _NEW_COLUMNS, known, rng)
            known.update(dict.fromkeys(proposal.column for proposal in new))
            offered = dict.fromkeys([*shortlist, *(proposal.column for proposal in new)])
            columns = best + [one for one in offered if one not in best and one not in trial]
            local = _Quadratic(_features(problem, columns), len(best), logits, classes, weights)
            ranking = np.argsort(-local.gains(), kind="stable")[:_SHORTLIST]
            shortlist = [columns[place] for place in ranking]
            count = min(-(-length // 24) + (length - len(best)) // 4, len(columns) - len(best))
            if count == 0:
                break
            local.exchange(count, length)
            trial = [columns[place] for place in local.chosen]
            step.advance(1)
    if problem.scored(best).min_distance > 0:
        return tuple(best)
    return columns_of(repaired(signs_of(best).T, len(best), rng).T)


def _features(problem: Problem, columns: list[Column]) -> Array:
    outputs = problem.cache.outputs(problem.cache.get(columns), is_holdout=False)
    margins = np.array([one.margins for one in outputs])
    return np.minimum(hinges(margins), _LARGEST_HINGE)


class _Quadratic:
    """The decoder's loss near its present fit, as weighted least squares with a ridge.

    Column c has the features c and c + n. The first `n_chosen` columns are the matrix's.
    """

    def __init__(
        self, features: Array, n_chosen: int, logits: Array, classes: Array, weights: Array
    ) -> None:
        probabilities = np.exp(np.maximum(logits - logits.max(axis=0), -30))
        probabilities /= probabilities.sum(axis=0)
        curvature = (weights * (1.01 - (probabilities**2).sum(axis=0)) / 2).astype(np.float32)
        probabilities[classes, np.arange(len(classes))] -= 1
        roots, self._n = np.sqrt(curvature), len(features) // 2
        features -= (features @ curvature / curvature.sum())[:, None]
        features *= roots
        self._features, self.chosen = features, list(range(n_chosen))
        self._ridge = _STRENGTH * max(1, len(logits) / 4)  # The classes share the curvature.
        self._slopes = features @ (-probabilities * (weights / roots).astype(np.float32)).T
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
