"""What a candidate predicts on the search's rows, and the terms that follow from it."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.scoring.column import signs_of
from codesearch.scoring.metrics import column_errors, confusion_matrix
from codesearch.scoring.scored import ScoredMatrix, Standing
from codesearch.scoring.table_loops import best_brier, weighted_sum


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
