"""HMLSVM as a scikit-learn classifier."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils import check_random_state

from codesearch.core.arrays import Array
from codesearch.core.checks import check_count
from codesearch.core.errors import InputError
from codesearch.data.weights import ClassWeight, row_weights
from codesearch.learners.binary import BinaryLearner
from codesearch.learners.hmlsvm.online import OnlineStep, RowStore, ScaledForest
from codesearch.learners.hmlsvm.sample import Scaling
from codesearch.learners.hmlsvm.settings import TreeSettings
from codesearch.learners.hmlsvm.trainer import SUPPORT_MARGIN, grow_column

Method = TypeVar("Method", bound=Callable[..., Any])
_MIN_STORED_ROWS = 100


class _NotOfferedError(InputError, AttributeError):
    """An AttributeError too, since scikit-learn asks `hasattr` what an estimator can do."""


class _RefinedOnly:
    """Unlike scikit-learn's `available_if`, it tells the user the remedy."""

    def __init__(self, method: Any) -> None:
        self.method = method

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is not None and model.algorithm == "paper":
            raise _NotOfferedError(
                f"algorithm='paper' has no {self.method.__name__}. "
                "Use algorithm='refined', or call fit on all the rows."
            )
        return self.method.__get__(model, owner)


def refined_only(method: Method) -> Method:
    return cast(Method, _RefinedOnly(method))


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
    max_stored_rows : int, default=10000
        The most rows that `partial_fit` keeps between calls; 100 or more. `fit` keeps none.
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
        After `partial_fit`, those of the last part.
    n_stored_rows_ : int
        The rows that the model holds for `partial_fit`. A pickle holds them too.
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
        max_stored_rows: int = 10_000,
        class_weight: ClassWeight = None,
        random_state: Any = 0,
    ) -> None:
        self.algorithm = algorithm
        self.plane_cost = plane_cost
        self.n_trees = n_trees
        self.n_neighbors = n_neighbors
        self.C = C
        self.bound_weight = bound_weight
        self.max_stored_rows = max_stored_rows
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
        self.mean_, self.scale_ = Scaling.of(X, weights)
        seed = self._first_seed()
        signs = 2 * classes[distinct.rows] - 1
        self.forest_, is_support = grow_column(
            self._standardised(X), np.arange(len(X)), signs, weights, settings, seed
        )
        self.n_planes_ = self.forest_.n_planes
        self.support_ = np.flatnonzero(is_support[distinct.position] & (distinct.share > 0))
        given = 1.0 if sample_weight is None else np.asarray(sample_weight, np.float64).mean()
        self._history = _new_history(len(X), given * len(classes), seed)
        self.__dict__.pop("_stored", None)
        return self

    @refined_only
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> "HMLSVM":
        """Learn one more part of the rows. Only the nodes that they reach change.

        `classes` names both labels; a first part of one class needs it. Sample weights are on one
        scale across all calls. The model keeps up to `max_stored_rows` of the rows.
        """
        settings, model = self.settings(), self._model_to_continue()
        check_count("max_stored_rows", self.max_stored_rows, _MIN_STORED_ROWS)
        labels, X, y, weights = self._part_rows(X, y, classes, sample_weight)
        if not weights.any():
            if model is None:
                raise InputError("All sample weights are zero. Give the first part some weight.")
            self.support_ = np.empty(0, np.intp)
            return self
        part = RowStore(X.astype(np.float64), y, weights)
        history = getattr(self, "_history", None) or _new_history(0, 0, self._first_seed())
        rng = np.random.default_rng(history["seed"])
        stored = getattr(self, "_stored", RowStore(part.X[:0], y[:0], weights[:0]))
        if model is not None and len(stored) == 0:
            n_rows = min(history["fit_rows"], self.max_stored_rows)
            stored = model.made_up_rows(n_rows, history["fit_weight"], rng)
        later_weight = history["later_weight"] + float(weights.sum())
        trust = later_weight / (later_weight + history["fit_weight"])
        weigh = partial(self._weights_by_class, labels)
        step = OnlineStep(settings, self.max_stored_rows, weigh, trust, rng)
        model, self._stored = step.learn(model, stored, part)
        self._history = history | {"later_weight": later_weight, "seed": int(rng.integers(2**63))}
        self.classes_, self.forest_, self.n_planes_ = labels, model.forest, model.forest.n_planes
        self.mean_, self.scale_ = model.scaling
        is_support = part.signs * model.margins(part.X) < SUPPORT_MARGIN
        self.support_ = np.flatnonzero(is_support & (weights > 0))
        return self

    @property
    def n_stored_rows_(self) -> int:
        return len(getattr(self, "_stored", ()))

    def decision_function(self, X: Any) -> Array:
        """The margin of each row, in [-1, 1]."""
        rows = self._standardised(self._new_rows(X))
        return self.forest_.margins(rows)[:, 0].astype(np.float64)

    def planes_met(self, X: Any) -> Array:
        """How many hyperplanes decide each row's margin."""
        rows = self._standardised(self._new_rows(X))
        return self.forest_.planes_met(rows)[:, 0]

    def _standardised(self, X: Array) -> Array:
        return Scaling(self.mean_, self.scale_).standardise(X)

    def _first_seed(self) -> int:
        return check_random_state(self.random_state).randint(2**31 - 1)

    def _model_to_continue(self) -> ScaledForest | None:
        if not hasattr(self, "forest_"):
            return None
        if self.forest_.is_min_max[0]:
            raise InputError("This model was fitted with algorithm='paper'. Call fit again first.")
        if self.n_planes_ > 1 and (n_trees := len(self.forest_.tree_sizes)) != self.n_trees:
            raise InputError(
                f"n_trees is {self.n_trees}, but the model has {n_trees}. Set it back, or call fit."
            )
        return ScaledForest(self.forest_, Scaling(self.mean_, self.scale_))

    def _weights_by_class(self, labels: Array, rows: RowStore) -> Array:
        totals = np.bincount(rows.classes, rows.weights, minlength=2)
        totals[totals == 0] = 1  # A class may be yet to come.
        factors = row_weights(labels, np.arange(2), totals, self.class_weight) / totals
        return rows.weights * factors[rows.classes]


def _new_history(n_rows: int, weight: float, seed: int) -> dict[str, Any]:
    return {"fit_rows": n_rows, "fit_weight": float(weight), "later_weight": 0.0, "seed": seed}
