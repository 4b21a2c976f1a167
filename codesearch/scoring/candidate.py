"""A scored matrix, as objectives see it. Every term is computed when it is first read."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.scoring.cache import FullFit
from codesearch.scoring.column import signs_of
from codesearch.scoring.predictions import Predictions
from codesearch.scoring.scored import ScoredMatrix
from codesearch.views.fold_views import FULL


class Candidate:
    """A coding matrix under trial, as an objective sees it.

    Its rows are those that the search optimises, sorted by class. The terms about predictions
    are those of `training`; `holdout` has the same ones on out-of-fold margins.
    """

    def __init__(self, scored: ScoredMatrix) -> None:
        self._scored, self._problem, self._cache = scored, scored.problem, scored.problem.cache

    @property
    def matrix(self) -> Array:
        """Codewords × columns, with entries −1, 0 and +1."""
        return signs_of(self._scored.columns).T

    @property
    def views(self) -> list[str]:
        """The name of each column's view."""
        return [self._cache.configs[column.config].view for column in self._scored.columns]

    @property
    def classes(self) -> Array:
        """The label of each class, in the order of the confusion matrix."""
        return self._problem.labels.copy()

    @property
    def y(self) -> Array:
        """Each row's class, as an index into `classes`."""
        return self._problem.classes.copy()

    @property
    def n_columns(self) -> int:
        """The length of the code."""
        return len(self._scored.columns)

    @property
    def min_distance(self) -> int:
        """The fewest opposed entries between two classes. The same signs count once."""
        return self._scored.min_distance

    @property
    def training(self) -> Predictions:
        """The predictions of columns that were trained on these rows."""
        return Predictions(self._scored, is_holdout=False)

    @property
    def holdout(self) -> Predictions:
        """Out-of-fold predictions."""
        return Predictions(self._scored, is_holdout=True)

    @property
    def training_error(self) -> float:
        """The weighted share of wrong rows."""
        return self.training.error

    @property
    def smoothed_error(self) -> float:
        """The training error, with rows near a boundary counted in part."""
        return self.training.smoothed_error

    @property
    def margins(self) -> Array:
        """Each column's output, as samples × columns."""
        return self.training.margins

    @property
    def confusion(self) -> Array:
        """True classes × answers, on the training margins."""
        return self.training.confusion

    @property
    def column_errors(self) -> Array:
        """Each column's training error, on the rows of its own classes."""
        return self.training.column_errors

    @property
    def duals(self) -> Array:
        """The dual variables α, as samples × columns. HMLSVM's stand-ins are 0 or 1."""
        duals = np.zeros((self.n_columns, len(self._cache.data)), np.float32)
        for own, fit in zip(duals, self._supported(), strict=True):
            own[np.unpackbits(fit.support, count=len(own)).view(bool)] = fit.duals
        return duals.T

    @property
    def column_deltas(self) -> Array:
        """Each column's part of δ."""
        caps, columns = [fit.caps for fit in self._supported()], self._scored.columns
        kappas = {config: self._cache.trainer(config).kappa for config in self._configs}
        return 2 * np.multiply(caps, [kappas[c.config] for c in columns]) / len(self._cache.data)

    @property
    def delta(self) -> float:
        """δ = (2κC/m) Σᵢ Σₛ θ(αᵢˢ), with each view's own κ and C."""
        return float(self.column_deltas.sum())

    @property
    def delta_normalized(self) -> float:
        """The mean over columns of the fraction of rows that are support vectors."""
        self._check_support()
        return self._scored.n_support(False) / (self.n_columns * len(self._cache.data))

    @property
    def n_support_vectors(self) -> int:
        """The rows that are a support vector of any column."""
        return _n_rows_in(self._supported())

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction."""
        fits, columns, cache = self._full_fits(), self._scored.columns, self._cache
        cost = sum(fit.cost for fit in fits) + self._scored.decoder_cost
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
        return sorted({column.config for column in self._scored.columns})

    def _full_fits(self) -> list[FullFit]:
        return self._cache.full_fits(list(self._scored.trained.values()))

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
