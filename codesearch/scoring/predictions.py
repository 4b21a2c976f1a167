"""What a candidate answers on the search's rows, and the terms that follow from it."""

from typing import TYPE_CHECKING

import numpy as np

from codesearch.core.arrays import Array
from codesearch.scoring.metrics import confusion_matrix
from codesearch.scoring.table_loops import weighted_sum

if TYPE_CHECKING:
    from codesearch.scoring.candidate import Candidate


class Predictions:
    """A candidate's answers on the search's rows, by loss-weighted decoding."""

    def __init__(self, candidate: "Candidate", is_holdout: bool) -> None:
        self._candidate, self._problem, self._is_holdout = candidate, candidate._problem, is_holdout

    @property
    def margins(self) -> Array:
        """Each column's output, as samples × columns."""
        columns = list(self._candidate._columns.values())
        return np.array([o.margins for o in self._candidate._outputs(columns, self._is_holdout)]).T

    @property
    def class_losses(self) -> Array:
        """The decoder's loss, as samples × classes."""
        return self._candidate._class_losses(self._is_holdout).T

    @property
    def answers(self) -> Array:
        """Each row's predicted class, as an index. A tie counts against the candidate."""
        leads, rivals, _ = self._candidate._standing(self._is_holdout)
        return np.where(leads > 0, self._problem.classes, rivals)

    @property
    def error(self) -> float:
        """The weighted share of wrong rows."""
        leads, _, _ = self._candidate._standing(self._is_holdout)
        return float(self._problem.shares @ (leads <= 0))

    @property
    def smoothed_error(self) -> float:
        """The error, with rows near a boundary counted in part."""
        return weighted_sum(self._problem.shares, self._doubts)

    @property
    def confusion(self) -> Array:
        """The weight of the rows of each true class × answer."""
        return self._tally(self.answers, self._weights)

    @property
    def smoothed_confusion(self) -> Array:
        """The confusion, with each row split between its own class and its nearest rival."""
        _, rivals, doubts = self._candidate._standing(self._is_holdout)
        lost = self._weights * doubts
        return self._tally(rivals, lost) + self._tally(self._problem.classes, self._weights - lost)

    @property
    def _doubts(self) -> Array:
        return self._candidate._standing(self._is_holdout)[2]

    @property
    def _weights(self) -> Array:
        return self._problem.cache.trainer.data.weights

    def _tally(self, answers: Array, weights: Array) -> Array:
        return confusion_matrix(self._problem.classes, answers, weights, len(self._problem.labels))
