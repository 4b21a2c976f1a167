"""The dual variables of a model, summed over columns and over rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.distinct import DistinctRows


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
        """Of several blocks, whose columns in turn have these places in the matrix."""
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
