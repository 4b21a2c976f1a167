"""The linear learner: it trains columns, and predicts with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core import stopping
from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel.kernels import squared_norms
from codesearch.learners.linear import dcd
from codesearch.learners.spec import Arrays, Axis, LearnerSpec, Timing
from codesearch.learners.trainer import Bank, Fits, Resources, Trainer, TrainingSet


@dataclass(frozen=True)
class LinearSettings:
    """A linear SVM's settings."""

    C: float
    has_bias: bool
    centred: bool
    tol: float
    max_steps: int | None


@dataclass
class LinearBank:
    """margins = weights @ Xᵀ + biases."""

    weights: Array
    biases: Array

    @property
    def cost(self) -> float:
        return float(self.weights.size)

    def margins(self, X: Rows) -> Array:
        """Columns × samples."""
        if sparse.issparse(X):
            return (X @ self._by_feature).T + self.biases[:, None]
        return self.weights @ X.T + self.biases[:, None]

    @cached_property
    def _by_feature(self) -> Array:
        return np.ascontiguousarray(self.weights.T)


class LinearTrainer(Trainer):
    """Reads the rows where they are: no column copies them."""

    def __init__(self, data: TrainingSet, resources: Resources, settings: LinearSettings) -> None:
        super().__init__(data, resources)
        self.settings, self.C = settings, settings.C
        self._rows = _packed(data.X)
        self._unit = float(settings.has_bias)

    @cached_property
    def _kappa(self) -> float:
        return float(squared_norms(self.data.X).max()) + self._unit

    @property
    def kappa(self) -> float:
        return self._kappa

    def train(self, signs: Array, folds: Array | None = None, scored: bool = True) -> Fits:
        fits = Fits.blank(signs, len(self.data), folds, scored)
        for column in range(len(signs)):
            self._train_column(fits, column, folds)
        return fits

    def bank(self, models: Sequence[Any]) -> Bank:
        weights, biases = zip(*models, strict=True)
        return LinearBank(np.array(weights), np.array(biases))

    def _train_column(self, fits: Fits, column: int, folds: Array | None) -> None:
        rows, unit, n_features = self._rows, self._unit, self.data.X.shape[1]
        labels = fits.signs[column][self.data.codewords]
        members = np.flatnonzero(labels)
        y, cap = labels[members], self.C * self.data.weights[members]
        tol, max_steps = self.settings.tol, self._max_steps(len(members))
        is_centred = self.settings.centred and unit > 0
        norms, order = np.empty(len(members)), np.empty(len(members), np.uint32)

        def finish(cap: Array, alpha: Array, w: Array, old_centre: Array) -> Array:
            # Each fit has its own centre: one that took in held-out rows would give them away.
            centre, progress = np.zeros(n_features), np.zeros(1, np.int64)
            dcd.describe(rows, members, cap, is_centred, centre, norms)
            w[:-1] += w[-1] * (old_centre - centre)
            problem = (rows, members, y, cap, norms, centre, unit, tol, max_steps)
            while (status := dcd.solve(problem, alpha, w, progress, order)) == dcd.PAUSED:
                stopping.check()
            fits.converged &= status == dcd.SOLVED
            return centre

        alpha, w = np.zeros(len(members)), np.zeros(n_features + 1)
        centre = finish(cap, alpha, w, np.zeros(n_features))
        fits.duals[column, members] = alpha
        fits.costs.append(n_features)
        for fit, models in enumerate(fits.models):
            own, own_centre = w.copy(), centre
            if folds is not None and fit > 0:
                kept = np.where(folds[members] == fit - 1, 0.0, cap)
                own_centre = finish(kept, alpha.copy(), own, centre)
            models.append((own[:-1], unit * own[-1] - own[:-1] @ own_centre))
            dcd.write_margins(rows, own_centre, unit, own, fits.outputs[fit, column])

    def _max_steps(self, n_rows: int) -> int:
        if self.settings.max_steps is not None:
            return self.settings.max_steps
        if self.resources.screening:
            return 50_000 + 300 * n_rows
        return 5 * 10**7 // self._n_planned + 2000 * n_rows


def _packed(X: Rows) -> dcd.PackedRows:
    if sparse.issparse(X):
        indices, pointers = X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64)
        return np.empty((0, 0), X.dtype), X.data, indices, pointers
    return np.ascontiguousarray(X), np.empty(0, X.dtype), np.empty(0, np.int32), np.empty(0, int)


@dataclass(frozen=True)
class LinearSpec(LearnerSpec):
    """Columns of `LinearSVM`."""

    def trainer(
        self, estimator: Any, data: TrainingSet, resources: Resources, seed: int
    ) -> Trainer:
        return estimator._trainer(data, resources)

    def gradients(self, bank: Any) -> Array:
        return bank.weights

    def bank_state(self, bank: Any) -> tuple[dict[str, Any], Arrays]:
        return {}, {"weights": bank.weights, "biases": bank.biases}

    def load_bank(self, settings: dict[str, Any], arrays: Arrays, n_features: int) -> Bank:
        return LinearBank(arrays["weights"], arrays["biases"])


LINEAR = LinearSpec(
    "linear",
    "codesearch.learners.svm.LinearSVM",
    defaults={"center": True, "tol": 0.1},
    grid={"C": Axis(10**0.5, (0, -2, 2, -4), -7, 2, price=0.06)},  # A fit's time grows with C.
    search_rows=4000,
    decoders=(("learned",), ("lda",)),
    trusts_own_margins=True,
    cost_growth=0.0,
    bytes_per_feature=64,
    timing=Timing(9.0, 0.02, 0.03, 0.3, 0.02),
)
