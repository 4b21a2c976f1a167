"""Trained columns that share a view and a learner, and the sums of their dual variables."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.data.distinct import DistinctRows
from codesearch.learners.catalog import SPECS
from codesearch.learners.spec import LearnerSpec
from codesearch.learners.trainer import Bank
from codesearch.learners.views.view import BaseView
from codesearch.model.device.bank import INTEGER

STORED_SPECS = ChainMap[str, LearnerSpec](SPECS, {INTEGER.name: INTEGER})


@dataclass(frozen=True, eq=False)
class ColumnSet:
    """`places` are its columns' in the coding matrix. `learner` is None for a foreign one."""

    view: BaseView
    bank: Bank
    places: Array
    learner: str | None
    origins: Array | None = None  # each support vector's row among the user's, and its class

    @property
    def spec(self) -> LearnerSpec:
        """What is known of its learner."""
        return LearnerSpec("foreign") if self.learner is None else STORED_SPECS[self.learner]

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction."""
        return self.view.cost + self.bank.cost

    def margins(self, rows: Rows) -> Array:
        """Its columns × samples, from preprocessed rows."""
        return self.bank.margins(self.view(rows))


def margins_of(column_sets: Sequence[ColumnSet], rows: Rows) -> Array:
    """All columns × samples, in the order of the coding matrix."""
    if len(column_sets) == 1:
        return column_sets[0].margins(rows)
    parts = [column_set.margins(rows) for column_set in column_sets]
    margins = np.empty((sum(map(len, parts)), rows.shape[0]), np.result_type(*parts))
    for column_set, part in zip(column_sets, parts, strict=True):
        margins[column_set.places] = part
    return margins


@dataclass(frozen=True)
class Support:
    """What δ and its parts are worked out from."""

    kind: str  # "exact", "before-refit", or "stand-in" for a learner without dual variables
    kappa: float
    row_caps: Array  # C × weight, with C a mean over the columns that the row supports
    row_counts: Array  # Σₛ θ(αᵢˢ)
    row_alphas: Array  # Σₛ αᵢˢ
    column_caps: Array  # Σᵢ capᵢ θ(αᵢˢ)

    @classmethod
    def joined(cls, parts: Sequence["Support"], places: Array) -> "Support":
        """Of several column_sets, whose columns in turn have these places in the matrix."""
        counts = np.sum([part.row_counts for part in parts], axis=0)
        caps = parts[0].row_caps
        if len(parts) > 1:
            total = np.sum([part.row_caps * part.row_counts for part in parts], axis=0)
            caps = np.divide(total, counts, out=caps.copy(), where=counts > 0)
        return cls(
            next((part.kind for part in parts if part.kind != "exact"), "exact"),
            max(part.kappa for part in parts),
            caps,
            counts,
            np.sum([part.row_alphas for part in parts], axis=0),
            np.concatenate([part.column_caps for part in parts])[np.argsort(places)],
        )

    @property
    def delta(self) -> float:
        """δ = (2κ/m) Σᵢ Σₛ capᵢˢ θ(αᵢˢ)."""
        return float(2 * self.kappa * np.mean(self.row_caps * self.row_counts))

    def for_given_rows(self, distinct: DistinctRows) -> "Support":
        """From the distinct rows that were trained on, back to the rows that the user gave."""
        return replace(
            self,
            row_caps=distinct.spread(self.row_caps),
            row_alphas=distinct.spread(self.row_alphas),
            row_counts=self.row_counts[distinct.position] * (distinct.share > 0),
        )
