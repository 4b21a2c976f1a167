"""The public least-squares SVM."""

from typing import Any, Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice, check_positive
from codesearch.core.errors import InputError
from codesearch.core.threads import serial_blas
from codesearch.data.weights import ClassWeight
from codesearch.learners.binary import BinaryLearner
from codesearch.learners.kernel.kernels import RADIAL_KERNELS, Kernel, checked_power, scale_gamma
from codesearch.learners.ridge.system import loss_changes
from codesearch.learners.ridge.trainer import RidgeTrainer
from codesearch.learners.trainer import Resources, TrainingSet


class RidgeSVM(BinaryLearner):
    """A binary least-squares SVM: kernel ridge on targets of ±1, with exact held-out margins.

    It minimises ‖f‖² + C Σ weight × (y − f(x))². The intercept counts in the norm.

    Parameters
    ----------
    C : float, default=10.0
        The price of a squared error: 1 / the ridge.
    kernel : {"rbf", "laplacian"}, default="rbf"
    gamma : float or "scale", default="scale"
    power : float, default=2.0
        As in `KernelSVM`.
    exact : bool, default=True
        False solves in single precision, several times quicker. It suits a C of up to about 300.
    class_weight : dict, "balanced" or None, default=None

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    held_out_margins_ : ndarray of shape (n_samples,)
        Each row's margin by the fit without it, or without its group. NaN for one of no weight.
    delta_ : float
        Pointwise hypothesis stability: the mean change in a row's squared loss when it is left out.
    """

    __module__ = "codesearch"

    def __init__(
        self,
        C: float = 10.0,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        power: float = 2.0,
        exact: bool = True,
        class_weight: ClassWeight = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.power = power
        self.exact = exact
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train on X and two classes y. Rows of one of the `groups` are left out together."""
        X, classes, distinct = self._training_rows(X, y, sample_weight, merge=False)
        if groups is not None and np.shape(groups) != classes.shape:
            raise InputError(f"groups has shape {np.shape(groups)}. Give one for each row.")
        rows, places = distinct.rows, np.arange(len(distinct.rows))
        trainer = self._trainer(
            TrainingSet(X[rows], classes[rows], distinct.weights, 2), Resources()
        )
        targets = 2.0 * classes[rows, None] - 1
        with serial_blas():
            coefficients = (system := trainer.system(places)).solve(targets)
            left_out = system.left_out_residuals(coefficients)
            self.delta_ = float(loss_changes(system.residuals(coefficients), left_out).mean())
            if groups is not None:
                numbers = np.unique(np.asarray(groups)[rows], return_inverse=True)[1]
                for _, own, residuals in system.left_out_groups(coefficients, numbers):
                    left_out[own] = residuals
        self._bank = trainer.bank([(places, coefficients[:, 0], coefficients.sum())])
        self.held_out_margins_ = np.full(len(classes), np.nan)
        self.held_out_margins_[rows] = (targets - left_out)[:, 0]
        return self

    def decision_function(self, X: Any) -> Array:
        """The margin of each row: positive for `classes_[1]`."""
        rows = self._new_rows(X)
        return self._bank.margins(rows)[0].astype(np.float64)

    def _trainer(self, data: TrainingSet, resources: Resources) -> RidgeTrainer:
        check_positive("C", self.C)
        check_choice("kernel", self.kernel, RADIAL_KERNELS)
        is_usual = self.gamma == "scale"
        gamma = scale_gamma(data.X, data.weights, self.kernel) if is_usual else self.gamma
        check_positive("gamma", gamma)
        kernel = Kernel(self.kernel, float(gamma), power=checked_power(self.power, self.kernel))
        return RidgeTrainer(data, resources, kernel, float(self.C), bool(self.exact))
