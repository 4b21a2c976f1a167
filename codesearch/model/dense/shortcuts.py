"""A pooled code asks its column sets in turn, and stops for a row whose class is clear."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from codesearch.codes.decoders.decoding import Decoding
from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing
from codesearch.model.dense.columns import ColumnSet, margins_of

_TRIALS, _SAFETY = 3000, 1.25
_FEWEST_MISSES = 10  # among the trials, for their largest lead to say anything


@dataclass(frozen=True, eq=False)
class Shortcuts:
    """A column that has not been asked has a margin of 0."""

    order: Array  # of the column sets
    leads: Array  # in loss, from which a class is clear after each but the last

    @classmethod
    def of(cls, sets: Sequence[ColumnSet], decoding: Decoding, rows: Array) -> "Shortcuts":
        """The leads exceed any that misled on hard rows, which are mixed from two of these each."""
        rng, weights = np.random.default_rng(0), decoding.decoder.code.weights
        first, second = rows[rng.integers(len(rows), size=(2, _TRIALS))]
        shares = rng.random((_TRIALS, 1)) / 2
        is_crossed = np.arange(_TRIALS)[:, None] % 4 == 0  # These take whole features of the other.
        shares = np.where(is_crossed, rng.random(first.shape) < shares, shares)
        margins = margins_of(sets, (first + shares * (second - first)).astype(rows.dtype))
        order = np.argsort([-weights[one.places].sum() / one.cost for one in sets], kind="stable")
        known, final, leads = np.zeros_like(margins), decoding.losses(margins).argmin(axis=0), []
        for at in order[:-1]:
            known[sets[at].places] = margins[sets[at].places]
            classes, gaps = _leaders(decoding.losses(known))
            # Where it seldom misleads, the least clear rows stand in for the misses.
            doubtful = np.partition(gaps, _FEWEST_MISSES)[_FEWEST_MISSES]
            leads.append(_SAFETY * gaps[classes != final].max(initial=doubtful))
        return cls(order, np.array(leads))

    def predicted(self, sets: Sequence[ColumnSet], decoding: Decoding, rows: Array) -> Array:
        """For dense prepared rows."""
        predicted, places, known = np.empty(len(rows), np.intp), np.arange(len(rows)), None
        for at, lead in zip(self.order.tolist(), [*self.leads.tolist(), -1.0], strict=True):
            own = sets[at].margins(rows)
            if known is None:
                known = np.zeros((decoding.decoder.code.n_columns, len(rows)), own.dtype)
            known[sets[at].places] = own
            predicted[places], gaps = _leaders(decoding.losses(known))
            if not len(left := (gaps <= lead).nonzero()[0]):
                break
            places, rows, known = places[left], rows[left], known.take(left, 1)
        return predicted


def _leaders(losses: Array) -> tuple[Array, Array]:
    """Each sample's best class, and its lead."""
    classes, gaps = np.empty(losses.shape[1], np.intp), np.empty(losses.shape[1])
    _fill_leaders(losses, classes, gaps)
    return classes, gaps


@borrowing
def _fill_leaders(losses: Array, classes: Array, gaps: Array) -> None:
    for sample in range(len(classes)):
        best, second, classes[sample] = losses[0, sample], np.inf, 0
        for own in range(1, len(losses)):
            loss = losses[own, sample]
            classes[sample] = own if loss < best else classes[sample]
            best, second = min(best, loss), min(second, max(best, loss))
        gaps[sample] = second - best
