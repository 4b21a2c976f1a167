"""How much more alike two rows are than their common class explains."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.survey.plain_columns import Columns, PlainColumn

_MOST_FEATURES, _FEWEST_FEATURES, _MOST_CELLS = 256, 8, 2**22
_MOST_PAIRS, _FEWEST_PAIRS = 4000, 10
_CONSTANT = 1e-5  # a spread that is only rounding
_STANDARD_ERRORS = 4.5  # Hundreds of columns may be tried.


@dataclass(frozen=True)
class Resemblance:
    """The correlation between paired rows, in each feature."""

    by_feature: Array
    standard_error: float = np.inf  # of their mean

    @property
    def mean(self) -> float:
        """Over the features."""
        return float(self.by_feature.mean()) if len(self.by_feature) else 0.0

    def exceeds(self, floor: float, other: "Resemblance | None" = None) -> bool:
        """Whether it is above the other's, or 0, by this much and by more than chance."""
        lead, error = self.mean, self.standard_error
        if other is not None and np.isfinite(other.standard_error):
            lead, error = lead - max(other.mean, 0), np.hypot(error, other.standard_error)
        return bool(lead >= max(floor, _STANDARD_ERRORS * error))


@dataclass(frozen=True)
class Residuals:
    """The ranks of some features, standardised within the classes. Ranks tame wild values."""

    table: Array  # rows × features
    columns: list[PlainColumn]
    classes: Array
    row_marks: Array  # equal for rows that are copies in these features

    @classmethod
    def of(cls, columns: Columns, positions: list[int], classes: Array) -> Self:
        """Of as many of these features as it takes to judge."""
        most = np.clip(_MOST_CELLS // len(classes), _FEWEST_FEATURES, _MOST_FEATURES)
        chosen = [columns[at] for at in positions[:: -(-len(positions) // most) or 1]]
        rng, table = np.random.default_rng(0), np.empty((len(classes), len(chosen)), np.float32)
        marks = classes.astype(np.uint64)
        for place, column in enumerate(chosen):
            values = column.values
            if column.texts is not None:  # Categories have no order, so they get a random one.
                order = np.append(rng.permutation(len(column.texts)), np.nan)
                values = order[np.nan_to_num(values, nan=-1).astype(np.intp)]
            _, level_of, counts = np.unique(values, return_inverse=True, return_counts=True)
            ranks = (np.cumsum(counts) - counts / 2)[level_of]
            marks = marks * np.uint64(0x9E3779B97F4A7C15) + (2 * ranks).astype(np.uint64)
            is_filled = ~np.isnan(values)  # A gap is as usual as can be, and no highest value.
            usual = np.bincount(classes, ranks * is_filled) / np.bincount(classes, is_filled).clip(
                1
            )
            table[:, place] = np.where(is_filled, ranks, usual[classes]) / len(ranks)
        return cls(_standardised(table, classes), chosen, classes, marks)

    def within(self, blocks: Array) -> Self:
        """Standardised within the rows that share both their class and one of these blocks."""
        cells = np.unique(blocks * len(blocks) + self.classes, return_inverse=True)[1]
        return replace(self, table=_standardised(self.table.copy(), cells))

    def between(self, first: Array, second: Array, features: Array | None = None) -> Resemblance:
        """Of these pairs of rows, but for those of two classes and those that are copies."""
        pairs = np.flatnonzero(
            (self.classes[first] == self.classes[second])
            & (self.row_marks[first] != self.row_marks[second])
        )
        pairs = pairs[:: -(-len(pairs) // _MOST_PAIRS) or 1]
        a, b = self.table[first[pairs]], self.table[second[pairs]]
        squares = (a * a + b * b).sum(axis=0) / 2
        used = (squares > 0) if features is None else (squares > 0) & features
        if len(pairs) < _FEWEST_PAIRS or not used.any():
            return Resemblance(np.empty(0))
        products = (a * b)[:, used] / squares[used]
        error = products.mean(axis=1).std() * np.sqrt(len(pairs))
        return Resemblance(products.sum(axis=0), float(error))


def _standardised(table: Array, cells: Array) -> Array:
    members = sparse.csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))))
    table -= (members @ table / np.maximum(np.bincount(cells), 1)[:, None])[cells]
    spreads = table.std(axis=0)
    table *= np.where(spreads > _CONSTANT, 1 / np.maximum(spreads, _CONSTANT), 0)
    return table
