"""The public support vector machines."""

from typing import Any, Self, cast

import numpy as np
from sklearn.utils import Tags

from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice, check_count, check_positive
from codesearch.core.errors import InputError
from codesearch.core.threads import serial_blas
from codesearch.data.weights import ClassWeight
from codesearch.learners.binary import BinaryLearner
from codesearch.learners.kernel.kernels import KERNELS, Kernel, checked_power, scale_gamma
from codesearch.learners.kernel.trainer import KernelSettings, KernelTrainer
from codesearch.learners.linear.trainer import LinearSettings, LinearTrainer
from codesearch.learners.trainer import Resources, Trainer, TrainingSet, warn_unconverged

_TWO_CLASSES = np.array([[-1, 1]], dtype=np.int8)


class _SVM(BinaryLearner):
    C: float
    tol: float
    max_steps: int | None
    _bank: Any

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Train on X and two classes y. A row's weight multiplies its C."""
        pairwise = self.__sklearn_tags__().input_tags.pairwise
        X, classes, distinct = self._training_rows(X, y, sample_weight, merge=not pairwise)
        rows = distinct.rows
        data = TrainingSet(select_rows(X, rows, pairwise), classes[rows], distinct.weights, 2)
        trainer = self._trainer(data, Resources())
        with serial_blas():
            (fits,) = trainer.train_all(_TWO_CLASSES, scored=False)
        if not fits.converged:
            warn_unconverged()
        self._bank = cast(Any, trainer.bank(fits.models[0]))
        if pairwise:
            self._bank.support = rows[self._bank.support]
        self.alpha_ = distinct.spread(fits.duals[0])
        self.support_ = np.flatnonzero(self.alpha_)
        self.dual_coef_ = (self.alpha_ * (2 * classes - 1))[None, self.support_]
        self.intercept_ = self._bank.biases
        return self

    def decision_function(self, X: Any) -> Array:
        """The margin of each row: positive for `classes_[1]`."""
        rows = self._new_rows(X)
        return self._bank.margins(rows)[0].astype(np.float64)

    def _trainer(self, data: TrainingSet, resources: Resources) -> Trainer:
        raise NotImplementedError

    def _check_settings(self) -> None:
        check_positive("C", self.C)
        check_positive("tol", self.tol)
        if self.max_steps is not None:
            check_count("max_steps", self.max_steps)


class KernelSVM(_SVM):
    """A binary kernel SVM with the hinge loss. It solves the same problem as libsvm.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error.
    kernel : {"rbf", "laplacian", "linear", "poly", "precomputed"}, default="rbf"
    gamma : float or "scale", default="scale"
        γ in exp(−γ‖x − x′‖²), exp(−γ‖x − x′‖₁) and (γ x·x′ + coef0)^degree. "scale" is
        1 / (features × variance); for "laplacian", about 1 / (the mean L1 distance between rows).
    degree : int, default=3
    coef0 : float, default=0.0
    power : float, default=2.0
        Above 0 and at most 2. The "rbf" kernel is exp(ε^q − (ε + γ‖x − x′‖²)^q), with
        q = power / 2 and ε = 0.001. A lower power has a sharper peak and a longer reach.
    fit_intercept : bool, default=True
        False gives the bias-free machine, for which the stability bound is proved.
    class_weight : dict, "balanced" or None, default=None
    tol : float, default=1e-3
        The largest violation of the optimality conditions that is left.
    max_steps : int or None, default=None
        A cap on the solver's steps. None is ten million, plus 300 for each row.
    merge_vectors : bool, default=False
        Predict from means of three or more support vectors, so that the model holds no training
        row. The dual variables in the attributes are those from before the merge.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    alpha_ : ndarray of shape (n_samples,)
        The dual variables. Equal rows share theirs in proportion to their weights.
    support_ : ndarray
        The rows with α > 0.
    dual_coef_ : ndarray of shape (1, n_support)
        yα on those rows.
    intercept_ : ndarray of shape (1,)
    """

    __module__ = "codesearch"

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        power: float = 2.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        tol: float = 1e-3,
        max_steps: int | None = None,
        merge_vectors: bool = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.power = power
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_steps = max_steps
        self.merge_vectors = merge_vectors

    def _trainer(self, data: TrainingSet, resources: Resources) -> KernelTrainer:
        self._check_settings()
        check_choice("kernel", self.kernel, KERNELS)
        check_count("degree", self.degree)
        gamma = self.gamma
        if gamma == "scale":
            has_gamma = self.kernel not in ("linear", "precomputed")
            gamma = scale_gamma(data.X, data.weights, self.kernel) if has_gamma else 1.0
        check_positive("gamma", gamma)
        power = checked_power(self.power, self.kernel)
        kernel = Kernel(self.kernel, float(gamma), int(self.degree), float(self.coef0), power)
        has_bias, merges = bool(self.fit_intercept), bool(self.merge_vectors)
        settings = KernelSettings(
            kernel, float(self.C), has_bias, float(self.tol), self.max_steps, merges
        )
        return KernelTrainer(data, resources, settings)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


class LinearSVM(_SVM):
    """A binary linear SVM with the hinge loss, for dense or sparse rows.

    It solves the same problem as liblinear, so the intercept is penalised like a weight.

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error.
    fit_intercept : bool, default=True
    center : bool, default=False
        Measure dense rows from their mean, so that the intercept's penalty does no harm. This
        also speeds up columns whose classes lie far from the origin.
    class_weight : dict, "balanced" or None, default=None
    tol : float, default=1e-2
        The largest violation of the optimality conditions that is left.
    max_steps : int or None, default=None
        A cap on the solver's steps. None is fifty million, plus 2,000 for each row.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features)
    classes_, alpha_, support_, dual_coef_, intercept_
        As in `KernelSVM`.
    """

    __module__ = "codesearch"

    def __init__(
        self,
        C: float = 1.0,
        *,
        fit_intercept: bool = True,
        center: bool = False,
        class_weight: ClassWeight = None,
        tol: float = 1e-2,
        max_steps: int | None = None,
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.center = center
        self.class_weight = class_weight
        self.tol = tol
        self.max_steps = max_steps

    @property
    def coef_(self) -> Array:
        """The weight of each feature."""
        return self._bank.weights

    def _trainer(self, data: TrainingSet, resources: Resources) -> LinearTrainer:
        self._check_settings()
        has_bias, centred = bool(self.fit_intercept), bool(self.center)
        settings = LinearSettings(float(self.C), has_bias, centred, float(self.tol), self.max_steps)
        return LinearTrainer(data, resources, settings)


def select_rows(X: Any, rows: Array, pairwise: bool) -> Any:
    """Some rows of X; of a precomputed kernel, the same columns too."""
    if not pairwise:
        return X.take(rows, axis=0) if isinstance(X, np.ndarray) else X[rows]
    if not isinstance(X, np.ndarray) or X.shape[0] != X.shape[1]:
        raise InputError(
            f"A precomputed kernel must be a square dense matrix, and X has shape {X.shape}. "
            "Pass the kernel values between all training rows."
        )
    return X[np.ix_(rows, rows)]
