"""Ridge columns for any coding matrix. Those on the same rows share one factorisation."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.kernel.kernels import Kernel, Points
from codesearch.learners.ridge.ridge_fit import RidgeSystem
from codesearch.learners.trainer import Fits, Resources, Trainer, TrainingSet

_BYTES_PER_PAIR = 24  # of rows, while one factorisation is made
_KEPT_SYSTEMS = 6


class RidgeTrainer(Trainer):
    """A column minimises ‖f‖² + C Σ weight × (y − f(x))², with its intercept in the norm."""

    support = None

    def __init__(self, data: TrainingSet, resources: Resources, kernel: Kernel, C: float) -> None:
        super().__init__(data, resources)
        self.C, self.kernel, self.vector_cost = C, kernel, data.X.size / max(1, len(data))
        self._points = Points.of(data.X, kernel.origin(data.X))
        n_kept = min(_KEPT_SYSTEMS, resources.memory // (8 * len(data) ** 2 + 1))
        self._known_system = lru_cache(n_kept)(lambda rows: self.system(np.frombuffer(rows, int)))

    def system(self, rows: Array) -> RidgeSystem:
        """The factorisation for these rows."""
        if _BYTES_PER_PAIR * len(rows) ** 2 > self.resources.memory:
            raise InputError(
                f"A ridge column on {len(rows):,} rows does not fit the memory. Give more memory, "
                "or let the search cut the rows into blocks: name the ridge learner alone, with "
                "no code or other limit."
            )
        gram = self.kernel.matrix(self._points[rows], self._points[rows]) + 1
        return RidgeSystem(gram, 1 / (self.C * self.data.weights[rows]))

    def train(self, signs: Array, folds: Array | None = None, scored: bool = True) -> Fits:
        fits, data = Fits.blank(signs, len(self.data), folds, scored), self.data
        for models in fits.models:
            models += [None] * len(signs)
        used, kinds = np.unique(signs != 0, axis=0, return_inverse=True)
        for kind, is_used in enumerate(used):
            columns = np.flatnonzero(kinds == kind)
            members = np.flatnonzero(is_used[data.codewords] * data.weights)
            fits.duals[np.ix_(columns, members)] = 1
            values = self.kernel.matrix(self._points[members], self._points) + 1 if scored else None
            for fit, models in enumerate(fits.models):
                stopping.check()
                is_in = members >= 0 if folds is None or not fit else folds[members] != fit - 1
                rows = members[is_in]
                solved = signs[np.ix_(columns, data.codewords[rows])].T.astype(np.float64)
                solved = self._known_system(rows.tobytes()).solve(solved) if len(rows) else solved
                for column, own in zip(columns, solved.T, strict=True):
                    models[column] = rows, own
                if values is not None:
                    fits.outputs[fit, columns] = solved.T @ values[is_in]
        fits.costs = [float(len(rows)) for rows, _ in fits.models[0]]
        return fits

    def train_all(self, signs: Array, folds: Array | None = None, scored: bool = True) -> Any:
        """In few, large batches, since a further column on the same rows is nearly free."""
        size = max(1, 2**22 // max(1, len(self.data)))
        return (
            self.train(signs[at : at + size], folds, scored) for at in range(0, len(signs), size)
        )

    def bank(self, models: Sequence[Any]) -> KernelBank:
        rows, values = (np.concatenate(part) for part in zip(*models, strict=True))
        used, places = np.unique(rows, return_inverse=True)
        starts = np.cumsum([0, *(len(own) for own, _ in models)])
        coefficients = sparse.csr_array((values, places, starts), (len(models), len(used)))
        biases = np.array([own.sum() for _, own in models])
        return KernelBank(self.kernel, self.data.X[used], coefficients, biases, used)
