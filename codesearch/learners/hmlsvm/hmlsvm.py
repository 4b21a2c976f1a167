"""HMLSVM as a scikit-learn classifier."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from codesearch.core.arrays import Array
from codesearch.data.weights import ClassWeight
from codesearch.learners.binary import BinaryLearner
from codesearch.learners.hmlsvm.settings import TreeSettings
from codesearch.learners.hmlsvm.tree_column import grow_column


class HMLSVM(BinaryLearner):
    """Hierarchical mixing linear SVMs: a binary classifier made of trees of hyperplanes.

    It standardises the features itself, and takes dense input only.

    Parameters
    ----------
    algorithm : {"refined", "paper"}, default="refined"
        "refined" grows soft trees, prunes them and refits them jointly; it needs no tuning.
        "paper" is the published Algorithm 1; tune `n_neighbors`, `C` and `bound_weight` for it.
    plane_cost : float, default=1.0
        The training errors that a hyperplane must save to be kept. Raise it for a smaller and
        faster model. For "refined" only.
    n_trees : int, default=5
        How many trees are averaged. For "refined" only.
    n_neighbors : int, default=32
        The rows of each class that one local SVM trains on.
    C : float, default=0.5
        The local SVMs' penalty on the hinge loss.
    bound_weight : float, default=0.3
        λ, the weight of the Rademacher term in the stopping rule. Raise it for a smaller tree.
        For "paper" only.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weight of each class's rows.
    random_state : int, RandomState or None, default=0
        Seeds the choice of hosts and the order of the refit.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels. A positive margin means the second.
    forest_ : Forest
        The trees, which take standardised rows.
    n_planes_ : int
        The hyperplanes in all trees. `planes_met` counts those that one row needs.
    support_ : ndarray of int
        The training rows that stand in for support vectors.
    mean_, scale_ : ndarray of shape (n_features,)
        What standardises a row.
    n_features_in_ : int
        The number of features seen in `fit`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(500, noise=0.1, random_state=0)
    >>> HMLSVM().fit(X, y).score(X, y) > 0.98
    True
    """

    __module__ = "codesearch"
    _takes_sparse = False

    def __init__(
        self,
        algorithm: str = "refined",
        *,
        plane_cost: float = 1.0,
        n_trees: int = 5,
        n_neighbors: int = 32,
        C: float = 0.5,
        bound_weight: float = 0.3,
        class_weight: ClassWeight = None,
        random_state: Any = 0,
    ) -> None:
        self.algorithm = algorithm
        self.plane_cost = plane_cost
        self.n_trees = n_trees
        self.n_neighbors = n_neighbors
        self.C = C
        self.bound_weight = bound_weight
        self.class_weight = class_weight
        self.random_state = random_state

    def settings(self) -> TreeSettings:
        """The checked parameters, as `grow_column` takes them."""
        return TreeSettings(
            algorithm=self.algorithm,
            plane_cost=self.plane_cost,
            n_trees=self.n_trees,
            n_neighbors=self.n_neighbors,
            C=self.C,
            bound_weight=self.bound_weight,
        )

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> "HMLSVM":
        """Grow the trees. Only the ratios of the sample weights matter."""
        settings = self.settings()
        X, classes, distinct = self._training_rows(X, y, sample_weight)
        X, weights = X[distinct.rows].astype(np.float64, copy=False), distinct.weights
        self.mean_ = np.average(X, axis=0, weights=weights)
        spread = np.sqrt(np.average(np.square(X - self.mean_), axis=0, weights=weights))
        # What is left of a constant feature is rounding error, which must not be blown up.
        self.scale_ = np.where(spread > 1e-12 * np.abs(self.mean_), spread, 1.0)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        signs = 2 * classes[distinct.rows] - 1
        self.forest_, is_support = grow_column(
            self._standardised(X), np.arange(len(X)), signs, weights, settings, seed
        )
        self.n_planes_ = self.forest_.n_planes
        self.support_ = np.flatnonzero(is_support[distinct.position] & (distinct.share > 0))
        return self

    def decision_function(self, X: Any) -> Array:
        """The margin of each row, in [-1, 1]."""
        rows = self._standardised(self._new_rows(X))
        return self.forest_.margins(rows)[:, 0].astype(np.float64)

    def planes_met(self, X: Any) -> Array:
        """How many hyperplanes decide each row's margin."""
        rows = self._standardised(self._new_rows(X))
        return self.forest_.planes_met(rows)[:, 0]

    def _standardised(self, X: Array) -> Array:
        return _standardise(X, self.mean_, self.scale_)


def _standardise(X: Array, mean: Array, scale: Array) -> Array:
    """Rounds to float32 last, so that a large offset costs no precision."""
    return np.divide(X - mean, scale, out=np.empty(X.shape, np.float32), casting="same_kind")
