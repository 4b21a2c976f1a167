"""A dense code under trial, as an objective sees it."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.views.fold_views import FULL
from codesearch.objectives.metrics import column_errors, confusion_matrix
from codesearch.search.genes import signs_of
from codesearch.training.dense.cache import FullFit
from codesearch.training.dense.scored import ScoredMatrix, Standing
from codesearch.training.dense.table_loops import best_brier, weighted_sum


class Predictions:
    """A candidate's answers on the search's rows, by the search's decoder."""

    def __init__(self, scored: ScoredMatrix, is_holdout: bool) -> None:
        self._scored, self._problem, self._is_holdout = scored, scored.problem, is_holdout

    @property
    def margins(self) -> Array:
        """Each column's output, as samples × columns."""
        return np.array([one.margins for one in self._scored.outputs(self._is_holdout)]).T

    @property
    def class_losses(self) -> Array:
        """The decoder's loss, as samples × classes."""
        return self._scored.class_losses(self._is_holdout).T

    @property
    def answers(self) -> Array:
        """Each row's predicted class, as an index. A tie counts against the candidate."""
        leads, rivals, _ = self._standing
        return np.where(leads > 0, self._problem.classes, rivals)

    @property
    def error(self) -> float:
        """The weighted share of wrong rows."""
        return float(self._problem.shares @ (self._standing.leads <= 0))

    @property
    def smoothed_error(self) -> float:
        """The error, with rows near a boundary counted in part."""
        return weighted_sum(self._problem.shares, self._standing.soft_errors)

    @property
    def brier_score(self) -> float:
        """Of each row's class against its nearest rival, at the best temperature."""
        return best_brier(self._standing.leads, self._problem.shares)[0]

    @property
    def column_errors(self) -> Array:
        """Each column's share of wrong signs, on the rows of its own classes."""
        wanted = signs_of(self._scored.columns)[:, self._problem.cache.data.codewords]
        return column_errors(wanted, self.margins.T)

    @property
    def confusion(self) -> Array:
        """The weight of the rows of each true class × answer."""
        return self._tally(self.answers, self._problem.cache.data.weights)

    @property
    def smoothed_confusion(self) -> Array:
        """The confusion, with each row split between its own class and its nearest rival."""
        return self._split(self._standing.soft_errors)

    @property
    def _standing(self) -> Standing:
        return self._scored.standing(self._is_holdout)

    def _split(self, lost_shares: Array) -> Array:
        weights = self._problem.cache.data.weights
        lost = self._tally(self._standing.rivals, weights * lost_shares)
        return lost + self._tally(self._problem.classes, weights - weights * lost_shares)

    def _tally(self, answers: Array, weights: Array) -> Array:
        return confusion_matrix(self._problem.classes, answers, weights, len(self._problem.labels))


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
