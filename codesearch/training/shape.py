"""All that a plan may know of the data."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from codesearch.data.features import Features
from codesearch.data.folds import groups_per_class
from codesearch.training.samples import Samples

_WIDE = 5000


_FEWEST_GROUPS = 60  # to choose between models on a third of them


@dataclass(frozen=True)
class DataShape:
    """Features are counted after preprocessing."""

    n_rows: int  # distinct ones
    n_features: int
    n_classes: int
    n_observations: int  # more than the rows, where those repeat by chance
    n_nonzeros: float | None = None  # in a typical row; None for dense data
    n_groups: int | None = None  # that can be held out
    has_text: bool = False  # or a large category
    has_terms: bool = False
    has_measures: bool = False  # numbers or times
    has_order: bool = False  # whether the user declared one for the classes

    @classmethod
    def of(cls, samples: Samples) -> "DataShape":
        """Of prepared rows."""
        X, classes, groups = samples.data.X, samples.data.codewords, samples.groups
        if groups is not None:
            groups = np.unique(
                groups[(groups_per_class(classes, groups)[classes] > 1) & ~samples.is_hint]
            )
        return cls(
            n_rows=X.shape[0],
            n_features=X.shape[1],
            n_classes=len(samples.labels),
            n_observations=len(samples.observations.rows),
            n_nonzeros=samples.n_nonzeros,
            n_groups=None if groups is None else len(groups),
            has_text=samples.preprocessor.gives_sparse and not samples.preprocessor.is_sparse,
            has_terms=samples.preprocessor.has_terms,
            has_measures=bool(len(samples.preprocessor.numeric))
            or any(one.kind not in ("text", "encoded") for one in samples.preprocessor.derived),
            has_order=samples.order is not None,
        )

    @property
    def is_sparse(self) -> bool:
        """Whether the rows are a sparse matrix."""
        return self.n_nonzeros is not None

    @property
    def is_wide_and_sparse(self) -> bool:
        """As counts of words are."""
        return self.is_sparse and self.n_features > _WIDE

    @property
    def has_groups_to_choose(self) -> bool:
        """Whether there are groups enough to tell two models apart."""
        return self.n_groups is None or self.n_groups >= _FEWEST_GROUPS

    def blank_features(self) -> Features:
        """Of this shape, and taking no memory: for a view to say whether it suits them."""
        size = self.n_rows, self.n_features
        return Features(sparse.csr_array(size) if self.is_sparse else np.broadcast_to(0.0, size))
