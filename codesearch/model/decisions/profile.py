"""A model's profile: all that it keeps of its training, beside its columns.

A row has a few novelty scores: the model's doubt, the weakness of its best score, and its distance
from dataclasses import field
from codesearch.data.scheme import Scheme
from the training rows. Each misses some unknown classes. So each becomes a tail probability among
the held-out rows, and Fisher's method joins those.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.data.scheme import Scheme
from codesearch.model.decisions.histograms import Histograms
from codesearch.model.decisions.lookups import Lookups
from codesearch.model.decisions.track_record import TrackRecord
from codesearch.model.decisions.typical import Typical

MOST_USUAL = 2000  # held-out rows
VERY_UNFAMILIAR = 0.99
_TAIL = 0.1


@dataclass(frozen=True, eq=False)
class Familiarity:
    """`usual` is novelty × held-out rows."""

    usual: Array

    def unfamiliarity(self, novelty: Array) -> Array:
        """For novelty × samples: the share of the held-out rows that look more usual."""
        return self._totals.searchsorted(self._total(novelty)) / len(self._totals)

    @cached_property
    def _totals(self) -> Array:
        return np.sort(self._total(self.usual))

    @cached_property
    def _tails(self) -> tuple[Array, Array, Array]:
        """Each score's sorted values; −log of the share past each place; and each tail's rate."""
        usual, n_rows = np.sort(self.usual, axis=1), self.usual.shape[1]
        tails = usual[:, int((1 - _TAIL) * (n_rows - 1)) :]
        decays = np.array([one.mean() - one[0] or np.inf for one in tails])
        return usual, -np.log1p(-np.arange(n_rows + 1) / (n_rows + 1)), decays

    def _total(self, novelty: Array) -> Array:
        """Past the most novel held-out row the tail goes on exponentially, so one score can do."""
        usual, surprises, decays = self._tails
        places = [one.searchsorted(own) for one, own in zip(usual, novelty, strict=True)]
        beyond = np.maximum(novelty - usual[:, -1:], 0) / decays[:, None]
        return np.add.reduce(surprises.take(places) + beyond)


def doubts(confidences: Array) -> Array:
    """The novelty score of each row's highest probability."""
    return np.log(np.maximum(1 - confidences, 1e-12))


@dataclass(frozen=True, eq=False)
class Profile:
    """A precomputed kernel has no columns to describe. Without held-out rows there is no record."""

    n_rows: int  # that were given to learn from
    histograms: Histograms | None = None
    typical: Typical | None = None
    record: TrackRecord | None = None
    familiarity: Familiarity | None = None
    lookups: Lookups | None = None  # Release 0.3 kept none.
    landmarks: Rows | None = None  # A routed code has its router's centres instead.
    n_view_rows: int = 0  # distinct ones, when `familiarity` was measured: they decide its views
    scheme: Scheme | None = None
    # Among the learned rows, the places of those that are none of the user's, such as titles.
    added_rows: Array = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def has_titles(self) -> bool:
        """Whether titles are among the learned rows."""
        return bool(len(self.added_rows) and self.scheme and any(self.scheme.titles))

    @property
    def is_added(self) -> Array:
        """For each learned row."""
        return np.isin(np.arange(self.n_rows + len(self.added_rows)), self.added_rows)

    def user_row(self, place: int) -> int | None:
        """A learned row's place among the user's rows; None if it is none of them."""
        return None if place in self.added_rows else place - int((self.added_rows < place).sum())
