"""A dense code under trial, as an objective sees it."""

import numpy as np

from codesearch.codes.distances import hamming_distances
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.views.fold_views import FULL
from codesearch.objectives.candidate import Candidate, Predictions
from codesearch.objectives.leads import Standing, best_brier, squashed
from codesearch.search.genes import signs_of
from codesearch.training.dense.cache import FullFit
from codesearch.training.dense.scored import ScoredMatrix


class DensePredictions(Predictions):
    """A dense code's answers, by the search's decoder."""

    @property
    def standing(self) -> Standing:
        return self._candidate.scored.standing(self._is_holdout)

    def column_margins(self, place: int) -> Array:
        scored = self._candidate.scored
        column = scored.trained[scored.columns[place]]
        return scored.tables.cache.outputs([column], self._is_holdout)[0].margins

    @property
    def margins(self) -> Array:
        return np.array([one.margins for one in self._candidate.scored.outputs(self._is_holdout)]).T

    @property
    def class_losses(self) -> Array:
        return self._candidate.scored.class_losses(self._is_holdout).T

    @property
    def misses(self) -> Array:
        leads = self.standing.leads
        return squashed(best_brier(leads, self._rows.shares)[1] * leads)

    @property
    def brier_score(self) -> float:
        """Of each row's class against its nearest rival, at the best temperature."""
        return best_brier(self.standing.leads, self._rows.shares)[0]


class DenseCandidate(Candidate):
    """Its δ is (2κC/m) Σᵢ Σₛ θ(αᵢˢ), with each view's own κ and C."""

    predictions_type = DensePredictions
    crowding_name, instability_name = "columns / distance", "support vectors for each row"

    def __init__(self, scored: ScoredMatrix) -> None:
        self.scored, self.rows, self._cache = scored, scored.tables.rows, scored.tables.cache

    def column(self, place: int) -> Array:
        return signs_of([self.scored.columns[place]])[0]

    @property
    def distance(self) -> float:
        _, rivals, misses = self.holdout.standing
        opposed = hamming_distances(self.matrix)[self.rows.classes, rivals]
        return float(np.average(opposed, weights=self.rows.shares * misses + 1e-30))

    @property
    def crowding(self) -> float:
        return self.n_columns / self.min_distance

    @property
    def instability(self) -> float:
        """δ in units of 2κC, since a view's C says nothing where no dual variable reaches it."""
        return (1 + self.scored.n_support(is_holdout=True)) / len(self.rows.classes)

    @property
    def matrix(self) -> Array:
        return signs_of(self.scored.columns).T

    @property
    def views(self) -> list[str]:
        return [self._cache.configs[column.config].view for column in self.scored.columns]

    @property
    def n_columns(self) -> int:
        return len(self.scored.columns)

    @property
    def min_distance(self) -> int:
        return self.scored.min_distance

    @property
    def duals(self) -> Array:
        """HMLSVM's stand-ins are 0 or 1."""
        duals = np.zeros((self.n_columns, len(self._cache.data)), np.float32)
        for own, fit in zip(duals, self._supported(), strict=True):
            own[np.unpackbits(fit.support, count=len(own)).view(bool)] = fit.duals
        return duals.T

    @property
    def column_deltas(self) -> Array:
        caps, columns = [fit.caps for fit in self._supported()], self.scored.columns
        kappas = {config: self._cache.trainer(config).kappa for config in self._configs}
        return 2 * np.multiply(caps, [kappas[c.config] for c in columns]) / len(self._cache.data)

    @property
    def delta_normalized(self) -> float:
        """The mean over columns of the fraction of rows that are support vectors."""
        self._check_support()
        return self.scored.n_support(False) / (self.n_columns * len(self._cache.data))

    @property
    def n_support_vectors(self) -> int:
        """The rows that are a support vector of any column."""
        return _n_rows_in(self._supported())

    @property
    def cost(self) -> float:
        fits, columns, cache = self._full_fits(), self.scored.columns, self._cache
        cost = sum(fit.cost for fit in fits) + self.scored.decoder_cost
        if np.isnan(cost):
            raise InputError(
                "This learner's prediction cost is unknown. Limit the number of columns instead."
            )
        for config in self._configs:
            cost += cache.trainers.views.get(cache.configs[config].view, FULL).cost
            if vector_cost := cache.trainer(config).vector_cost:
                own = [fit for fit, c in zip(fits, columns, strict=True) if c.config == config]
                cost += vector_cost * _n_rows_in(own)
        return cost

    @property
    def _configs(self) -> list[int]:
        return sorted({column.config for column in self.scored.columns})

    def _full_fits(self) -> list[FullFit]:
        return self._cache.full_fits(list(self.scored.trained.values()))

    def _supported(self) -> list[FullFit]:
        self._check_support()
        return self._full_fits()

    def _check_support(self) -> None:
        if not self._cache.trainers.spec.has_support:
            raise InputError(
                "This learner has no support vectors, so it has no δ. Leave δ out of the "
                "objective, or use candidate.holdout."
            )


def _n_rows_in(fits: list[FullFit]) -> int:
    return int(np.bitwise_count(np.bitwise_or.reduce([fit.support for fit in fits])).sum())
